"""The features that set a candidate against the clock, the user's history, and what they were shown lately."""

import math
from typing import NamedTuple

import numpy as np

from recsys_assets.dataset.log import DAY
from recsys_assets.ranking.features.tallies import (
    AGE_STARTS,
    TEXT_UNIT,
    Items,
    Past,
    Tally,
    age,
    band,
    empty_tally,
    kernel,
    slide,
)

TYPICAL_RATE, PRIOR = 0.1, 5  # a smoothed rate starts from this many impressions at the typical one
_AGE_KNOTS = np.log1p(AGE_STARTS / 3600, dtype=np.float32)
_TEXTS_COMPARED = 50
_ROWS_IN_A_PRODUCT = 32  # more would wake BLAS's own threads
_STEPS = len(AGE_STARTS) - 1
_TIMING = (
    *(f"older_than_{hours:g}_hours" for hours in AGE_STARTS[:-1] / 3600),
    "has_age", "new_since_refresh", "hour_sine", "hour_double_sine", "hour_cosine", "hour_double_cosine",
)  # fmt: skip
_AGAINST_HISTORY = (
    "history_length", "no_history", "hours_away", "times_engaged", "category_lift", "highest_category_lift",
    "category_rate", "mean_text", "newest_text", "closest_text", "text_spread",
)  # fmt: skip
_AGAINST_SHOWN = (
    "user_impressions", "user_click_rate", "times_shown", "category_impressions", "category_click_lift",
    "age_click_lift", "age_leaning", "age_leaning_match", "usual_age", "shown_text", "clicked_text",
)  # fmt: skip
NAMES = (*_TIMING, *_AGAINST_HISTORY, *_AGAINST_SHOWN)
"""In the order in which the kernels write them."""
WIDTH, _HISTORY, _SHOWN = len(NAMES), len(_TIMING), len(_TIMING) + len(_AGAINST_HISTORY)


class Candidates(NamedTuple):
    """One group's."""

    items: np.ndarray
    times: np.ndarray
    refresh: int


