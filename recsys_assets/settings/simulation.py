"""The simulated app store."""

from pydantic import Field

from recsys_assets.settings.section import Section


class SimulationSettings(Section):
    """The size of the simulated app store."""

    users: int = Field(1500, ge=1)
    """Users; a few never visit."""
    apps: int = Field(600, ge=1)
    """Apps, of which a fifth are published while the log runs."""
    days: int = Field(28, ge=1, le=36_500)
    """How long the log runs, from 1 January 2024."""
    impressions: int = Field(150_000, ge=10)
    """Apps shown in all, ten to a request (fewer in a tiny store). Clicks and installs are further rows."""
    seed: int = Field(0, ge=0)
    """Equal settings give the same store."""
