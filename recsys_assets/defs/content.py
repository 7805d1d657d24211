"""What the items' texts say: embeddings, the codebook and semantic ids."""

from dataclasses import asdict
from functools import partial

import dagster as dg

from recsys_assets.content import codes
from recsys_assets.content.codebook import Codebook, pretrain
from recsys_assets.content.text import ItemTexts, embed_items, encoder_id
from recsys_assets.content.text_cache import cache_folder
from recsys_assets.dataset.preparing import read_texts
from recsys_assets.defs.declaring import Built, asset, check
from recsys_assets.defs.metadata import preview, readable, training
from recsys_assets.defs.project import Project, Warehouse
from recsys_assets.defs.tracking import tracked_fit
from recsys_assets.distributed.workers import Workers
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.settings.root import Settings


def _encoder(settings: Settings) -> str:
    return encoder_id(settings.text)


@asset(group="content", kind="huggingface", deps=["items"], settings=[_encoder, "text.categories"])
def item_text_embeddings(project: Project, warehouse: Warehouse) -> Built[ItemTexts]:
    """Each item's title, categories and description as one vector. Only new texts go through the model."""
    with warehouse.connect() as db:
        catalogue = read_texts(db)
    workers = Workers(project.home, project.settings)
    previous = project.home.last(ItemTexts, "item_text_embeddings")
    cache = cache_folder(project.home.text_cache)
    texts, fresh = embed_items(catalogue, project.settings.text, cache, workers.map, previous)
    metadata = {
        "model": project.settings.text.model,
        "revision": texts.revision or "none",
        "items": len(texts.items),
        "items_with_text": len(codes.rows_with_text(texts)),
        "newly_embedded": fresh,
        "dimension": texts.vectors.shape[1],
    }
    return Built(texts, metadata=metadata)


@asset(
    group="content",
    kind="pytorch",
    deps=["training_plan"],
    settings=["codebook", "seed"],
    ignoring=["item_text_embeddings"],
)
def pcae_codebook(item_text_embeddings: ItemTexts, project: Project) -> Built[Codebook]:
    """The parallel codebook auto-encoder, pre-trained evenly over the items. Only a ranker that starts from scratch
    reads its weights, so new items wait for the next full retrain."""
    fit = partial(pretrain, item_text_embeddings, project.settings.codebook, project.settings.seed)
    codebook = tracked_fit(project, fit, section="codebook", dataset="item_text_embeddings")
    return Built(codebook, metadata=asdict(codebook.health) | training(codebook.curve))


@asset(group="content", kind="duckdb", table="item_codes")
def item_codes(
    pcr_ca_model: PcrCaModel, item_text_embeddings: ItemTexts, project: Project, warehouse: Warehouse
) -> Built[None]:
    """Each item's semantic id, from the codebook as joint training left it."""
    table = codes.item_codes(pcr_ca_model.network().autoencoder, item_text_embeddings)
    with warehouse.connect() as db:
        db.register("new_codes", table)
        db.execute("create or replace table item_codes as from new_codes")
        sample = preview(
            db.sql("select item_id, title, semantic_id from item_codes join items using (item_id) order by 3, 1")
        )
    distinct = len(table["semantic_id"].unique())
    return Built(None, metadata={"dagster/row_count": len(table), "distinct_ids": distinct, "preview": sample})


@check(item_codes)
def codes_are_healthy(pcr_ca_model: PcrCaModel, item_text_embeddings: ItemTexts) -> dg.AssetCheckResult:
    """After joint training few codes are dead, each book spreads its items, and no book copies another."""
    health = codes.health(pcr_ca_model.network().autoencoder, item_text_embeddings)
    return dg.AssetCheckResult(
        passed=health.healthy, severity=dg.AssetCheckSeverity.WARN, metadata=readable(asdict(health))
    )