@kernel
def compare(
    candidates: np.ndarray,
    times: np.ndarray,
    refreshes: np.ndarray,
    lengths: np.ndarray,
    history: Past,
    shown: Past,
    items: Items,
    token_shares: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the last `WIDTH` columns of [groups, candidates, ...]. It is quickest in order of user and time."""
    liked, met = empty_tally(items), empty_tally(items)
    for group in range(len(candidates)):
        own, rows = Candidates(candidates[group], times[group], refreshes[group]), out[group, :, -WIDTH:]
        slide(liked, history, items, group)
        slide(met, shown, items, group)
        _timing(own, items, rows)
        _against_history(own, items, history, liked, lengths[group], token_shares, rows)
        _against_shown(own, items, met, rows)


@kernel
def _timing(own: Candidates, items: Items, out: np.ndarray) -> None:
    for row in range(len(own.items)):
        item, time = own.items[row], own.times[row]
        seconds = age(items.published[item], items.first_engaged[item], time, own.refresh)
        # A step for each range of ages: for news, the first hours matter as much as all the rest.
        scaled = _log(1 + max(seconds, 0) / 3600)
        for step in range(_STEPS):
            out[row, step] = min(max((scaled - _AGE_KNOTS[step]) / (_AGE_KNOTS[step + 1] - _AGE_KNOTS[step]), 0), 1)
        angle = np.float32(time % DAY * (2 * math.pi / DAY))
        sin, cos = math.sin(angle), math.cos(angle)
        out[row, _STEPS], out[row, _STEPS + 1] = seconds >= 0, 0 <= seconds <= time - own.refresh
        out[row, _STEPS + 2], out[row, _STEPS + 3] = sin, 2 * sin * cos
        out[row, _STEPS + 4], out[row, _STEPS + 5] = cos, 2 * cos * cos - 1


@kernel
def _against_history(
    own: Candidates, items: Items, history: Past, tally: Tally, whole: int, token_shares: np.ndarray, out: np.ndarray
) -> None:
    first, last = tally.span
    length, text = last - first, items.text
    profile, compared = tally.text[0].astype(np.float32) / np.float32(length + 3), min(length, _TEXTS_COMPARED)
    cosines = _cosines(text, own.items, history.items[last - compared : last])
    for row in range(len(own.items)):
        item = own.items[row]
        tokens, liked, lifts, highest = 0, 0, 1.0, 1.0
        for slot in range(items.tokens.shape[1]):
            token = items.tokens[item, slot]
            if token:
                times_liked = tally.tokens[0, token]
                lift = (times_liked + 1) / (length * token_shares[token] + 1)
                tokens += 1
                liked += times_liked
                lifts *= lift
                highest = max(highest, lift)
        newest = closest = squares = np.float32(0)
        for place in range(compared):
            newest = max(cosines[row, place], np.float32(0))
            closest, squares = max(closest, newest), squares + newest * newest
        away = max(own.times[row] - history.times[last - 1], 0) if length else 0
        features = (
            _count(whole),
            1.0 * (length == 0),
            _count(away / 3600),
            float(tally.items[item]),
            math.log(lifts) / max(tokens, 1),
            _log(highest),
            math.sqrt(liked / max(tokens, 1) / max(length, 1)),
            5 * _dot(text, item, profile),
            np.float64(newest),
            2.0 * closest,
            5 * math.sqrt(squares / (compared + 3)),
        )
        for column, feature in enumerate(features):
            out[row, _HISTORY + column] = feature


@kernel
def _against_shown(own: Candidates, items: Items, tally: Tally, out: np.ndarray) -> None:
    """What the user did with the items they were shown lately, beside their own click rate."""
    shown, clicked, bands_shown, bands_clicked = tally.span[1] - tally.span[0], 0, 0, 0
    for number in range(tally.bands.shape[1]):
        passed, taken = tally.bands[:, number]
        clicked, bands_shown = clicked + taken, bands_shown + number * (passed + taken)
        bands_clicked += number * taken
    rate = (clicked + TYPICAL_RATE * PRIOR) / (shown + PRIOR)
    usual_band, leaning = bands_shown / max(shown, 1), (bands_clicked - rate * bands_shown) / (clicked + 5)
    met, liked = np.empty((2, items.text.shape[1]), np.float32)
    for column in range(len(met)):
        total = tally.text[0, column] + tally.text[1, column]
        met[column], liked[column] = total / (shown + 10), (tally.text[1, column] - rate * total) / (clicked + 10)
    activity, eagerness = _count(shown), _log(rate / TYPICAL_RATE)
    for row in range(len(own.items)):
        item = own.items[row]
        tokens, like_passed, like_clicked = 0, 0, 0
        for slot in range(items.tokens.shape[1]):
            token = items.tokens[item, slot]
            if token:
                tokens, like_passed = tokens + 1, like_passed + tally.tokens[0, token]
                like_clicked += tally.tokens[1, token]
        like_shown = (like_passed + like_clicked) / max(tokens, 1)
        own_band = band(age(items.published[item], items.first_engaged[item], own.times[row], own.refresh))
        band_passed, band_clicked = tally.bands[0, own_band], tally.bands[1, own_band]
        features = (
            activity,
            eagerness,
            _count(tally.items[item]),
            _count(like_shown),
            _log((like_clicked / max(tokens, 1) + 1) / (like_shown * rate + 1)),
            _log((band_clicked + 2) / ((band_passed + band_clicked) * rate + 2)),
            leaning,
            leaning * (own_band - usual_band) / 2,
            (usual_band - 5) / 2 * (shown > 0),
            5 * _dot(items.text, item, met),
            10 * _dot(items.text, item, liked),
        )
        for column, feature in enumerate(features):
            out[row, _SHOWN + column] = feature


@kernel
def _cosines(text: np.ndarray, items: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[items, others]. Sums of these whole numbers are exact in float32, in whatever order BLAS takes them."""
    left, right = _vectors(text, items), _vectors(text, others)
    products = np.zeros((len(items), len(others)), np.float32)
    for start in range(0, len(items) if right.size else 0, _ROWS_IN_A_PRODUCT):
        np.dot(left[start : start + _ROWS_IN_A_PRODUCT], right.T, products[start : start + _ROWS_IN_A_PRODUCT])
    return products * np.float32(TEXT_UNIT**-2.0)


@kernel
def _vectors(text: np.ndarray, items: np.ndarray) -> np.ndarray:
    vectors = np.empty((len(items), text.shape[1]), np.float32)
    for row, item in enumerate(items):
        for column in range(text.shape[1]):
            vectors[row, column] = text[item, column]
    return vectors


@kernel
def _dot(text: np.ndarray, item: int, profile: np.ndarray) -> float:
    total = np.float32(0)
    for column in range(len(profile)):
        total += np.float32(text[item, column]) * profile[column]
    return np.float64(total) / TEXT_UNIT**2


@kernel
def _log(value: float) -> float:
    return np.float64(math.log(np.float32(value)))


@kernel
def _count(count: float) -> float:
    return np.float64(_log(1 + count)) / 2
