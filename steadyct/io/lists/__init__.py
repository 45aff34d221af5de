"""Lists of cases, as people save them from a spreadsheet."""
