"""`build_definitions` for a `defs.yaml`."""

from typing import Any

import dagster as dg

from recsys_assets.defs.graph import build_definitions
from recsys_assets.defs.upstream import Upstream


class UpstreamModel(dg.Model):
    asset: str
    path: str


class RecommenderComponent(dg.Component, dg.Model, dg.Resolvable):
    """A recommender under the key prefix `name`, which keeps its state in the folder `home`.

    `events`, `items` and `users` are each an upstream asset's key, or its `asset` and the `path` of its rows.
    `settings` are by dotted name.
    """

    name: str
    home: str
    events: str | UpstreamModel | None = None
    items: str | UpstreamModel | None = None
    users: str | UpstreamModel | None = None
    settings: dict[str, Any] | None = None

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        events, items, users = (
            Upstream(source.asset, source.path) if isinstance(source, UpstreamModel) else source
            for source in (self.events, self.items, self.users)
        )
        return build_definitions(self.name, self.home, events, items, users, self.settings)
