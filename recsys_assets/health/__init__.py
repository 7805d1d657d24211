"""Whether a home needs a person: its runs, its files and the age of its data."""
