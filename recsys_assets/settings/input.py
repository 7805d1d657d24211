"""How raw files are read."""

from recsys_assets.settings.section import Section


class InputSettings(Section):
    """How raw files are read."""
