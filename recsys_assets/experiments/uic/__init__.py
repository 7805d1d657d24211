"""The UIC paper's tables, and the baselines in them."""
