"""Tables that callers give and get."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.errors import RecsysError
from recsys_assets.ingest.sources import Table, arrow_table
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.recommender.request import Id, id_text

_USERS_AT_ONCE = 1024


def rows_to_score(given: Table) -> pa.Table:
    """As Arrow, with the ids as text."""
    rows = arrow_table(given)
    for place, field in enumerate(rows.schema):
        if field.name in ("user_id", "item_id") and pa.types.is_floating(field.type):
            ids = rows[place].combine_chunks().dictionary_encode()
            texts = pa.array(map(id_text, ids.dictionary.to_pylist()), pa.string())
            rows = rows.set_column(place, field.name, texts.take(ids.indices))
    return rows


def item_vectors(pipeline: Pipeline) -> pa.Table:
    return pa.table({"item_id": pipeline.log.items.ids, "vector": _column(pipeline.search.vectors.numpy(force=True))})


def user_vectors(pipeline: Pipeline, user_ids: Iterable[Id]) -> pa.Table:
    if isinstance(user_ids, str):
        raise RecsysError(f"Give a list of user ids, such as [{user_ids!r}], and not one text.")
    log, search, ids = pipeline.log, pipeline.search, [id_text(user_id) for user_id in user_ids]
    users = log.users.rows(ids)
    if (unknown := np.flatnonzero(users == UNKNOWN)).size:
        raise RecsysError(f"The log has no user {ids[unknown[0]]!r}, so there is no vector. Leave such users out.")
    vectors = np.empty((len(users), search.vectors.shape[1]), np.float32)
    for start in range(0, len(users), _USERS_AT_ONCE):
        batch = slice(start, start + _USERS_AT_ONCE)
        vectors[batch] = search.user_vectors(log.requests(users[batch]))[:, 0]
    return pa.table({"user_id": pa.array(ids, pa.string()), "vector": _column(vectors)})


def _column(vectors: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
