"""A model and a snapshot, answering requests."""
