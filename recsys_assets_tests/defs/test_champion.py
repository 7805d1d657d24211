import json
import shutil

import mlflow.pyfunc
import pandas as pd
import pytest

import recsys_assets
from recsys_assets import Recommender, RecsysError
from recsys_assets.home import Home
from recsys_assets.registry.models import NAMES, Registry
from recsys_assets.registry.pruning import prune
from recsys_assets_tests.defs.days import FIRST_DAYS, contents, days, lists, query
from recsys_assets_tests.defs.publishing import publish


def aliases(home):
    """They are the same on all three models."""
    first, *others = (Registry(home).aliases(name) for name in NAMES)
    assert others == [first, first]
    return first


def test_a_worse_model_is_refused_and_the_snapshot_stays_fresh(home, command):
    crippled = ["retrieval.learning_rate=1e-9", "retrieval.width=4", "operation.gate_margin=0.02"]
    days(FIRST_DAYS + 1).to_csv(home.root / "next.csv", index=False)
    said = command(home, "run", "--events", home.root / "next.csv", *(f"--set={setting}" for setting in crippled))
    assert "Version 2 was refused. It is more than 2% behind the champion" in said
    assert aliases(home) == {"champion": "1", "challenger": "2"}
    recommender = Recommender.load(home.root)
    assert (recommender.version, recommender.snapshot.events) == (1, len(days(1, FIRST_DAYS + 1)))

    command(home, "promote")
    assert aliases(home) == {"champion": "2"}
    assert json.loads(command(home, "status", "--json"))["champion"] == 2


def test_the_gate_gathers_users_over_several_days(home):
    recsys_assets.run(home.root, events=days(FIRST_DAYS + 1), settings={"operation.gate_users": 230})
    assert aliases(home) == {"champion": "1", "challenger": "2"}
    assert "needs 230 users" in home.require("champion").facts["reason"]
    recsys_assets.run(home.root, events=days(FIRST_DAYS + 2))
    assert aliases(home) == {"champion": "3"}


def test_a_rollback_keeps_the_snapshot_and_holds_until_new_events(later_home, command):
    home = later_home
    command(home, "rollback")
    assert aliases(home) == {"champion": "1", "challenger": "2"}
    listed = Recommender.load(home.root).export(5).read_all().to_pandas()
    assert query(home, "select user_id, item_id from recommendations order by user_id, rank") == list(
        zip(listed.user_id, listed.item_id, strict=True)
    )
    delisted = {item for (item,) in query(home, "select item_id from items where not available")}
    assert delisted and not delisted & set(lists(home)["item_id"].to_pylist())
    with pytest.raises(RecsysError, match="no earlier version"):
        command(home, "rollback")
    with pytest.raises(RecsysError, match="no version 9"):
        command(home, "promote", 9)

    publish(home, "third")
    assert "Version 3 was held. A rollback holds" in command(home, "status")
    recsys_assets.run(home.root, events=days(FIRST_DAYS + 2), settings={"operation.keep_versions": 1})
    assert aliases(home) == {"champion": "4"}
    assert list(Registry(home).versions()) == ["1", "4"]  # the way back stays
    assert len(list((home.artifacts / "dataset").glob("*/"))) == 2


def test_pruning_spares_aliases_and_the_home_that_this_was_copied_from(later_home, second_run):
    original, registry = contents(second_run.mlflow), Registry(later_home)
    publish(later_home, "third")
    registry.client.set_registered_model_alias("recommender", "audited", "1")
    prune(registry, 1)
    assert list(registry.versions()) == ["1", "2", "3"]
    registry.client.delete_registered_model_alias("recommender", "audited")
    prune(registry, 1)
    assert [list(registry.versions(name)) for name in NAMES] == [["2", "3"]] * 3
    assert len(list(later_home.mlflow.glob("artifacts/*/artifacts/**/bundle"))) == 2
    assert contents(second_run.mlflow) == original


def test_a_moved_home_follows_an_alias_set_in_mlflow(later_home, tmp_path):
    Registry(later_home).client.set_registered_model_alias("recommender", "champion", "1")
    home = Home(shutil.move(later_home.root, tmp_path / "moved 100%"))
    shutil.rmtree(home.folder("champion", "1"))
    recsys_assets.run(home.root)
    assert Recommender.load(home.root).version == 1
    assert aliases(home) == {"champion": "1", "challenger": "2"}
    model = mlflow.pyfunc.load_model(Registry(home).client.get_model_version_download_uri("recommender", "1"))
    assert len(model.predict(pd.DataFrame({"user_id": ["user-001"]}))) == 10
