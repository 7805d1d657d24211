"""The A/B test: the champion's and the challenger's rates of clicks, conversions and highly engaged users."""

from dataclasses import dataclass

import duckdb
import numpy as np

from recsys_assets import metrics
from recsys_assets.evaluation.scores import FEWEST_USERS
from recsys_assets.reports.text import table
from recsys_assets.settings.serving import ServingSettings

CHAMPION, CHALLENGER = ARMS = "champion", "challenger"

_REQUEST = rf"^ab-(\d+)-(\d+)-({CHAMPION}|{CHALLENGER})-(?:t(\d+)-)?"
_RATES = {
    "click rate": ("clicked", "shown"),
    "conversion rate": ("converted", "clicked"),
    "highly engaged users": ("highly_engaged", "users"),
}


def request_prefix(champion: int | None, challenger: int | None, arm: str, started: int | str | None = None) -> str:
    """The arm travels in the request id, which `events` keeps. As a feature, it would reach the ranker.

    `started` tells two tests of the same versions apart.
    """
    return f"ab-{champion}-{challenger}-{arm}-" + (f"t{started}-" if started else "")


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float
    """Half the width of its 95% interval."""


@dataclass(frozen=True)
class Rate:
    champion: Estimate
    challenger: Estimate

    @property
    def difference(self) -> Estimate:
        ours, theirs = self.champion, self.challenger
        return Estimate(theirs.value - ours.value, float(np.hypot(ours.margin, theirs.margin)))

    @property
    def verdict(self) -> str:
        difference = self.difference
        if abs(difference.value) <= difference.margin:
            return "no clear difference"
        return f"the {CHALLENGER if difference.value > 0 else CHAMPION} is ahead"


@dataclass(frozen=True)
class Comparison:
    versions: dict[str, int]
    """By arm. Empty if the log holds no test."""
    users: dict[str, int]
    rates: dict[str, Rate]
    """Without those that too few users bear on."""


def compare_arms(db: duckdb.DuckDBPyConnection, settings: ServingSettings) -> Comparison:
    """For the latest test in `events`. An engagement counts for the item's last showing, within a day."""
    latest = db.execute(
        """select regexp_extract(request_id, $form, ['champion', 'challenger', 'arm', 'started']) from events
        where event = 'impression' and regexp_matches(request_id, $form) order by timestamp desc, request_id limit 1""",
        {"form": _REQUEST},
    ).fetchall()
    if not latest:
        return Comparison({}, {}, {})
    [(test,)] = latest
    versions = {arm: int(test[arm]) for arm in ARMS}
    prefixes = {arm: request_prefix(versions[CHAMPION], versions[CHALLENGER], arm, test["started"]) for arm in ARMS}
    counts = {arm: _counts(db, prefixes, arm, settings) for arm in ARMS}
    rates = {
        name: Rate(*(_ratio(counts[arm][part], counts[arm][whole]) for arm in ARMS))
        for name, (part, whole) in _RATES.items()
        if all(np.count_nonzero(counts[arm][whole]) >= FEWEST_USERS for arm in ARMS)
    }
    return Comparison(versions, {arm: len(counts[arm]["users"]) for arm in ARMS}, rates)


def _counts(
    db: duckdb.DuckDBPyConnection, prefixes: dict[str, str], arm: str, settings: ServingSettings
) -> dict[str, np.ndarray]:
    """A row for each user of one arm."""
    return db.execute(
        """
        with tested as (
            from events where event = 'impression'
                and (starts_with(request_id, $champion) or starts_with(request_id, $challenger))),
        shown as (
            select distinct user_id, item_id, request_id, timestamp from tested where starts_with(request_id, $arm)),
        acts as (from events where engaged and timestamp < (select max(timestamp) + interval 1 day from tested)),
        served as (select user_id, count(*) as shown, min(timestamp) as since from shown group by user_id),
        credited as (
            select shown.user_id, count(distinct (shown.request_id, shown.item_id)) as clicked,
                count(distinct (shown.request_id, shown.item_id))
                    filter (list_contains($conversions, event)) as converted
            from acts asof join shown
                on acts.user_id = shown.user_id and acts.item_id = shown.item_id and acts.timestamp >= shown.timestamp
            where acts.timestamp < shown.timestamp + interval 1 day group by all),
        active as (
            select user_id, count(distinct timestamp::date) as active_days from acts join served using (user_id)
            where timestamp >= since group by user_id)
        select 1 as users, shown, coalesce(clicked, 0) as clicked, coalesce(converted, 0) as converted,
            coalesce(active_days, 0) >= $days as highly_engaged
        from served left join credited using (user_id) left join active using (user_id)""",
        {
            **prefixes,
            "arm": prefixes[arm],
            "conversions": [name.lower() for name in settings.conversions],
            "days": settings.engaged_days,
        },
    ).fetchnumpy()


def _ratio(part: np.ndarray, whole: np.ndarray) -> Estimate:
    """Users were drawn, not impressions, so the interval is by the delta method over users."""
    value = float(part.sum() / whole.sum())
    return Estimate(value, metrics.margin((part - value * whole) / whole.mean()))


def arms_text(comparison: Comparison) -> str:
    if not comparison.versions:
        return "The log holds no lists from an A/B test."
    return f"{arm_sizes(comparison)}\n\n{table(['', *ARMS, 'difference', ''], arm_rows(comparison))}"


def arm_sizes(comparison: Comparison) -> str:
    sizes = [f"{arm} (version {comparison.versions[arm]}): {comparison.users[arm]:,} users" for arm in ARMS]
    return f"{'; '.join(sizes)}. Intervals are 95%."


def arm_rows(comparison: Comparison) -> list[list[str]]:
    """Each rate's name, its value in both arms, their difference and the verdict."""
    rows = [
        [
            name,
            *(f"{each.value:.2%} ± {each.margin:.2%}" for each in (rate.champion, rate.challenger, rate.difference)),
            rate.verdict,
        ]
        for name, rate in comparison.rates.items()
    ]
    return rows + [[name, "", "", "", "too few users to tell"] for name in _RATES if name not in comparison.rates]
