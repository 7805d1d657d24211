import pytest

from recsys_assets.defs.instance import open_instance
from recsys_assets.errors import RecsysError


def test_a_store_that_cannot_be_opened_names_its_file(tmp_path, monkeypatch):
    monkeypatch.delenv("DAGSTER_POSTGRES_URL", raising=False)
    (tmp_path / "dagster.yaml").write_text("storage: {postgres: {postgres_url: {env: DAGSTER_POSTGRES_URL}}}")
    with pytest.raises(RecsysError, match=r"(?s)Can't open Dagster's store.*dagster\.yaml"):
        open_instance(tmp_path)
