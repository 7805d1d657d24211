"""Every rule and their combinations against a slow, obvious version, on made-up scores."""

import math
from collections import Counter
from dataclasses import replace
from fractions import Fraction
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_assets.dataset.lists import Lists
from recsys_assets.recommender.complements import Complements
from recsys_assets.recommender.kinds import newest_items
from recsys_assets.recommender.rules import Listing, Selector, _generator
from recsys_assets.settings.rules import Rules
from recsys_assets_tests.support import engagements, log_of

RNG = np.random.default_rng(0)
IDS = [f"i{row:02}" for row in range(70)]
USERS = [f"u{row}" for row in range(6)]
SCORES = dict(zip(IDS, RNG.normal(size=len(IDS)).astype(np.float32).tolist(), strict=True))
CHOSEN = {user: RNG.choice(IDS[:30], 6).tolist() for user in USERS}
SHOWN = {user: RNG.choice(IDS, 40).tolist() for user in USERS}
COLUMNS = {
    "brand": ["a", "b", "c", "007", "7", "x' or '1'='1"],
    "price": ["5", "7.0", "19.99", "20", "1e2", "on request"],
    "regions": ["uk", "uk|de", "de, fr", "[uk, fr]"],
    "sale": ["true", "True", "false"],
}
VALUES = {name: {key: str(RNG.choice(pool)) for key, pool in COLUMNS.items() if RNG.random() < 0.9} for name in IDS}
CATEGORIES = {name: RNG.choice(["x", "y", "z"], RNG.integers(3), replace=False).tolist() for name in IDS}
INTERESTS = {name: row % 7 for row, name in enumerate(IDS)}
DELISTED = set(IDS[::9])


@pytest.fixture(scope="module")
def selector():
    shown = [
        {"user_id": user, "item_id": name, "time": 200 + time, "event": "impression", "request_id": f"{user}/{time}"}
        for user in USERS
        for time, name in enumerate(SHOWN[user])
    ]
    chosen = engagements({user: [(name, 100) for name in CHOSEN[user]] for user in USERS})
    log = log_of(chosen + shown, [{"item_id": name, "published": row} for row, name in enumerate(IDS)])
    catalogue = replace(
        log.catalogue,
        attributes=pa.array([list(VALUES[name].items()) for name in IDS], pa.map_(pa.string(), pa.string())),
        categories=pa.array([CATEGORIES[name] for name in IDS]),
        available=np.array([name not in DELISTED for name in IDS]),
    )
    return Selector(replace(log, catalogue=catalogue), np.array(list(INTERESTS.values())))


def listed(selector, users, listing):
    """Each user's items with their propensities. Searches are shallow, so that quotas have to search again."""

    def search(requests, k, allowed):
        items = np.tile(np.arange(len(IDS), dtype=np.int32), (len(requests), 1))
        items[~allowed | requests.excluded.contains(items)] = -1
        return Lists.best(items, np.array(list(SCORES.values()), np.float32)[items], k)

    requests = replace(selector.log.requests(selector.log.users.rows(users)), repeats=listing.rules.repeats)
    with patch("recsys_assets.recommender.rules._DEPTH", 4):
        page = selector.page(search, requests, users, listing)
    assert (page.scores[:, 1:] <= page.scores[:, :-1]).all() and np.isfinite(page.scores[page.items >= 0]).all()
    rows = zip(page.items, page.propensities, strict=True)
    return [[(IDS[item], round(odds, 9)) for item, odds in zip(*row, strict=True) if item >= 0] for row in rows]


def values_of(name, attribute):
    built_in = {"categories": CATEGORIES[name], "item_id": [name], "interest": [INTERESTS[name]]}
    return built_in.get(attribute, [value for key, value in VALUES[name].items() if key == attribute])


def number(text):
    try:
        return float(text)
    except ValueError:
        return math.nan


def equal(text, wanted):
    if isinstance(wanted, bool):
        return text.lower() == str(wanted).lower()
    return text == wanted if isinstance(wanted, str) else number(text) == wanted


def meets(name, where):
    for attribute, condition in where.items():
        own = values_of(name, attribute)
        if (
            (condition.any is not None and not any(equal(text, wanted) for text in own for wanted in condition.any))
            or any(equal(text, wanted) for text in own for wanted in condition.none or ())
            or (condition.has is not None and not any(part in text for text in own for part in condition.has))
            or (condition.min is not None and not any(number(text) >= condition.min for text in own))
            or (condition.max is not None and not any(number(text) <= condition.max for text in own))
        ):
            return False
    return True


