"""A log as arrays: vocabularies, histories and splits."""
