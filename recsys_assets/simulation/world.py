"""The apps and people of the simulated store: the truth behind its log. Times are seconds from its start."""

from dataclasses import dataclass

import numpy as np

from recsys_assets.simulation.texts import STYLES, TOPICS

DAY = 86_400
DEVICES = ("phone", "tablet", "desktop")
AGE_GROUPS = ("18-24", "25-34", "35-54", "55+")

_NEW_APPS = 0.2
_LATE_USERS = 0.25
_TOPIC_WEIGHTS = np.array([1.0, 0.6, 0.6])  # an app's main topic, then its others
_TASTE_WEIGHTS = np.array([1.0, 0.8, 0.6])


@dataclass(frozen=True)
class Apps:
    """In order of publication."""

    listed: np.ndarray  # [apps, 3]: topics, the main one first; -1 in an empty slot
    topics: np.ndarray  # [apps, topics]: how much of each it has
    style: np.ndarray
    fame: np.ndarray  # how readily the store shows it
    quality: np.ndarray
    published: np.ndarray


@dataclass(frozen=True)
class People:
    favourites: np.ndarray  # [users, 3]: topics, the dearest first; -1 in an empty slot
    tastes: np.ndarray  # [users, topics]
    style: np.ndarray
    device: np.ndarray
    age_group: np.ndarray
    activity: np.ndarray
    joined: np.ndarray


def draw_apps(count: int, days: int, rng: np.random.Generator) -> Apps:
    main = rng.integers(len(TOPICS), size=count)
    # Topics are listed with like ones side by side, and an app's other topics tend to be near its main one.
    leaning = -0.4 * np.abs(np.arange(len(TOPICS)) - main[:, None]).clip(max=6)
    leaning[np.arange(count), main] = np.inf
    listed = _draw_topics(leaning, rng.choice([1, 2, 3], count, p=[0.25, 0.55, 0.2]), rng)
    new = int(count * _NEW_APPS)
    published = np.concatenate([rng.integers(-730 * DAY, 0, count - new), rng.integers(0, days * DAY, new)])
    rank = rng.permutation(count)
    return Apps(
        listed,
        _weigh(listed, _TOPIC_WEIGHTS),
        style=rng.integers(len(STYLES), size=count),
        fame=1 / (rank + 5),
        quality=0.5 - rank / count + rng.normal(0, 0.4, count),
        published=np.sort(published),
    )


def draw_people(count: int, days: int, rng: np.random.Generator) -> People:
    device, age_group = rng.choice(len(DEVICES), count, p=[0.6, 0.15, 0.25]), rng.integers(len(AGE_GROUPS), size=count)
    # Each age group leans to a stretch of the topics, so that user features tell a little about a newcomer.
    stretch = np.arange(len(TOPICS)) * len(AGE_GROUPS) // len(TOPICS)
    favourites = _draw_topics(
        1.2 * (stretch == age_group[:, None]), rng.choice([1, 2, 3], count, p=[0.3, 0.5, 0.2]), rng
    )
    return People(
        favourites,
        _weigh(favourites, _TASTE_WEIGHTS),
        style=rng.integers(len(STYLES), size=count),
        device=device,
        age_group=age_group,
        activity=rng.lognormal(0, 0.8, count),
        joined=np.where(rng.random(count) < _LATE_USERS, rng.integers(0, days, count) * DAY, 0),
    )


def click_probability(apps: Apps, people: People, user: np.ndarray, app: np.ndarray) -> np.ndarray:
    """For an app that the user doesn't have yet."""
    listed = apps.listed[app]
    liking = (people.tastes[user[:, None], listed] * _TOPIC_WEIGHTS * (listed >= 0)).sum(1).clip(max=1.2)
    logit = -5.2 + 4.5 * liking + 0.7 * (people.style[user] == apps.style[app]) + 0.6 * apps.quality[app]
    return 1 / (1 + np.exp(-logit))


def _draw_topics(leaning: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`counts` distinct topics a row, by log-odds `leaning` (the Gumbel top-k trick)."""
    drawn = np.argsort(-(leaning + rng.gumbel(size=leaning.shape)), axis=1)[:, :3]
    return np.where(np.arange(3) < counts[:, None], drawn, -1)


def _weigh(listed: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("nst,s->nt", listed[:, :, None] == np.arange(len(TOPICS)), weights).astype(np.float32)
