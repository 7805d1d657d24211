"""PCR-CA: the second stage."""
