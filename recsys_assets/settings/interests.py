"""How items are grouped into interests."""

from recsys_assets.settings.section import Section


class ClusterSettings(Section):
    """How the graph is cut into interests."""


class InterestSettings(Section):
    """How a history becomes a weight for each interest."""
