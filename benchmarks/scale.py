"""Seconds and peak memory of every asset and interface, on simulated stores of three sizes, beside the peers.

    pip install implicit
    python benchmarks/scale.py WORK [--sizes 340000 3400000 34000000] [--parts PART...] [--set KEY=VALUE]...

Each home is built by `recsys run` from raw Parquet files. WORK keeps the homes and each finished part's figures, so a
second call resumes. The text model is made here: a BERT of random word vectors and no layers, which
sentence-transformers loads like any other. It is as wide as the default model but far faster, so the row
`item_text_embeddings` says nothing of that one's speed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import scale_parts
from peaks import Step, Usage, Watch, measured
from scale_parts import Place
from simulated import IMPRESSIONS_PER_USER, PAPER_ITEMS, REQUEST_FEATURES, store_of

from recsys_assets import storage
from recsys_assets.reports.text import table

RECSYS = Path(sys.executable).with_name("recsys")
MLFLOW_STEPS = ("gate", "champion")
WHOLE = "**recsys run**"


def command(name: str, place: Place, *arguments: object) -> tuple[Watch, Step]:
    start = time.time()
    process = subprocess.Popen([RECSYS, *map(str, arguments), f"--home={place.home}"], stdout=subprocess.DEVNULL)
    with Watch(process.pid) as watch:
        if process.wait():
            sys.exit(f"recsys {arguments[0]} failed on {place.home}.")
    return watch, Step(name, start, time.time())


def cli(place: Place, *arguments: object, name: str = "") -> Usage:
    watch, step = command(name or f"recsys {arguments[0]}", place, *arguments)
    return watch.usage(step)


def run(place: Place) -> list[Usage]:
    """An asset's times are from Dagster's event log, and include loading its inputs and storing its result.

    They also hold Dagster's own work, and the checks of the asset before.
    """
    from recsys_assets.defs.instance import open_instance

    storage.remove(place.home)
    files = [f"--{kind}={place.file(kind)}" for kind in ("events", "items", "users")]
    own = [f"text.model={place.encoder}", f"input.events.features={json.dumps(list(REQUEST_FEATURES))}"]
    watch, whole = command(WHOLE, place, "run", *files, *(f"--set={one}" for one in [*own, *place.assignments]))
    with open_instance(place.home / "dagster") as instance:
        [record] = instance.get_run_step_stats(instance.get_runs()[0].run_id)
    built = [
        (entry.asset_materialization.asset_key.to_user_string(), entry.timestamp, entry.asset_materialization.metadata)
        for entry in record.materialization_events
    ]
    starts = [built[0][1] - built[0][2]["seconds"].value, *(end for _, end, _ in built[:-1])]
    assets = [Step(name, start, end) for (name, end, _), start in zip(built, starts, strict=True)]
    outside = [Step("", whole.start, starts[0]), Step("", built[-1][1], whole.end)]

    def share(name: str, steps: list[Step]) -> Usage:
        usage = watch.usage(*steps)
        return usage._replace(name=name, note=f"{usage.seconds / (whole.end - whole.start):.0%}")

    return [
        *map(watch.usage, assets),
        watch.usage(whole),
        share("of that, before the first step: imports, files, text model, Dagster", outside[:1]),
        share("of that, after the last step: the summary, with a sample list", outside[-1:]),
        share("of that, MLflow: gate and champion", [step for step in assets if step.name in MLFLOW_STEPS]),
        cli(place, "run", name="recsys run, with nothing to do"),
    ]


def commands(place: Place) -> list[Usage]:
    scoring = ["score", place.file("questions"), "--out", place.folder / "scores.parquet"]
    return [
        cli(place, "status"),
        cli(place, "recommend", place.user_ids()[0]),
        cli(place, "similar", "app-1"),
        cli(place, *scoring, name=f"recsys score, {scale_parts.QUESTIONS:,} rows"),
    ]


def over_http(place: Place) -> list[Usage]:
    from serving import load, p50_and_p99, running

    bodies, found = [json.dumps({"user_id": user_id}) for user_id in place.user_ids()], []
    with running(RECSYS, "serve", "--home", place.home, "--set", "serving.log_lists=false") as (port, server):
        load(port, "/recommend", bodies, 1, 2)
        for clients in (1, 16):
            with Watch(server.pid) as watch:
                start, (rate, times) = time.time(), load(port, "/recommend", bodies, clients, 5)
                note = "{:.0f} a second, p50 {} ms, p99 {} ms".format(rate, *p50_and_p99(times))
                found.append(watch.usage(Step(f"HTTP, {clients} at a time", start, time.time(), note)))
    return found


PARTS: dict[str, Callable[[Place], list[Usage]]] = {
    "run": run,
    "cli": commands,
    "export": lambda place: [cli(place, "export", "--out", place.folder / "lists.parquet")],
    "python": lambda place: measured(scale_parts.in_python, place),
    "http": over_http,
    "pyfunc": lambda place: measured(scale_parts.through_mlflow, place),
    "duckdb": lambda place: measured(scale_parts.bare_read, place),
    "implicit": lambda place: measured(scale_parts.als, place) if find_spec("implicit") else [],
}


def figures(place: Place, parts: list[str]) -> dict[str, Usage]:
    """Measure the parts that have no figures yet, and give all that there are."""
    path, key = place.folder / "figures.json", [place.store.apps, place.assignments]
    saved = json.loads(path.read_bytes()) if path.exists() else {"made with": key}
    if saved["made with"] != key:
        sys.exit(f"{path} was made with other items or settings: {saved['made with']}. Give another WORK.")
    if not place.file("questions").exists():
        measured(scale_parts.write_inputs, place)
    for part, measure in PARTS.items():
        if (part in parts or part == "run") and not saved.get(part):
            saved[part] = measure(place)
            storage.write_text(path, json.dumps(saved))
    return {row[0]: Usage(*row) for part in PARTS for row in saved.get(part, [])}


def cell(usage: Usage | None) -> str:
    return "{} s, {} / {} GB".format(*usage.cells) + (f" ({usage.note})" if usage.note else "") if usage else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[340_000, 3_400_000, 34_000_000], help="impressions")
    parser.add_argument("--items", type=int, default=PAPER_ITEMS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--set", action="append", default=[])
    asked = parser.parse_args()
    places = [Place(asked.work.resolve() / str(size), store_of(size, asked.items), asked.set) for size in asked.sizes]
    columns = [figures(place, asked.parts) for place in places]
    print(f"SIMULATED: {asked.items:,} items, {IMPRESSIONS_PER_USER} impressions a user, {os.cpu_count()} cores.")
    print("Each cell has seconds, then peak anonymous / resident memory.", *asked.set, "\n")
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(cell(column.get(name)) for column in columns)] for name in names]
    print(table(["impressions", *(f"{size:,}" for size in asked.sizes)], rows), "\n")
    for at in range(1, len(columns)):
        rows_grew, ratio = asked.sizes[at] / asked.sizes[at - 1], columns[at][WHOLE][1] / columns[at - 1][WHOLE][1]
        print(f"To {asked.sizes[at]:,}: {rows_grew:.0f} times the rows took {ratio:.1f} times as long.")


if __name__ == "__main__":
    main()
