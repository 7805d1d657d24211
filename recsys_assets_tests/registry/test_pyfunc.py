import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException

from recsys_assets import Recommender
from recsys_assets.registry.location import tracking_uri
from recsys_assets.registry.packaging import FOLDERS, UNSET
from recsys_assets.settings.rules import Rules
from recsys_assets_tests.recommender.variants import active_users
from recsys_assets_tests.serving.servers import client_of, eventually
from recsys_assets_tests.support import free_port, recsys

LOAD_AND_ASK = """
import json, sys
import mlflow, pandas
lists = mlflow.pyfunc.load_model("models:/recommender@champion").predict(pandas.DataFrame({"user_id": sys.argv[1:]}))
ours = [module.__file__ for name, module in sys.modules.items() if name.startswith("recsys_assets")]
print(json.dumps({"items": list(lists["item_id"]), "files": ours}))
"""


@pytest.fixture(scope="module")
def built(built_home):
    return Recommender.load(built_home.root)


def folder_of(home, name):
    [folder] = home.mlflow.glob(f"artifacts/*/artifacts/{FOLDERS[name]}")
    return folder


def test_a_new_process_gets_the_commands_list_from_the_models_own_code_and_no_pickle(built_home, built, tmp_path):
    [user] = active_users(built.log, 1)
    environment = os.environ | {"MLFLOW_TRACKING_URI": tracking_uri(built_home), "PYTHONDONTWRITEBYTECODE": "1"}
    output = subprocess.check_output([sys.executable, "-c", LOAD_AND_ASK, user], env=environment, cwd=tmp_path)
    loaded, printed = (
        json.loads(output),
        json.loads(recsys("recommend", user, "--json", "--home", built_home.root).stdout),
    )
    assert loaded["items"] == [item["item_id"] for item in printed["items"]]

    folder = folder_of(built_home, "recommender")
    assert all(Path(file).is_relative_to(folder) for file in loaded["files"])
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    assert not [path for path in files if path.suffix in (".pkl", ".nbi", ".nbc", ".pt")]
    assert not [path for path in files if path.suffix != ".safetensors" and path.read_bytes()[:1] == b"\x80"]

    source = "".join(Path(file).read_text() for file in loaded["files"])
    imported = set(re.findall(r"^(?:from|import) (\w+)", source, re.MULTILINE)) - sys.stdlib_module_names
    required = set(re.findall(r"^[a-z]+", (folder / "requirements.txt").read_text(), re.MULTILINE))
    assert imported - required == {"recsys_assets", "pydantic_core"}  # pydantic brings the second


def test_it_works_under_mlflow_models_serve(built_home, built):
    folder, port, tools = folder_of(built_home, "recommender"), free_port(), Path(sys.executable).parent
    command = [tools / "mlflow", "models", "serve", "-m", folder, "-h", "127.0.0.1", "-p", str(port)]
    # Compiling is the other test's business, and takes most of its time.
    environment = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}", "NUMBA_DISABLE_JIT": "1"}
    environment["PYTHONDONTWRITEBYTECODE"] = "1"  # other tests copy this home meanwhile
    server = subprocess.Popen([*command, "--env-manager", "local"], env=environment, start_new_session=True)

    def listening():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(listening)
        with client_of(port) as client:
            example = json.loads((folder / "serving_input_example.json").read_text())
            assert len(client.post("/invocations", json=example).json()["predictions"]) == 10
            users = [*active_users(built.log, 1), "stranger"]
            reply = client.post("/invocations", json={"inputs": {"user_id": users}, "params": {"k": 3}})
            assert "NaN" not in reply.text
            wanted = [item_id for user in users for item_id in built.recommend(user, 3).item_ids]
            assert [row["item_id"] for row in reply.json()["predictions"]] == wanted
            refused = client.post("/invocations", json=example | {"params": {"k": 0}})
            assert (refused.status_code, "at least 1" in refused.text) == (400, True)
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def test_each_stage_is_a_model_of_its_own_with_an_example_that_names_no_user(built_home, built):
    uic, pcr_ca = (mlflow.pyfunc.load_model(folder_of(built_home, name)) for name in ("uic", "pcr_ca"))
    [user] = active_users(built.log, 1)
    retrieved = built.recommend(user, stage="retrieval").item_ids
    assert list(uic.predict(pd.DataFrame({"user_id": [user]}))["item_id"]) == retrieved
    scores = pcr_ca.predict(pd.DataFrame({"user_id": user, "item_id": retrieved}))["score"]
    assert list(scores) == list(built.score_items(user, retrieved))
    for model in (uic, pcr_ca):
        assert len(model.predict(model.input_example))
        assert not {*model.input_example["user_id"]} & {*built.log.users.ids.to_pylist()}
    assert uic.predict(uic.input_example, params={"allow": []}).empty
    assert list(UNSET) == list(Rules.model_fields)
    with pytest.raises(MlflowException, match="Give a column user_id"):
        uic.predict(pd.DataFrame({"user": [user]}))
