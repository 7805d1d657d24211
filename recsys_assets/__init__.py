"""A two-stage recommender for long-tail catalogues."""
