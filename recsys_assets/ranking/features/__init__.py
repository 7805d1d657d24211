"""Named features, each as of the request's time. PCR-CA reads those in `rows`, and the final ranker all of them."""

from recsys_assets.ranking.features import items, own, users

__all__ = ["items", "own", "users"]  # importing one registers its features
