"""UIC: the first stage."""
