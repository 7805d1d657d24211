"""One recommender among a team's definitions: its home, its names and its sources."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from recsys_assets.defs.upstream import Upstream
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.settings.file import read_settings
from recsys_assets.settings.input import Kind
from recsys_assets.settings.operation import OperationSettings
from recsys_assets.settings.root import Settings


@dataclass(frozen=True)
class Scope:
    home: Home
    name: str | None
    sources: Mapping[Kind, Upstream] = field(default_factory=dict)
    changes: Mapping[str, Any] = field(default_factory=dict)
    """Settings that each run writes to `recsys.toml`, as `--set` does."""

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*filter(None, [self.name]), *asset.split("/")])

    def named(self, part: str) -> str:
        """The name of a job, a sensor, a group or a resource."""
        return f"{self.name}_{part}" if self.name else part

    def operation(self) -> OperationSettings:
        try:
            return self.settings().operation
        except RecsysError:  # a run fails with the message, where it is seen
            return OperationSettings()

    def settings(self) -> Settings:
        return read_settings(self.home.settings_file, self.changes)[0]
