import numpy as np
import pyarrow as pa

from recsys_assets.content import text
from recsys_assets.settings.text import TextSettings
from recsys_assets_tests.support import TEXT_MODEL

SETTINGS = TextSettings(model=TEXT_MODEL)


def embedded(titles, cache):
    nothing = pa.nulls(len(titles))
    catalogue = {"item_id": list(map(str, range(len(titles)))), "description": nothing, "categories": nothing}
    texts, fresh = text.embed_items(pa.table(catalogue | {"title": titles}), SETTINGS, cache)
    return texts.vectors, fresh


def test_each_item_gets_its_own_text_from_among_the_cache_files(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_TEXTS_PER_CACHE_FILE", 2)
    assert embedded(["Chess", "Night sky", "Budget planner"], tmp_path)[1] == 3
    vectors, fresh = embedded(["Run tracker", "Chess", None, "Budget planner", "Chess"], tmp_path)
    expected = text.encode(["Run tracker", "Chess", "Budget planner", "Chess"], SETTINGS)
    np.testing.assert_allclose(vectors, np.insert(expected, 2, 0, axis=0), atol=0.005)
    assert fresh == 1
    assert embedded([None, ""], tmp_path)[0].tolist() == [[0], [0]]
