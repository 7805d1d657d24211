"""The team keeps its own executor and default IO manager."""

from pathlib import Path

import dagster as dg

from shops.simulated import DATA

defs = dg.Definitions.merge(
    dg.load_from_defs_folder(path_within_project=Path(__file__).parent),
    dg.Definitions(
        resources={"io_manager": dg.FilesystemIOManager(base_dir=str(DATA / "values"))},
        executor=dg.multiprocess_executor.configured({"max_concurrent": 2}),
    ),
)
