"""A built home's model and snapshot, with one thing changed."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from recsys_assets.dataset.events import Events
from recsys_assets.dataset.log import NEVER, NO_TIME, Catalogue
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.home import Pointer


def with_pcr_ca(bundle, **fields):
    return replace(bundle, model=replace(bundle.model, pcr_ca=replace(bundle.model.pcr_ca, **fields)))


def with_ranking(bundle, **settings):
    return with_pcr_ca(bundle, settings=bundle.model.pcr_ca.settings.model_copy(update=settings))


def with_catalogue(snapshot, **columns):
    return replace(snapshot, log=replace(snapshot.log, catalogue=replace(snapshot.log.catalogue, **columns)))


def with_attributes(snapshot):
    """Made-up values, of every kind that rules read. Each column is missing for some items."""

    def values(row):
        brand, regions = "ABCDE"[row % 5], ["uk", "uk|de", "de, fr"][row % 3]
        own = {"brand": brand, "price": f"{row % 40}.0", "regions": regions, "sale": str(row % 4 == 0)}
        return [pair for place, pair in enumerate(own.items()) if row % 11 != place]

    rows = range(len(snapshot.log.items))
    return with_catalogue(snapshot, attributes=pa.array(map(values, rows), pa.map_(pa.string(), pa.string())))


def delisting(snapshot, item_ids):
    available = snapshot.log.catalogue.available.copy()
    available[snapshot.log.items.rows(item_ids)] = False
    return with_catalogue(snapshot, available=available)


def with_new_item(snapshot, item_id, title, like):
    """It has another item's text and categories, and no events."""
    old, texts = snapshot.log.catalogue, snapshot.texts
    [row], [text_row] = old.items.rows([like]), texts.items.rows([like])
    catalogue = Catalogue(
        Vocabulary.of([*old.items.ids.to_pylist(), item_id]),
        pa.array([*old.titles.to_pylist(), title]),
        pa.concat_arrays([old.categories, old.categories.slice(row, 1)]),
        np.append(old.published, NO_TIME),
        np.append(old.available, True),
        np.append(old.listed, True),
        np.append(old.first_logged, NEVER),
        np.vstack([old.tokens, old.tokens[row]]),
    )
    vectors = np.vstack([texts.vectors, texts.vectors[text_row]])
    texts = replace(texts, items=Vocabulary.of([*texts.items.ids.to_pylist(), item_id]), vectors=vectors)
    return replace(snapshot, log=replace(snapshot.log, catalogue=catalogue), texts=texts)


def with_events(snapshot, user_id, item_ids):
    """As if the user had chosen these items just before the last load."""
    log = snapshot.log
    lengths = np.bincount(log.users.rows([user_id] * len(item_ids)), minlength=len(log.users))
    chosen = Events.plain(Sequences.of_lengths(lengths, log.items.rows(item_ids), np.full(len(item_ids), log.end - 1)))
    chosen.levels[:] = log.usual_level
    return replace(snapshot, log=replace(log, events=log.events.followed_by(chosen)))


def publish(home, snapshot, version="changed"):
    home.store("snapshot", version, snapshot)
    home.point("snapshot", Pointer(version))


def active_users(log, count):
    return log.users.names(np.flatnonzero(log.histories.lengths >= 3)[:count])


def history_of(log, user_id):
    return log.items.names(log.histories.take(log.users.rows([user_id])).values)
