"""Files of every format as sheets: rows that SQL can read, each with its line number."""
