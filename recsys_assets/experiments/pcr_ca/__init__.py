"""PCR-CA's baselines and ablations (section 4 of the paper)."""
