"""Candidate sources. Each proposes items for a request, and scores every source's candidates."""

from recsys_assets.retrieval.sources import graphs, linear, new, own, segment, text, towers, trending

__all__ = ["graphs", "linear", "new", "own", "segment", "text", "towers", "trending"]  # importing one registers it
