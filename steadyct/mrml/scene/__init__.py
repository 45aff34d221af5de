"""SteadyCT's own nodes: volumes, tables and plots, and how they are added and found."""
