"""Both papers' tables with their baselines, and tuning. Nothing here is on the way to a served list."""
