import re
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.log import DAY
from recsys_assets.errors import RecsysError
from recsys_assets.experiments.runner import run_experiment
from recsys_assets.experiments.study import Study
from recsys_assets.experiments.uic import baselines, knowledge, search, trials
from recsys_assets.experiments.uic.backbone import Backbone, plain_space
from recsys_assets.experiments.uic.split import K, paper_split
from recsys_assets.experiments.uic.tables import EXPERIMENTS
from recsys_assets.experiments.uic.training import WholeUsers
from recsys_assets.home import Home
from recsys_assets.retrieval.uic.id_towers import IdTowers
from recsys_assets.settings.root import Settings
from recsys_assets_tests.support import engagements, log_of, no_text

TOPICS = ["chess", "cooking", "football", "painting", "weather", "banking"]
ITEMS = 360
LANGUAGE_MODEL = "google/flan-t5-small"
TABLES = {experiment.name: experiment for experiment in EXPERIMENTS}
ROWS = {row.label: row for row in TABLES["uic"].rows}
SMALL = {"retrieval.width": 16, "retrieval.learning_rate": 0.02, "retrieval.epochs": 15}
TOWERS = Settings(preset="paper", retrieval={"width": 8}).retrieval


def topical(users=180):
    """Each user takes 20 items of one topic, in order of time."""
    rng = np.random.default_rng(0)
    chosen = {user: user % 6 + 6 * rng.permutation(ITEMS // 6)[:20] for user in range(users)}
    return {
        user: list(zip(items, np.sort(rng.choice(60 * DAY, 20, replace=False)), strict=True))
        for user, items in chosen.items()
    }


def titled(histories):
    log = log_of(engagements(histories), [{"item_id": str(item)} for item in range(ITEMS)])
    titles = pa.array([TOPICS[int(name) % 6] for name in log.items.ids.to_pylist()])
    return replace(log, catalogue=replace(log.catalogue, titles=titles))


def study_of(log, home):
    class Planted(Study):
        pass

    Planted.log, Planted.texts = log, ItemTexts(log.items, no_text(log), "")
    return Planted(home, SMALL)


def figures(study, row, **changes):
    return row.trial(study.changed(dict(row.changes) | changes), 0)


@pytest.fixture(scope="module")
def planted(built_home, tmp_path_factory):
    home = Home(shutil.copytree(built_home.root, tmp_path_factory.mktemp("uic") / "home"))
    return study_of(titled(topical()), home)


def test_each_history_is_split_80_10_10_by_time():
    histories = {"a": [(item, 100 - item) for item in range(20)], "b": [(0, 5), (1, 6)], "c": [(0, 1)]}
    log = log_of(engagements(histories))
    split = paper_split(log, 10)

    def named(sequences):
        return [list(map(int, log.items.names(row))) for row in np.split(sequences.values, sequences.offsets[1:-1])]

    assert named(split.dataset.training.histories) == [list(range(19, 3, -1)), [0], []]
    assert named(split.dataset.validation.targets) == [[3, 2]]
    assert named(split.test.targets) == [[1, 0], [1]]
    assert named(split.earlier) == [list(range(19, 1, -1)), [0], []]


def test_short_histories_are_refused():
    with pytest.raises(RecsysError, match="six or more"):
        paper_split(log_of(engagements({"a": [(item, item) for item in range(5)]})), 10)


@pytest.mark.parametrize(
    "row", [*list(ROWS.values())[1:], TABLES["uic-fusion"].rows[-1]], ids=lambda row: row.label
)  # fmt: skip
def test_every_model_finds_the_planted_topics(planted, row):
    # A random list gets 0.15, and so does popularity. A user's topic has 42 items left, so all of them fit in a list.
    assert figures(planted, row)["Recall@50"] > 0.7


def test_most_popular_leaves_out_the_first_nine_tenths(planted):
    log, recalls = planted.log, []
    rows = np.split(log.histories.values, log.histories.offsets[1:-1])
    ranking = np.argsort(-np.bincount(np.concatenate([row[:16] for row in rows]), minlength=ITEMS), kind="stable")
    for row in rows:
        recalls.append(np.isin(row[18:], ranking[~np.isin(ranking, row[:18])][:K]).mean())
    found = figures(planted, ROWS["Most Popular"])
    assert found["Recall@50"] == pytest.approx(np.mean(recalls))
    assert found["Precision@50"] == pytest.approx(np.mean(recalls) * 2 / K)


@pytest.mark.parametrize("changed", [2, 4])
def test_held_out_events_do_not_reach_training(planted, home, changed):
    """The last two of a user's items are tested. The two before them only stop training."""
    histories = topical()
    for history in histories.values():
        history[-changed:] = [((item + 1) % ITEMS, time + DAY) for item, time in history[-changed:]]
    other = study_of(titled(histories), home)
    for label in ("UIC", "CSR"):
        before, after = (figures(study, ROWS[label], **{"retrieval.epochs": 1}) for study in (planted, other))
        assert (before["Validation Recall@50"] == after["Validation Recall@50"]) == (changed == 2)
        assert before["Recall@50"] != after["Recall@50"]
    stored = list(other.scratch.rglob("weights.safetensors"))
    assert len(stored) == 2
    assert all(path.read_bytes() == (planted.scratch / path.relative_to(other.scratch)).read_bytes() for path in stored)


def test_searches_share_one_training(planted):
    found = [figures(planted, row) for row in TABLES["uic-search"].rows]
    assert len({one["Training (s)"] for one in found}) == 1
    searched = [one["Items searched (%)"] for one in found]
    assert searched == sorted(searched) and searched[0] < 0.5 and searched[-1] == 1
    assert len({figures(planted, row)["Training (s)"] for label, row in ROWS.items() if "Vanilla" in label}) == 1


def test_a_search_gives_the_best_items_of_the_chosen_clusters(planted):
    log = paper_split(planted.log, 10).training
    torch.manual_seed(0)
    space = plain_space(log)
    towers = baselines.Vanilla(log, space, TOWERS.model_copy(update={"search_share": 0.4, "fusion": "none"})).eval()
    vectors = towers.item_vectors(space, np.arange(ITEMS)).numpy(force=True)
    labels, towers.centres = search.cluster_vectors(vectors, "KMeans", 10, 0)
    space.interests.resize(ITEMS, 10)
    within, requests = search.ClusterSearch(towers, replace(space, clusters=labels), log), log.requests(np.arange(20))
    items, chosen = within(requests, requests.histories), within.chosen(requests)
    assert chosen.shape == (20, 4)
    scores = within.user_vectors(requests)[:, 0] @ vectors.T - 1e6 * requests.histories.matrix(ITEMS).toarray()
    scores[~(labels[:, None] == chosen[:, None]).any(axis=2)] = -1e6
    np.testing.assert_allclose(np.take_along_axis(scores, items, 1), -np.sort(-scores)[:, :K], atol=1e-3)


@pytest.mark.parametrize("method", ["KMeans", "Agglomerative", "BIRCH"])
def test_vectors_outside_the_clustered_sample_join_their_own_kind(method, monkeypatch):
    monkeypatch.setattr(search, "_MOST_CLUSTERED", 40)
    kinds = np.arange(120) % 4
    vectors = (np.eye(4)[kinds] + 0.05 * np.random.default_rng(0).normal(size=(120, 4))).astype(np.float32)
    assert adjusted_rand_score(kinds, search.cluster_vectors(vectors, method, 4, 0)[0]) == 1


@pytest.mark.parametrize("kind", [Backbone, baselines.ItemAttention])
def test_training_and_inference_score_a_pair_alike(planted, kind):
    torch.manual_seed(0)
    towers = kind(planted.log, plain_space(planted.log), TOWERS)
    pairs = torch.randn(5, 8), torch.randn(7, 8), torch.randint(5, (9,)), torch.randint(7, (9, 3))
    scores = towers.pair_scores(*pairs)
    torch.testing.assert_close(scores, towers.all_scores(*pairs[:2])[pairs[2][:, None], pairs[3]])
    assert torch.allclose(scores, IdTowers.pair_scores(towers, *pairs), atol=1e-5) == (kind is Backbone)


def test_an_epoch_meets_each_engagement_once(planted):
    log, space = planted.log, plain_space(planted.log)
    rows = WholeUsers(Backbone(log, space, TOWERS), space, log, None, 0, np.random.default_rng(0))
    assert sorted(np.concatenate(list(rows.batches()))) == list(range(len(log.histories.values)))


def test_interests_of_separate_topics_are_stable(planted):
    found = figures(planted, TABLES["uic-stability"].rows[1], **{"clusters.ratio": 0.0, "clusters.resolution": 1.0})
    assert found["ARI, paper's graph"] == 1
    assert 1 >= found["ARI, ours, warm"] > found["ARI, ours, cold"] > 0


def test_answers_outlast_the_process(planted, monkeypatch):
    answers = knowledge.answers_on(planted, LANGUAGE_MODEL, [*TOPICS, "", "chess"])
    assert len(set(answers[:6])) > 1 and answers[6:] == ["", answers[0]]
    monkeypatch.delattr(knowledge, "_load")
    assert knowledge.answers_on(Study(planted.home), LANGUAGE_MODEL, TOPICS) == answers[:6]


def test_a_folder_without_a_language_model_is_explained(planted, tmp_path):
    with pytest.raises(RecsysError, match=r"Set text\.language_model"):
        trials.kar(planted.changed({"text.language_model": str(tmp_path)}), 0)


def test_kar_has_no_figures_without_texts(planted):
    log = log_of(engagements(topical()))
    assert figures(study_of(log, planted.home), ROWS["KAR"]) == {}


def test_every_row_beats_a_random_list_on_the_simulated_store(home, trained):
    report = run_experiment(home, TABLES["uic"], 1, SMALL | {"retrieval.epochs": 2})
    cells = [line.split("|") for line in report.splitlines() if line.startswith("|")]
    recalls = {row[1].strip(): float(row[3]) for row in cells[2 : 2 + len(ROWS)]}
    assert cells[0][3].strip() == "Recall@50" and list(recalls) == list(ROWS)
    assert min(recalls.values()) > 1.5 * K / len(trained.log.items)


def test_the_documented_settings_parse():
    page = (Path(__file__).parents[2] / "docs" / "uic-experiments.md").read_text()
    [excerpt] = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert Settings.model_validate(tomllib.loads(excerpt)).clusters.resolution == 13
