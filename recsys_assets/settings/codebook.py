"""The parallel codebook auto-encoder."""

from recsys_assets.settings.section import Schedule


class CodebookSettings(Schedule):
    """The parallel codebook auto-encoder (PC-AE) and its pre-training."""
