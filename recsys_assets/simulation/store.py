"""A seeded, simulated app store of any size, as tables or as files."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys_assets import progress, storage
from recsys_assets.settings.simulation import SimulationSettings
from recsys_assets.simulation.texts import TOPICS, write_texts
from recsys_assets.simulation.visits import EVENTS, PAGE, draw_log
from recsys_assets.simulation.world import AGE_GROUPS, DEVICES, Apps, People, draw_apps, draw_people

_START = np.datetime64("2024-01-01", "us")
_IMPRESSIONS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Store:
    events: pa.Table
    items: pa.Table
    users: pa.Table
    topic_names: list[str]
    topics: np.ndarray  # [apps, topics], in the order of `items`: 1 for an app's main topic, less for its others
    tastes: np.ndarray  # [users, topics], in the order of `users`: 1 for the dearest, 0 for those of no interest


def simulate(settings: SimulationSettings) -> Store:
    apps, items = _catalogue(settings)
    people, users, events = zip(*_cohorts(settings, apps, items), strict=True)
    return Store(
        pa.concat_tables(events),
        items,
        pa.concat_tables(users),
        topic_names=[topic.category for topic in TOPICS],
        topics=apps.topics,
        tastes=np.concatenate([cohort.tastes for cohort in people]),
    )


def write_store(settings: SimulationSettings, folder: Path) -> dict[str, Path]:
    """The tables of `simulate`, written a cohort at a time."""
    paths = {name: folder / f"simulated-{name}.parquet" for name in ("events", "items", "users")}
    apps, items = _catalogue(settings)
    with ExitStack() as files:
        drafts = {name: files.enter_context(storage.replacing(path)) for name, path in paths.items()}
        pq.write_table(items, drafts["items"])
        writers: dict[str, pq.ParquetWriter] = {}
        for _, users, events in _cohorts(settings, apps, items):
            for name, table in (("users", users), ("events", events)):
                if name not in writers:
                    writers[name] = files.enter_context(
                        pq.ParquetWriter(drafts[name], table.schema, compression="zstd")
                    )
                writers[name].write_table(table)
    return paths


def _catalogue(settings: SimulationSettings) -> tuple[Apps, pa.Table]:
    rng = np.random.default_rng([settings.seed, 0])
    apps = draw_apps(settings.apps, settings.days, rng)
    titles, descriptions = write_texts(apps.listed, apps.style, rng)
    return apps, pa.table(
        {
            "item_id": _ids("app", np.arange(settings.apps)),
            "title": titles,
            "description": descriptions,
            "categories": [[TOPICS[topic].category for topic in own if topic >= 0] for own in apps.listed],
            "published": _timestamps(apps.published),
        }
    )


def _cohorts(settings: SimulationSettings, apps: Apps, items: pa.Table) -> Iterator[tuple[People, pa.Table, pa.Table]]:
    """Some users at a time, with their rows and all their events. Users don't affect each other, so memory is flat."""
    count = min(settings.users, math.ceil(max(settings.impressions, PAGE * settings.users) / _IMPRESSIONS_AT_ONCE))
    for cohort in progress.track(range(count), "simulating the store"):
        rng = np.random.default_rng([settings.seed, 1 + cohort])
        first, last = (settings.users * edge // count for edge in (cohort, cohort + 1))
        before, after = (settings.impressions // PAGE * edge // settings.users for edge in (first, last))
        people = draw_people(last - first, settings.days, rng)
        log = draw_log(apps, people, after - before, settings.days, rng)
        user_ids = _ids("user", np.arange(first, last))
        users = {
            "user_id": user_ids,
            "device": _labels(DEVICES, people.device),
            "age_group": _labels(AGE_GROUPS, people.age_group),
        }
        events = {
            "user_id": user_ids.take(log.user),
            "item_id": items["item_id"].take(log.app),
            "timestamp": _timestamps(log.time),
            "event": _labels(EVENTS, log.event),
            "request_id": _ids("request", np.arange(before, after)).take(log.request),
        }
        yield people, pa.table(users), pa.table(events)


def _ids(kind: str, rows: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(kind, pa.array(rows + 1).cast(pa.string()), "-")


def _labels(names: Sequence[str], positions: np.ndarray) -> pa.Array:
    return pa.array(names).take(positions)


def _timestamps(seconds: np.ndarray) -> pa.Array:
    return pa.array(_START + seconds.astype("timedelta64[s]"), pa.timestamp("us", "UTC"))
