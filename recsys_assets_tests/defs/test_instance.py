import uuid

import dagster as dg
import pytest

from recsys_assets import storage
from recsys_assets.defs.instance import CONFIG, as_the_writer, dagster_home, home_tag, open_instance
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home

STARTED = dg.DagsterRunStatus.STARTED


def test_a_store_that_cannot_be_opened_names_its_file(tmp_path, monkeypatch):
    monkeypatch.delenv("DAGSTER_POSTGRES_URL", raising=False)
    (tmp_path / "dagster.yaml").write_text("storage: {postgres: {postgres_url: {env: DAGSTER_POSTGRES_URL}}}")
    with pytest.raises(RecsysError, match=r"(?s)Can't open Dagster's store.*dagster\.yaml"):
        open_instance(tmp_path)


def test_a_run_ends_only_the_killed_run_of_its_own_home_and_only_in_the_homes_own_store(tmp_path):
    home, (killed, others, again) = Home(tmp_path / "home"), (str(uuid.uuid4()) for _ in range(3))
    with open_instance(dagster_home(home)) as own, dg.DagsterInstance.local_temp(str(tmp_path)) as teams:
        for instance, ended in ((own, [killed]), (teams, [])):
            for run_id in (killed, others, again):  # a re-execution has the tags of the first
                instance.add_run(dg.DagsterRun("refresh", run_id, status=STARTED, tags=home_tag(home)))
            home.writer_file.write_text(killed)
            with as_the_writer(instance, again, home):
                assert [run.run_id for run in instance.get_runs() if run.is_finished] == ended


def test_an_earlier_releases_store_keeps_debug_lines_out_of_the_terminal_and_in_the_ui(tmp_path, capfd):
    storage.write_text(tmp_path / "dagster/dagster.yaml", CONFIG.partition("python_logs")[0])
    with open_instance(dagster_home(Home(tmp_path))) as instance:
        result = dg.materialize([dg.asset(name="one")(lambda: 1)], instance=instance)
        assert instance.all_logs(result.run_id, dg.DagsterEventType.ASSET_MATERIALIZATION)
    assert "DEBUG" not in capfd.readouterr().err


def test_deleted_runs_leave_no_files(tmp_path, monkeypatch):
    monkeypatch.setattr("recsys_assets.defs.instance._RUNS_KEPT", 2)
    home, run_ids = Home(tmp_path), [str(uuid.uuid4()) for _ in range(4)]

    def with_files():
        return [run_id for run_id in run_ids if any(home.dagster.rglob(f"{run_id}*"))]

    with open_instance(dagster_home(home)) as instance:
        for run_id in run_ids:
            instance.report_engine_event("Started.", instance.add_run(dg.DagsterRun("refresh", run_id, status=STARTED)))
            storage.write_text(home.dagster / "storage" / run_id / "compute_logs" / "step.err", "Building")
            with as_the_writer(instance, run_id, home):
                instance.report_run_failed(instance.get_run_by_id(run_id))
        assert with_files() == run_ids[1:]
        instance.delete_run(run_ids[1])  # as the UI does
    storage.write_text(note := home.dagster / "storage" / "notes.txt", "Not a run")
    with open_instance(dagster_home(home)) as instance:
        assert with_files() == run_ids[2:]
        assert instance.all_logs(run_ids[2])
    assert note.exists()
