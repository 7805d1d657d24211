"""One epoch of PCR-CA over a simulated log that is mapped from disk, beside one over a small log.

    python benchmarks/stream.py WORK [--impressions 340000000] [--leave GB] [--seconds N] [--set KEY=VALUE]...

The large log is the small one tiled over new users. In each tile all but the most shown items swap places at random,
so the long tail fills as it would in a real log. WORK keeps both logs for the next call. It needs 21 bytes for each
impression, and twice that while they are written. If the machine has memory to spare, its page cache holds the files.
`--leave` takes up all but that much, so that the process and its cached files must fit in it together.
"""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import duckdb
import numpy as np
import psutil
from peaks import COLUMNS, Step, Steps, measured
from simulated import (
    PAPER_ITEMS,
    REQUEST_FEATURES,
    TEXT_WIDTH,
    noisy_texts,
    numbered,
    settings_with,
    store_of,
    write_files,
)

from recsys_assets import progress, storage
from recsys_assets.content.codebook import pretrain
from recsys_assets.dataset.events import Events
from recsys_assets.dataset.log import Impressions, Log, Piece
from recsys_assets.dataset.reading import read_log
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.splits import with_validation
from recsys_assets.ingest.load import load_table
from recsys_assets.ingest.raw import keep
from recsys_assets.ranking.pcr_ca import fit
from recsys_assets.ranking.pcr_ca.examples import Examples
from recsys_assets.reports.text import table
from recsys_assets.scratch import scratch_in
from recsys_assets.settings.input import InputSettings
from recsys_assets.settings.root import Settings
from recsys_assets.training.loop import Curve, train

HEAD = 0.05  # of the items


def small_log(impressions: int, items: int, work: Path) -> Log:
    settings = InputSettings(events={"features": list(REQUEST_FEATURES)})
    with TemporaryDirectory(dir=work) as folder, duckdb.connect(Path(folder, "warehouse.duckdb")) as db:
        for kind, path in write_files(store_of(impressions, items), Path(folder)).items():
            keep(path, kind, Path(folder, "raw"), settings)
            load_table(db, Path(folder, "raw"), kind, settings)
        return read_log(db)


def tiled(log: Log, tiles: int) -> Log:
    old, past, users = log.impressions, log.histories, len(log.users)
    by_exposure = np.argsort(-np.bincount(old.shown.values, minlength=len(log.items)))
    tail, owners = by_exposure[round(HEAD * len(log.items)) :], old.shown.owners

    def swapped(items: np.ndarray, tile: int) -> np.ndarray:
        names = np.arange(len(log.items), dtype=np.int32)
        names[tail] = np.random.default_rng(tile).permutation(tail)
        return names[items]

    rest = old.shown.times, old.clicked, old.requests, old.tokens
    pieces = (Piece(owners + tile * users, swapped(old.shown.values, tile), *rest) for tile in range(tiles))
    engaged = np.concatenate([swapped(past.values, tile) for tile in range(tiles)])
    return replace(
        log,
        users=numbered(tiles * users),
        user_tokens=np.tile(log.user_tokens, (tiles, 1)),
        events=Events.plain(Sequences.of_lengths(np.tile(past.lengths, tiles), engaged, np.tile(past.times, tiles))),
        impressions=Impressions.of_pieces(progress.track(pieces, "tiling", tiles), tiles * users, old.tokens.shape[1]),
    )


def write(small: Path, large: Path, asked: argparse.Namespace) -> Steps:
    steps = Steps()
    with steps.timing("writing the logs"), scratch_in(asked.work):
        if not small.exists():
            with storage.replacing(small) as draft:
                storage.save(small_log(asked.small, asked.items, asked.work), draft)
        with storage.replacing(large) as draft:
            storage.save(tiled(storage.load(Log, small), round(asked.impressions / asked.small)), draft)
    return steps


def one_epoch(folder: Path, settings: Settings, seconds: float) -> Steps:
    """`fit_pcr_ca` as it is. Its batches are only counted, and cut off after `seconds`."""
    log, rng = storage.load(Log, folder), np.random.default_rng(0)
    texts = noisy_texts(log.items, np.zeros((len(log.items), TEXT_WIDTH), np.float32), rng)
    codebook, edges, rows = pretrain(texts, settings.codebook, settings.seed), [], []

    def counted(batches: Callable[[], Iterable[Examples]]) -> Iterator[Examples]:
        edges.append(time.time())
        for examples in batches():
            yield examples
            rows.append(int(examples.real.sum()))
            if time.time() > edges[0] + seconds:
                break
        edges.append(time.time())

    def counting(*arguments: Any, batches: Callable[[], Iterable[Examples]], **options: Any) -> Curve:
        return train(*arguments, batches=partial(counted, batches), **options)

    started = time.time()
    with patch.object(fit, "train", counting):
        dataset = with_validation(log, settings.split, settings.seed)
        fit.fit_pcr_ca(dataset, codebook, texts.vectors, None, settings.ranking, settings.seed)  # proposes no negatives
    (first, last), count, done = edges, sum(rows), time.time()
    name = f"{len(log.impressions):,} impressions, {log.impressions.clicked.mean():.1%} clicked"
    return Steps(
        [
            Step(f"{name}: split and set-up", started, first),
            Step(f"  training on {count:,} rows", first, last, f"{count / (last - first):,.0f}"),
            Step("  all, with validation", started, done, f"{count / (done - started):,.0f}"),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--impressions", type=int, default=340_000_000, help="a multiple of --small")
    parser.add_argument("--small", type=int, default=3_400_000)
    parser.add_argument("--items", type=int, default=PAPER_ITEMS)
    parser.add_argument("--leave", type=float, default=np.inf, help="GB of the machine's memory; by default all")
    parser.add_argument("--seconds", type=float, default=np.inf, help="of each epoch; by default all of it")
    parser.add_argument("--set", action="append", default=[])
    asked = parser.parse_args()
    asked.work.mkdir(parents=True, exist_ok=True)
    settings = settings_with(["codebook.epochs=1", *asked.set, "ranking.epochs=1"])
    small = asked.work / f"log-{asked.items}-{asked.small}"
    large = small.with_name(f"{small.name}-{asked.impressions}")
    ballast = np.ones(int(max(0, psutil.virtual_memory().available - asked.leave * 1e9)), np.uint8)
    found = [] if small.exists() and large.exists() else measured(write, small, large, asked)
    for folder in (small, large):
        found += measured(one_epoch, folder, settings, asked.seconds)
    print(f"SIMULATED: {asked.items:,} items; the large log is the small one, tiled")
    print(f"{ballast.nbytes / 1e9:.1f} GB of the machine's memory was taken up\n")
    print(table(["step", *COLUMNS, "rows a second"], [[usage.name, *usage.cells, usage.note] for usage in found]))


if __name__ == "__main__":
    main()
