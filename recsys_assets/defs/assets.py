"""Every asset and check, in the order of a run."""

from recsys_assets.defs import arms, content, freshness, planning, publishing, quality, reporting, tables
from recsys_assets.defs.models import model_assets

(_past, *_backtest), (_dataset, *_live) = model_assets(live=False), model_assets(live=True)

ASSETS = {
    asset.name: asset
    for asset in (
        tables.events,
        tables.items,
        tables.users,
        _past,  # early, so that a log too small to split fails before any text is embedded
        _dataset,
        content.item_text_embeddings,
        publishing.snapshot,  # before any training, so that lists are fresh even if that fails
        arms.ab_test,
        quality.served_quality,  # before `recommendations` is replaced
        planning.training_plan,
        content.pcae_codebook,
        *_backtest,
        quality.baseline_settings,
        quality.evaluation,
        *_live,
        quality.cluster_stability,
        content.item_codes,
        publishing.gate,
        publishing.champion,
        publishing.recommendations,
        reporting.report,
    )
}

CHECKS = [
    tables.events_have_engagements,
    tables.nothing_is_quarantined,
    tables.events_find_their_items,
    tables.events_find_their_users,
    freshness.events_are_recent,
    quality.interests_did_not_collapse,
    content.codes_are_healthy,
]
