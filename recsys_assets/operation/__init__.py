"""Looking after a home from day to day, without Dagster."""
