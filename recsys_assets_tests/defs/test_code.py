import shutil

import pytest

from recsys_assets.defs import code
from recsys_assets.interests.clusters import cluster_items


def clustering_asset(*inputs):
    return cluster_items(*inputs)


@pytest.mark.parametrize(
    ("file", "addition", "invalidates"),
    [
        ("interests/clusters.py", "LIMIT = 2", True),
        ("dataset/vocabulary.py", "LIMIT = 2", True),
        ("interests/clusters.py", '# A comment.\n"""A docstring."""', False),
        ("evaluation/backtest.py", "LIMIT = 2", False),
        ("home.py", "LIMIT = 2", False),
    ],
)
def test_an_assets_version_follows_the_code_that_computes_it(tmp_path, monkeypatch, file, addition, invalidates):
    before = code.code_version(clustering_asset)
    copy = shutil.copytree(code._ROOT, tmp_path / code._ROOT.name, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / file).write_text(f"{(copy / file).read_text()}\n{addition}\n")
    monkeypatch.setattr(code, "_ROOT", copy)
    assert (code.code_version.__wrapped__(clustering_asset) != before) == invalidates
