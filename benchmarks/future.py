"""How well lists foresee what users do next, beside a hand-built two-stage recommender.

    python benchmarks/future.py DATA WORK [--tasks ifdb ...] [--cuts 85 90 95] [--systems ours peer] [--set KEY=VALUE]

DATA has a folder for each data set, with events.parquet and perhaps items.parquet and users.parquet. A system reads the
events before a percentile of the log's times, and lists 50 items for each user who returns in the next five
percentiles. WORK keeps each result, so a second call resumes. Set RECSYS_TEXT_CACHE to embed each text only once.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import two_stage
from windows import K, Task, Window

import recsys_assets
from recsys_assets.settings.file import parse_assignments

PURCHASES = "event == 'purchase'"
TASKS = {
    "ifdb": Task("ifdb"),
    "beauty": Task("amazon-beauty"),
    "ebnerd": Task("ebnerd-demo"),
    "movielens-liked": Task("movielens-1m", "rating >= 4"),
    "retail-new": Task("online-retail", PURCHASES),
    "retail-repeat": Task("online-retail", PURCHASES, repeats=True),
    "tmall-purchase": Task("tmall-2014", PURCHASES, repeats=True, label="purchase"),
}


def our_lists(assignments: list[str]) -> Callable[[Window], pd.DataFrame]:
    fitted: dict[tuple[Path, int], recsys_assets.Recommender] = {}

    def lists(window: Window) -> pd.DataFrame:
        if (key := (window.folder, window.cut)) not in fitted:
            fitted.clear()
            settings = {"ranking.label": window.task.label} | parse_assignments(assignments)
            fitted[key] = recsys_assets.fit(window.given, window.table("items"), window.table("users"), settings)
        return fitted[key].export(K, repeats=window.task.repeats).read_pandas()

    return lists


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--cuts", nargs="+", type=int, default=[85, 90, 95])
    parser.add_argument("--systems", nargs="+", choices=["ours", "peer"], default=["ours", "peer"])
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    systems = {"ours": (" ".join(["ours", *args.set]), our_lists(args.set)), "peer": ("peer", two_stage.lists)}
    rows = []
    for cut in args.cuts:
        for task in args.tasks:
            window = Window(args.data / TASKS[task].data, TASKS[task], cut)
            for name, lists in map(systems.get, args.systems):
                result, listed = (args.work / f"{task} {cut} {name}.{kind}" for kind in ("json", "parquet"))
                if not result.exists():
                    started = time.process_time()
                    lists(window).to_parquet(listed)
                    figures = {"cpu_s": time.process_time() - started} | window.score(pd.read_parquet(listed))
                    result.write_text(json.dumps(figures))
                rows.append({"task": task, "system": name} | json.loads(result.read_text()))
                print(cut, rows[-1], flush=True)
    print(pd.DataFrame(rows).groupby(["task", "system"], sort=False).mean().round(4).to_string())


if __name__ == "__main__":
    main()
