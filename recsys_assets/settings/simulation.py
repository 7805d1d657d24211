"""The simulated app store."""

from recsys_assets.settings.section import Section


class SimulationSettings(Section):
    """The size of the simulated app store."""
