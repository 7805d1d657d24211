"""The manual's commands, run as they stand in it, on a small log with tiny training."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import httpx2
import pandas as pd
import pytest
from click.testing import CliRunner

from recsys_assets import cli
from recsys_assets.settings.file import parse_assignments, read_settings
from recsys_assets_tests.defs.days import FIRST_DAYS, LOG, TINY, days
from recsys_assets_tests.serving.servers import client_of, eventually
from recsys_assets_tests.support import TEXT_MODEL, free_port

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FILLED_IN = {"USER": "user-101", "promote 12": "promote 1", "--minutes 30": "--minutes 30 --trials 1"}
# These need a download, a bucket, Ray, the UIs or minutes. Their options are checked here, and other tests run them.
ONLY_PARSED = re.compile(r"--home (movies|recipe)|s3://|ray\.|recsys ui|pcr-ca --home shop$|data/served|challenger_")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    found = [line.partition(" #")[0].strip() for line in lines if line.startswith(("recsys ", "curl "))]
    return [re.sub("|".join(FILLED_IN), lambda match: FILLED_IN[match[0]], line) for line in found]


@contextmanager
def serving(arguments):
    port = free_port()
    with subprocess.Popen([Path(sys.executable).with_name("recsys"), *arguments, f"--port={port}"]) as server:

        def is_up():
            assert server.poll() is None
            with suppress(httpx2.TransportError):
                return client.get("/health").is_success

        try:
            with client_of(port) as client:
                eventually(is_up)
                yield client
        finally:
            server.terminate()


def run_page(name):
    """Each command in turn. A server gets the page's `curl` request, or else a plain one."""
    lines = [shlex.split(line) for line in commands(ROOT / name) if not ONLY_PARSED.search(line)]
    requests = [(words[1].partition("8000")[2], words[3]) for words in lines if words[0] == "curl"]
    assert lines
    for program, *arguments in lines:
        if arguments[0] == "serve":
            with serving(arguments) as client:
                for path, body in requests or [("/recommend", '{"user_id": "user-101"}')]:
                    answer = client.post(path, content=body, headers={"content-type": "application/json"}).json()
                    assert answer["items"][0]["title"] and not answer["fallback"]
        elif program == "recsys":
            result = CliRunner().invoke(cli.recsys, arguments, catch_exceptions=False)
            assert result.exit_code == 0, (arguments, result.output)


@pytest.fixture(scope="module")
def after_the_readme(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    days(1, FIRST_DAYS).to_csv(folder / "events.csv", index=False)
    items = LOG[["item_id"]].drop_duplicates()
    items.assign(title="Title of " + items.item_id).to_csv(folder / "items.csv", index=False)
    (folder / "shop").mkdir()
    quick = TINY | {"text.model": TEXT_MODEL, "codebook.epochs": 1, "ranking.epochs": 1}
    (folder / "shop/recsys.toml").write_text(read_settings(folder / "none.toml", quick)[1])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run_page("README.md")
    return folder


@pytest.fixture
def folder(after_the_readme, tmp_path, monkeypatch):
    """`data`, the default home, is `shop` under another name."""
    monkeypatch.chdir(shutil.copytree(after_the_readme, tmp_path / "work"))
    monkeypatch.delenv("RECSYS_HOME", raising=False)
    Path("data").symlink_to("shop")
    return Path.cwd()


def test_the_readme_goes_from_a_csv_to_lists(folder):
    assert pd.read_parquet("lists.parquet").groupby("user_id").size().eq(10).all()
    assert (folder / "shop/reports/report.html").exists()
    [code] = blocks(ROOT / "README.md", "python")
    exec(code, names := {"frame": days(1, FIRST_DAYS)})
    assert len(eval(code.splitlines()[-1], names)) == 10


def test_the_daily_commands_run(folder):
    days(FIRST_DAYS + 1).assign(item_id=lambda rows: "other-" + rows.item_id).to_csv("march-14.csv", index=False)
    days(FIRST_DAYS + 1).to_csv("new.csv", index=False)
    assert "quarantined" in CliRunner().invoke(cli.recsys, ["run", "--events", "march-14.csv"]).output.lower()
    run_page("docs/batches.md")
    run_page("docs/operation.md")


@pytest.mark.parametrize("page", ["ab-tests", "experiments", "scale", "serving"])
def test_a_pages_commands_run(folder, page):
    run_page(f"docs/{page}.md")


def test_the_python_and_sql_examples_run(folder):
    examples = [code for page in ("serving", "mlflow") for code in blocks(ROOT / f"docs/{page}.md", "python")]
    script = "\n".join(["import mlflow, pandas", *examples])
    subprocess.run([sys.executable, "-c", script], check=True)  # MLflow's loader changes a process's imports
    with duckdb.connect("shop/warehouse.duckdb", read_only=True) as db:
        assert all(db.sql(query).fetchall() for query in blocks(ROOT / "docs/codes.md", "sql"))
        assert all(db.sql(query).columns for query in blocks(ROOT / "docs/report.md", "sql"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_command_setting_and_link_exists(page, tmp_path):
    for program, name, *arguments in map(shlex.split, commands(page)):
        if program == "recsys":
            given = cli.recsys.commands[name].make_parser(cli.recsys.context_class(cli.recsys.commands[name]))
            options, extra, _ = given.parse_args(arguments)
            assert not extra
            assignments = options.get("assignments")
            read_settings(
                tmp_path / "none.toml", parse_assignments(assignments if isinstance(assignments, list) else [])
            )
    for text in blocks(page, "toml"):
        (tmp_path / "recsys.toml").write_text(text)
        read_settings(tmp_path / "recsys.toml")
    for script in re.findall(r"benchmarks/\w+\.py", page.read_text()):
        assert (ROOT / script).exists()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
