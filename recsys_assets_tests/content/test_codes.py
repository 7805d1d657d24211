import re
from pathlib import Path

import duckdb
import numpy as np
import torch

from recsys_assets.content.autoencoder import AutoEncoder
from recsys_assets.content.codes import health, item_codes
from recsys_assets.settings.codebook import CodebookSettings
from recsys_assets_tests.content.planted import WIDTH, planted_texts, texts_of

MANUAL = Path(__file__).parents[2] / "docs" / "codes.md"


def test_a_semantic_id_spells_the_items_codes(planted_codebook):
    texts, network = planted_texts(17_000)[0], planted_codebook.network()  # more than one chunk
    table = item_codes(network, texts)
    assert table["item_id"].to_pylist() == texts.items.ids.to_pylist()
    for row in (0, 16_999):
        item, books = table.slice(row, 1).to_pylist()[0], network(torch.from_numpy(texts.vectors[[row]])).codes[0]
        assert item["semantic_id"] == "-".join("{}+{}".format(*sorted(pair)) for pair in books.tolist())
        listed = {(entry["book"], entry["code"]) for entry in item["codes"]}
        assert listed == {(book, code) for book, pair in enumerate(books.tolist()) for code in pair}


def test_items_without_text_have_no_row(planted_codebook, planted):
    texts = texts_of(planted[0].vectors[:3] * np.array([[1], [0], [1]]))
    table = item_codes(planted_codebook.network(), texts)
    assert table["item_id"].to_pylist() == ["item-0", "item-2"]
    empty = item_codes(AutoEncoder(1, CodebookSettings()), texts_of(np.zeros((3, 1))))
    assert (len(empty), empty.schema) == (0, table.schema)


def test_raw_content_has_no_codes_and_no_faults(planted):
    network = AutoEncoder(WIDTH, CodebookSettings(quantizer="none"))
    assert not any(item_codes(network, planted[0])["codes"].to_pylist())
    assert health(network, planted[0]).healthy


def test_the_manuals_query_lists_items_that_share_an_aspect(planted_codebook, planted):
    texts, values = planted
    warehouse = duckdb.connect()
    warehouse.register("item_codes", item_codes(planted_codebook.network(), texts))
    warehouse.sql("CREATE TABLE items AS SELECT item_id, item_id[6:]::INT AS title FROM item_codes")
    listed = warehouse.execute(re.search(r"```sql\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]).fetchall()
    agree = [(values[typical] == values[typical[0]]).all(0).any() for *_, typical in listed if len(typical) == 5]
    assert len(agree) > 100
    assert np.mean(agree) > 0.95


def test_trained_books_are_healthy(planted_codebook):
    found = planted_codebook.health
    assert found.healthy
    assert found.usage > 0.95
    assert min(found.perplexity) > 16
    assert found.overlap < 0.15
    assert found.explained > 0.9


def test_a_collapsed_book_is_reported(planted_codebook, planted):
    network = planted_codebook.network()
    network.quantizer.books.data[0, 2:] = 100
    found = health(network, planted[0])
    assert found.dead_codes >= 30
    assert np.isclose(found.perplexity[0], 2)
    assert not found.healthy
    assert found.problems == [f"{found.dead_codes} of 128 codes are never used", "a book leans on a few of its codes"]


def test_a_book_that_copies_another_is_reported(planted):
    torch.manual_seed(0)
    network = AutoEncoder(WIDTH, CodebookSettings(shared_latent=True))
    network.quantizer.books.data[1] = network.quantizer.books.data[0].flip(0)
    assert "two books say much the same (overlap 1.00)" in health(network, planted[0]).problems
