import json
import shutil
import socket

import huggingface_hub
import numpy as np
import pyarrow as pa
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer, models, pre_tokenizers

from recsys_assets.content import text
from recsys_assets.errors import RecsysError
from recsys_assets.settings.root import Settings
from recsys_assets.settings.text import TextSettings
from recsys_assets_tests.support import TEXT_MODEL

SETTINGS = TextSettings(model=TEXT_MODEL)
TINY = TextSettings(model="shop/tiny")
WORDS = ["unknown", "chess", "stars", "budget", "find", "item"]
OLD, NEW = "a" * 40, "b" * 40


def embedded(titles, cache, settings=SETTINGS, previous=None):
    nothing = pa.nulls(len(titles))
    catalogue = {"item_id": list(map(str, range(len(titles)))), "description": nothing, "categories": nothing}
    return text.embed_items(pa.table(catalogue | {"title": titles}), settings, cache, previous=previous)


@pytest.fixture
def offline(monkeypatch):
    attempts = []

    def refuse(*address, **_):
        attempts.append(address)
        raise OSError("no network")

    huggingface_hub.close_session()
    text._encoder.cache_clear()
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield
    text._encoder.cache_clear()
    assert not attempts


@pytest.fixture
def publish(tmp_path, monkeypatch, offline):
    """Makes a commit of a tiny model the newest one in a download folder, laid out as the hub's client does it."""
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path / "hub"))
    repository = tmp_path / "hub" / "models--shop--tiny"

    def publish(commit, **options):
        tokenizer = Tokenizer(models.WordLevel({word: row for row, word in enumerate(WORDS)}, "unknown"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        weights = torch.eye(len(WORDS)).roll(int(commit == NEW), 1)
        model = SentenceTransformer(modules=[StaticEmbedding(tokenizer, weights)], device="cpu", **options)
        model.save(str(repository / "snapshots" / commit), create_model_card=False)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text(commit)

    return publish


def words_in(vectors):
    """What the old commit's one-hot vectors were made from."""
    return [{WORDS[place] for place in np.flatnonzero(vector)} for vector in vectors]


def test_each_item_gets_its_own_text_from_among_the_cache_files(tmp_path, monkeypatch, request):
    monkeypatch.setattr(text, "_TEXTS_PER_CACHE_FILE", 2)
    assert embedded(["Chess", "Night sky", "Budget planner"], tmp_path)[1] == 3
    request.getfixturevalue("offline")  # the real model loads again with no network
    texts, fresh = embedded(["Run tracker", "Chess", None, "Budget planner", "Chess"], tmp_path)
    expected = texts.embed(["Run tracker", "Chess", "Budget planner", "Chess"], SETTINGS)
    np.testing.assert_allclose(texts.vectors, np.insert(expected, 2, 0, axis=0), atol=0.005)
    assert fresh == 1
    assert embedded([None, ""], tmp_path / "empty", TINY)[0].vectors.tolist() == [[0], [0]]


def test_an_upstream_update_changes_nothing_until_it_is_asked_for(tmp_path, publish):
    cache = tmp_path / "cache"
    publish(OLD)
    embedded(["chess"], cache, TINY)
    publish(NEW)
    texts, fresh = embedded(["chess", "stars"], cache, TINY)
    assert (words_in(texts.vectors), texts.revision, fresh) == ([{"chess"}, {"stars"}], OLD, 1)
    assert words_in(texts.embed(["budget"], TINY, query=True)) == [{"budget"}]

    shutil.rmtree(cache)
    assert embedded(["chess"], cache, TINY, previous=texts)[0].space == texts.space

    newer = TINY.model_copy(update={"revision": NEW})
    moved, fresh = embedded(["chess", "stars"], cache, newer, previous=texts)
    assert (words_in(moved.vectors), moved.revision, fresh) == ([{"stars"}, {"budget"}], NEW, 2)
    with pytest.raises(RecsysError, match=r"another text\.model"):
        texts.embed(["chess"], newer)


def test_a_cache_with_no_recorded_revision_keeps_just_the_files_that_the_model_reproduces(tmp_path, publish):
    cache = tmp_path / "cache"
    for commit, titles in ((OLD, ["chess"]), (NEW, ["stars", "budget"])):
        publish(commit)
        embedded(titles, tmp_path / commit, TINY)
        shutil.copytree(tmp_path / commit, cache, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.json"))
    texts, fresh = embedded(["chess", "stars", "budget"], cache, TINY)
    assert (words_in(texts.vectors), fresh) == ([{"stars"}, {"budget"}, {"find"}], 1)
    assert json.loads(next(cache.glob("*/model.json")).read_text()) == {"revision": NEW}
    assert text.encoder_id(TextSettings()) == "8bb24286549de752a54e40f5"  # the folder's name in release 0.2


def test_damaged_cache_files_are_rebuilt(tmp_path, publish):
    publish(OLD)
    embedded(["chess", "stars"], tmp_path / "cache", TINY)
    for path in (tmp_path / "cache").glob("*/*"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert words_in(embedded(["chess", "stars"], tmp_path / "cache", TINY)[0].vectors) == [{"chess"}, {"stars"}]


@pytest.mark.parametrize(
    ("options", "chosen", "before_item", "before_query"),
    [
        ({"prompts": {"document": "item ", "query": "find "}}, {}, {"item"}, {"find"}),
        ({"prompts": {"passage": "item ", "query": "find "}}, {}, {"item"}, {"find"}),
        ({"prompts": {"any": "item "}, "default_prompt_name": "any"}, {}, {"item"}, {"item"}),
        ({"prompts": {"query": "find "}}, {"document_prompt": "stars ", "query_prompt": ""}, {"stars"}, set()),
    ],
)
def test_items_and_queries_each_get_their_prompt(tmp_path, publish, options, chosen, before_item, before_query):
    publish(OLD, **options)
    settings = TINY.model_copy(update=chosen)
    texts, _ = embedded(["chess"], tmp_path / "cache", settings)
    assert words_in(texts.vectors) == [{"chess"} | before_item]
    assert words_in(texts.embed(["chess"], settings, query=True)) == [{"chess"} | before_query]


def test_a_missing_folder_is_not_looked_for_on_the_hub(tmp_path, offline):
    with pytest.raises(RecsysError, match="no such folder"):
        embedded(["chess"], tmp_path, TextSettings(model=str(tmp_path / "model")))


def test_the_paper_embeds_only_title_and_description():
    catalogue = pa.table({"title": ["Chess"], "description": ["Play online"], "categories": [["Games"]]})
    assert list(text.item_texts(catalogue, Settings().text)) == ["Chess. Games. Play online"]
    assert list(text.item_texts(catalogue, Settings(preset="paper").text)) == ["Chess. Play online"]
