"""The whole graph, for one home."""

import dagster as dg

from recsys_assets.defs import arms, automation, content, freshness, planning, publishing, quality, reporting, tables
from recsys_assets.defs.models import model_assets
from recsys_assets.defs.project import Project, Warehouse
from recsys_assets.defs.versions import Artifacts
from recsys_assets.home import Home


def definitions(home: Home) -> dg.Definitions:
    modules = [tables, planning, content, quality, arms, publishing, reporting, freshness]
    assets = [*dg.load_assets_from_modules(modules), *model_assets(live=False), *model_assets(live=True)]
    return dg.Definitions(
        assets=freshness.with_freshness(home, assets),
        asset_checks=dg.load_asset_checks_from_modules(modules),
        jobs=[automation.refresh],
        sensors=automation.sensors(home),
        schedules=[automation.daily_schedule(home)],
        resources={
            "project": Project(root=str(home.root)),
            "warehouse": Warehouse(database=str(home.warehouse)),
            "io_manager": Artifacts(root=str(home.root)),
        },
        # A process for each step would import torch each time, and the warehouse has room for one writer anyway.
        executor=dg.in_process_executor,
    )
