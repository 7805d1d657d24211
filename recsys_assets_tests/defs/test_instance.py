import uuid

import dagster as dg
import pytest

from recsys_assets import storage
from recsys_assets.defs.instance import as_the_writer, dagster_home, open_instance
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home


def test_a_store_that_cannot_be_opened_names_its_file(tmp_path, monkeypatch):
    monkeypatch.delenv("DAGSTER_POSTGRES_URL", raising=False)
    (tmp_path / "dagster.yaml").write_text("storage: {postgres: {postgres_url: {env: DAGSTER_POSTGRES_URL}}}")
    with pytest.raises(RecsysError, match=r"(?s)Can't open Dagster's store.*dagster\.yaml"):
        open_instance(tmp_path)


def test_deleted_runs_leave_no_files(tmp_path, monkeypatch):
    monkeypatch.setattr("recsys_assets.defs.instance._RUNS_KEPT", 2)
    home, run_ids = Home(tmp_path), [str(uuid.uuid4()) for _ in range(4)]

    def with_files():
        return [run_id for run_id in run_ids if any(home.dagster.rglob(f"{run_id}*"))]

    with open_instance(dagster_home(home)) as instance:
        for run_id in run_ids:
            instance.report_engine_event("Started.", instance.add_run(dg.DagsterRun("refresh", run_id)))
            storage.write_text(home.dagster / "storage" / run_id / "compute_logs" / "step.err", "Building")
            with as_the_writer(instance, run_id):
                pass
        assert with_files() == run_ids[1:]
        instance.delete_run(run_ids[1])  # as the UI does
    storage.write_text(note := home.dagster / "storage" / "notes.txt", "Not a run")
    with open_instance(dagster_home(home)) as instance:
        assert with_files() == run_ids[2:]
        assert instance.all_logs(run_ids[2])
    assert note.exists()
