"""What an asset continues from.

The backtest's assets continue from their own last results. The live ones continue from today's backtest and never the
other way, so no backtest sees its future.
"""

from typing import TypeVar

from recsys_assets.dataset.log import NO_TIME
from recsys_assets.dataset.splits import Dataset
from recsys_assets.home import Home
from recsys_assets.interests.clusters import Clusters
from recsys_assets.lineage import ClusteringRecord, Lineage, TrainingRecord
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.recommender.training import Backtested
from recsys_assets.retrieval.uic.model import UicModel

Network = TypeVar("Network", UicModel, PcrCaModel)

CLUSTERS, RANKER = "backtest/interest_clusters", "backtest/final_ranker"
_NETWORKS = {UicModel: "backtest/uic_model", PcrCaModel: "backtest/pcr_ca_model"}


def network_start(home: Home, kind: type[Network], dataset: Dataset, now: Lineage, *, live: bool) -> Network | None:
    """For the backtest: its last weights, if its recipe is the same and they have seen none of today's validation."""
    if live:
        gated = home.load(Backtested, RANKER).model
        return next(network for network in (gated.uic, gated.pcr_ca) if isinstance(network, kind))
    last = home.last(kind, _NETWORKS[kind]) if home.read(Lineage, _NETWORKS[kind]).recipe == now.recipe else None
    return last if last and last.trained_through <= dataset.validation_start else None


def earliest_validation(home: Home, now: Lineage) -> int:
    """Validation that starts here or later lets both networks continue. `now` is the backtest dataset's."""
    if home.read(Lineage, "backtest/dataset").settings != now.settings:
        return NO_TIME
    return max(home.read(TrainingRecord, name).trained_through or NO_TIME for name in _NETWORKS.values())


def clusters_start(home: Home, dataset: Dataset, now: Lineage, *, live: bool, afresh: bool) -> Clusters | None:
    """Only the settings count, and not the code: an edit or an upgrade must not cost the interests their ids."""
    if live:
        return home.load(Clusters, CLUSTERS)
    is_same = home.read(Lineage, CLUSTERS).settings in (now.settings, None)  # home format 1 has no such digest
    has_seen_the_test = (home.read(ClusteringRecord, CLUSTERS).trained_through or NO_TIME) > dataset.log.end
    return home.last(Clusters, CLUSTERS) if is_same and not afresh and not has_seen_the_test else None


def clustering_record(home: Home, dataset: Dataset, clusters: Clusters, *, continued: bool) -> ClusteringRecord:
    engagements, last = len(dataset.training.histories.values), home.read(ClusteringRecord, CLUSTERS)
    return ClusteringRecord(
        continued=continued,
        trained_through=dataset.training.end,
        engagements=engagements,
        modularity=clusters.modularity,
        engagements_when_fresh=last.engagements_when_fresh if continued else engagements,
        modularity_when_fresh=last.modularity_when_fresh if continued else clusters.modularity,
    )
