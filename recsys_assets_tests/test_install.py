import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import recsys_assets
from recsys_assets import environment

PACKAGE = Path(recsys_assets.__file__).parent


def names_of(requirements):
    return {re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", line)[0]).lower() for line in requirements}


def test_every_imported_library_is_declared_and_pinned():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    extras = [line for extra, lines in project["optional-dependencies"].items() if extra != "dev" for line in lines]
    declared, imported = names_of(project["dependencies"] + extras), set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                imported |= {module.partition(".")[0] for module in modules}
    providers = packages_distributions()
    libraries = imported - sys.stdlib_module_names - {"recsys_assets"}
    assert not {name for name in libraries if not names_of(providers.get(name, [name])) & declared}
    assert names_of(project["dependencies"]) <= names_of((PACKAGE.parent / "constraints.txt").read_text().split())


@pytest.mark.parametrize("first", ["os", "numba"])
def test_kernels_run_in_a_read_only_install_with_no_home(tmp_path, first):
    copy = shutil.copytree(PACKAGE, tmp_path / "recsys_assets", ignore=shutil.ignore_patterns("__pycache__"))
    for module in copy.rglob("__init__.py"):
        module.with_name("__pycache__").touch()  # a file in the folder's place stops root too
    (tmp_path / "temporary").mkdir()
    program = f"""
import {first}, numpy
from recsys_assets.interests.louvain import _sequence
print(_sequence(3), _sequence.stats.cache_path)"""
    variables = {"HOME": os.devnull, "TMPDIR": tmp_path / "temporary"}
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=variables, capture_output=True)
    assert result.stdout.decode().startswith(f"[0 1 2] {tmp_path / 'temporary'}"), result.stderr.decode()
    assert not any((tmp_path / "temporary").iterdir())


@pytest.mark.parametrize(
    ("platform", "given", "threads"),
    [("darwin", {}, "1"), ("darwin", {"OMP_NUM_THREADS": "4"}, "4"), ("linux", {}, None)],
)
def test_openmp_starts_no_threads_on_macos_unless_told_to(monkeypatch, platform, given, threads):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(os, "environ", dict(given))
    environment.set_defaults()
    assert os.getenv("OMP_NUM_THREADS") == threads
    assert ("KMP_DUPLICATE_LIB_OK" in os.environ) == (platform == "darwin")
