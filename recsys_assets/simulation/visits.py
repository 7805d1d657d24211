"""What the simulated store shows on each visit, and what people do with it."""

from typing import NamedTuple

import numpy as np

from recsys_assets.simulation.texts import TOPICS
from recsys_assets.simulation.world import DAY, Apps, People, click_probability

EVENTS = ("impression", "click", "install")
PAGE = 10

_DRAWS = 16  # for a page, so that it is still full once repeats are dropped
_SHELVES = {"for you": 0.3, "charts": 0.45, "browse": 0.15, "new": 0.1}
_INSTALL_RATE = 0.4
_RETURN_RATE = 0.03  # of the usual probability, for an app that the user has clicked before
_LONGEST_VISIT = 300


class Log(NamedTuple):
    """Rows in order of time."""

    user: np.ndarray
    app: np.ndarray
    time: np.ndarray
    event: np.ndarray  # a position in EVENTS
    request: np.ndarray


def draw_log(apps: Apps, people: People, requests: int, days: int, rng: np.random.Generator) -> Log:
    end = days * DAY - _LONGEST_VISIT
    presence = people.activity * (end - people.joined)
    visitor = rng.choice(len(presence), requests, p=presence / presence.sum())
    start = rng.integers(people.joined[visitor], end)
    visitor, start = visitor[np.argsort(start, kind="stable")], np.sort(start)

    request, app = _fill_pages(apps, people.favourites[visitor], start, rng)
    user, time = visitor[request], start[request]
    clicked = np.flatnonzero(rng.random(len(app)) < click_probability(apps, people, user, app))
    first = np.unique(user[clicked] * len(apps.fame) + app[clicked], return_index=True)[1]
    kept = rng.random(len(clicked)) < _RETURN_RATE
    kept[first] = True
    installs = np.zeros(len(clicked), bool)
    installs[first] = rng.random(len(first)) < _INSTALL_RATE
    click_time = time[clicked] + rng.integers(1, 60, len(clicked))
    install_time = click_time + rng.integers(1, _LONGEST_VISIT - 60, len(clicked))

    rows = (np.arange(len(app)), clicked[kept], clicked[installs])
    time = np.concatenate([time, click_time[kept], install_time[installs]])
    order = np.argsort(time, kind="stable")
    shown, event = np.concatenate(rows)[order], np.repeat(range(len(EVENTS)), [len(part) for part in rows])[order]
    return Log(user[shown], app[shown], time[order], event, request[shown])


def _fill_pages(
    apps: Apps, favourites: np.ndarray, time: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The request and the app of each impression: up to `PAGE` distinct apps, all published by then."""
    shape = (len(time), _DRAWS)
    out = np.broadcast_to(np.searchsorted(apps.published, time, side="right")[:, None], shape)  # apps out by then
    shelf = rng.choice(len(_SHELVES), shape, p=list(_SHELVES.values()))
    for_you, charts, _, new = (shelf == number for number in range(len(_SHELVES)))
    drawn = rng.integers(out)
    drawn[charts] = _draw_among_first(apps.fame, out[charts], rng)
    drawn[new] = out[new] - 1 - rng.integers(out[new] // 20 + 1)
    topic = np.take_along_axis(favourites, rng.integers((favourites >= 0).sum(1, keepdims=True), size=shape), axis=1)
    for number in range(len(TOPICS)):
        slots = for_you & (topic == number)
        # The floor keeps the shelf stocked when the topic has no app out yet.
        drawn[slots] = _draw_among_first(apps.fame**0.7 * apps.topics[:, number] + 1e-12, out[slots], rng)
    repeat = np.tril(drawn[:, :, None] == drawn[:, None, :], -1).any(2)
    request, slot = np.nonzero(~repeat & (np.cumsum(~repeat, axis=1) <= PAGE))
    return request, drawn[request, slot]


def _draw_among_first(weights: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each count, a position below it, drawn by `weights`."""
    totals = np.cumsum(weights)
    return np.searchsorted(totals, rng.random(len(counts)) * totals[counts - 1])
