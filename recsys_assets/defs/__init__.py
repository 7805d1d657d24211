"""The Dagster assets, checks and resources."""
