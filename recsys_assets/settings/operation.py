"""Running every day."""

from pydantic import Field

from recsys_assets.settings.section import Section


class OperationSettings(Section):
    """Daily runs, the gate, alerts and retention."""

    hour: int = Field(3, ge=0, le=23)
    """The hour, in UTC, of the daily run under `recsys ui`. It is read when that starts."""
    settle_seconds: float = Field(5.0, ge=0, le=600)
    """A file dropped in `raw/` is read once no program has it open for writing and it has been unchanged this long."""
    quarantine: bool = True
    """Keep a batch out of the tables if it fails the checks on volume, schema and drift."""
    stale_hours: float = Field(48, ge=0)
    """A live home is stale once its newest event, or its last good run, is older than this; 0 never says so."""
    retrain_days: int = Field(14, ge=0)
    """Train from scratch after this many days that brought new events; in between, models are warm-started from
    their last weights. 0 always trains from scratch."""
    recluster_growth: float = Field(0.25, gt=0)
    """Cluster from scratch once the engagements have grown by this fraction since that was last done."""
    recluster_drift: float = Field(0.1, gt=0)
    """Cluster from scratch once modularity has fallen by this fraction since that was last done."""
    collapse: float = Field(0.5, ge=0, lt=1)
    """Stop the run if the effective number of interests falls below this fraction of the last run's; 0 never does."""
    gate_margin: float = Field(0.1, ge=0, le=1)
    """A challenger's NDCG@50 may be this fraction below the champion's and popularity's, with 95% confidence."""
    gate_users: int = Field(50, ge=2)
    """The fewest users on whom the gate decides. With fewer, it gathers them over several runs."""
    keep_versions: int = Field(10, ge=1)
    """Registered versions to keep. Those with an alias, and the one that a rollback returns to, stay as well."""
