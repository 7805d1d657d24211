"""`build_definitions` for a `defs.yaml`."""

from typing import Any

import dagster as dg

from recsys_assets.defs.graph import build_definitions
from recsys_assets.defs.upstream import Upstream
from recsys_assets.errors import RecsysError


class RecommenderComponent(dg.Component, dg.Model, dg.Resolvable):
    """A recommender under the key prefix `name`, which keeps its state in the folder `home`.

    `events`, `items` and `users` are each an upstream asset's key. `paths` says where the rows are for those of the
    three that no IO manager holds. `settings` are by dotted name.
    """

    name: str
    home: str
    events: str | None = None
    items: str | None = None
    users: str | None = None
    paths: dict[str, str] | None = None
    settings: dict[str, Any] | None = None

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        keys, paths = {"events": self.events, "items": self.items, "users": self.users}, self.paths or {}
        if stray := [kind for kind in paths if not keys.get(kind)]:
            raise RecsysError(f'paths has "{stray[0]}", but no such source is given. Name its upstream asset too.')
        sources = {kind: Upstream(key, paths.get(kind)) for kind, key in keys.items() if key}
        return build_definitions(self.name, self.home, settings=self.settings, **sources)
