"""PCR-CA as a feature of the final ranker."""

from recsys_assets.ranking.features.groups import Groups
from recsys_assets.ranking.features.protocol import Candidates, Columns, feature
from recsys_assets.ranking.features.rows import NAMES

PCR_CA = "pcr_ca"
_SHARED = (
    "shown_in_a_day",
    "shown_in_a_week",
    "click_rate_in_6_hours",
    "click_rate_in_a_day",
    "click_rate_in_a_week",
    "category_lift",
    "highest_category_lift",
    "category_rate",
    "closest_text",
    "text_spread",
    "times_shown",
    "category_click_lift",
    "age_click_lift",
    "clicked_text",
)


@feature(of="user_item")
def pcr_ca(candidates: Candidates) -> Columns:
    """Its logit, the logit's two parts, and those of its own features that no other feature repeats."""
    ranker = candidates.pcr_ca
    groups = Groups.of_requests(candidates.log, candidates.requests, candidates.items)
    features = ranker.describe(groups)
    parts = ranker.parts(groups, features)
    columns = {
        "logit": ranker.model.calibration.logits(parts),
        "by_features": parts[..., 0],
        "by_vectors": parts[..., 1],
    }
    if features is None:
        return columns
    return columns | {name: features.numpy(force=True)[..., NAMES.index(name)] for name in _SHARED}