def obvious(log, user, listing):
    rules, k, offset = listing
    tail = {name for name, is_tail in zip(IDS, log.tail, strict=True) if is_tail}
    new = {name for name, is_new in zip(IDS, newest_items(log, log.end), strict=True) if is_new}
    caps, rng = rules.per | {"interest": rules.per_interest or math.inf}, _generator(rules.seed, user, log.end)
    chosen = CHOSEN.get(user, [])

    def score(name):
        boost = next((boost.by for boost in rules.boost if meets(name, boost.where)), 1)
        ignored = 0 if name in chosen else SHOWN.get(user, []).count(name)
        return SCORES[name] + math.log(boost) + ignored * math.log(rules.fade)

    def fits(name, others):
        return name not in others and all(
            sum(value in values_of(other, attribute) for other in others) < cap
            for attribute, cap in caps.items()
            for value in values_of(name, attribute)
        )

    allowed = [
        name
        for name in IDS
        if name not in {*DELISTED, *rules.deny, *([] if rules.repeats else chosen)}
        and (rules.allow is None or name in rules.allow)
        and (rules.categories is None or {*rules.categories} & {*CATEGORIES[name]})
        and meets(name, rules.where)
    ]
    pins = {position - 1: name for name, position in rules.pin.items() if name in allowed}
    placed = {position: (name, 1) for position, name in pins.items()}
    for position in range(offset + k):
        if position in placed:
            continue
        others = [name for name, _ in placed.values()]
        allowed = fitting = [name for name in allowed if fits(name, others)]
        if not fitting:
            break
        heads = sum(name not in tail for place, (name, _) in placed.items() if place // k == position // k)
        if heads >= k - math.ceil(Fraction(str(rules.long_tail)) * k):
            fitting = [name for name in fitting if name in tail] or fitting
        best, pool, (coin, spot) = max(fitting, key=score), [name for name in fitting if name in new], rng.random(2)
        odds = Counter({name: rules.explore / len(pool) for name in pool})
        odds[best] += 1 - rules.explore if pool else 1
        name = pool[int(spot * len(pool))] if pool and coin < rules.explore else best
        placed[position] = name, round(odds[name], 9)
    return [placed[position] for position in sorted(placed)][offset : offset + k]


def some(values, most=3):
    return st.lists(st.sampled_from(values), max_size=most)


def some_of(**parts):
    return st.fixed_dictionaries({}, optional=parts)


WHERE = some_of(
    brand=st.sampled_from(["a", "007", 7]) | some(COLUMNS["brand"], 5) | st.builds(dict, none=some(COLUMNS["brand"])),
    price=some_of(min=st.sampled_from([0, 7]), max=st.sampled_from([19.99, 20, 100])).filter(bool) | some([7, 100]),
    regions=st.builds(dict, has=some(["uk", "de", "fr"])),
    sale=st.booleans(),
    categories=st.builds(dict, none=some(["x", "y"], 1)),
)
FEW = WHERE.map(lambda where: dict(list(where.items())[:1]))  # many conditions together leave few items
PINS = st.dictionaries(st.integers(1, 25), st.sampled_from([*IDS, "gone"]), max_size=4)
RULES = some_of(
    repeats=st.booleans(),
    allow=st.sampled_from([None, None, IDS[::2], IDS[:12]]),
    deny=some(IDS, 10),
    categories=st.sampled_from([None, None, ["x"], ["y", "z"]]),
    per_interest=st.integers(1, 6),
    long_tail=st.sampled_from([0.1, 0.7, 0.9, 1]),
    where=st.just({}) | FEW,
    boost=st.lists(st.builds(dict, where=FEW, by=st.sampled_from([0.01, 0.5, 2, 50])), max_size=3),
    pin=PINS.map(lambda pins: {name: position for position, name in pins.items()}),
    per=some_of(brand=st.integers(1, 5), categories=st.integers(1, 9)),
    fade=st.sampled_from([0.1, 0.7]),
    explore=st.sampled_from([0.2, 1]),
    seed=st.integers(0, 3),
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(rules=RULES, k=st.sampled_from([1, 4, 10, 70]), offset=st.sampled_from([0, 0, 4, 10]), users=some(USERS, 2))
def test_any_rules_give_the_obvious_list(selector, rules, k, offset, users):
    listing, users = Listing(Rules.of(**rules), k, offset), [*users, "stranger"]
    assert listed(selector, users, listing) == [obvious(selector.log, user, listing) for user in users]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(where=WHERE)
def test_conditions_pick_the_obvious_items(selector, where):
    rules = Rules.of(where=where)
    assert Rules.of(**rules.given()) == rules
    assert list(selector.attributes.meeting(rules.where)) == [meets(name, rules.where) for name in IDS]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(rules=RULES, user=st.sampled_from(USERS))
def test_pages_neither_repeat_nor_skip_an_item(selector, rules, user):
    pages = [listed(selector, [user], Listing(Rules.of(**rules), 7, offset))[0] for offset in range(0, 35, 7)]
    joined = [name for page in pages for name, _ in page]
    assert len(joined) == len(set(joined))
    if "long_tail" not in rules:  # which is met on each page
        assert joined == [name for name, _ in listed(selector, [user], Listing(Rules.of(**rules), 35))[0]]


def test_an_item_comes_first_as_often_as_its_propensity_says(selector):
    visitors = [f"visitor {n}" for n in range(2000)]
    firsts = Counter(items[0] for items in listed(selector, visitors, Listing(Rules(explore=0.5, allow=IDS[-5:]), 1)))
    assert sum(propensity for _, propensity in firsts) == pytest.approx(1)
    assert all(count / 2000 == pytest.approx(propensity, abs=0.03) for (_, propensity), count in firsts.items())


def test_complements_are_what_shares_a_basket_and_not_what_shares_a_user():
    day = 86_400
    trips = [("torch", 0), ("battery", 9), ("bag", 9), ("lamp", day), ("bulb", day), ("bag", day)]
    log = log_of(engagements(dict.fromkeys(range(5), trips)))

    def found(log, *basket):
        scores = Complements(log).scores(log.items.rows(basket))
        return log.items.names(np.argsort(-scores)[: np.isfinite(scores).sum()])

    assert found(log, "torch") == ["battery", "bag"]
    assert found(log, "torch", "lamp")[0] == "bag"
    in_order = np.isin(log.events.values, log.items.rows(["torch", "bulb"])).astype(np.uint32)
    assert found(replace(log, events=replace(log.events, baskets=in_order)), "torch") == ["bulb"]
