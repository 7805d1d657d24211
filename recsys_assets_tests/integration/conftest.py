"""These tests start real servers and take minutes. `make integration` runs them, and `make test` doesn't."""

from recsys_assets_tests.defs.conftest import first_run, home, shared_folder

__all__ = ["first_run", "home", "shared_folder"]
