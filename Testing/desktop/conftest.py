# It imports what only the desktop application has.
collect_ignore = ["inside.py"]
