"""Spreading the heavy steps over Ray workers."""

from pydantic import Field

from recsys_assets.settings.section import Section


class RaySettings(Section):
    """Ray, for training, embedding, the graph and every user's list. Changing these rebuilds nothing."""

    workers: int = Field(0, ge=0)
    """Processes that share a step, each with a GPU if `device` allows and Ray has enough; 0 turns Ray off."""
    address: str = Field("", pattern=r"^([^/\s]+:\d{1,5})?$")
    """A running cluster's `host:port`. This machine must be one of its nodes. Empty starts Ray here, on loopback."""
    storage: str = ""
    """A folder that every node has at the same path, for a step's inputs and results. Empty uses the home."""
    cpus: int = Field(0, ge=0)
    """Cores for each worker; 0 shares out all that Ray has."""
    restarts: int = Field(3, ge=0)
    """How often a model's training may lose a worker and start again."""
