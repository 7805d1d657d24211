"""Readable names for interests, such as "Horror / Sci-Fi, like Alien"."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

_ITEMS_READ = 40  # of each interest, from its most central down
_LEAST_SHARE = 0.3  # of an interest's items that a term must describe
_WIDTH = 40
_WORD = re.compile(r"[^\W\d_]{3,}")


def name_interests(
    labels: np.ndarray,
    centrality: np.ndarray,
    item_ids: pa.Array,
    titles: pa.Array,
    categories: pa.Array,
    kept: list[str | None],
) -> list[str]:
    """Distinct names, one for each entry of `kept`; an interest that has a name there keeps it."""
    ranked = np.lexsort((-centrality, labels))
    members = [rows[:_ITEMS_READ] for rows in np.split(ranked, np.cumsum(np.bincount(labels))[:-1])]
    member_titles = [[title.strip() for title in titles.take(rows).to_pylist() if title] for rows in members]
    by_category = _topics([[tags or [] for tags in categories.take(rows).to_pylist()] for rows in members])
    by_word = _topics(_telling_words(member_titles))

    names, taken = [], set(kept)
    for label, name in enumerate(kept):
        if name is None:
            topic = by_category[label] or by_word[label]
            example = next(filter(None, member_titles[label]), None) or item_ids[members[label][0]].as_py()
            name = plain = f"{topic}, like {_short(example)}" if topic else f"Like {_short(example)}"
            copy = 1
            while name in taken:
                copy += 1
                name = f"{plain} ({copy})"
            taken.add(name)
        names.append(name)
    return names


def _telling_words(groups: list[list[str]]) -> list[list[list[str]]]:
    """Each title's words, less those found in most groups: a stop list that fits any language."""
    words = [[_WORD.findall(title.title()) for title in titles] for titles in groups]
    spread = Counter(word for group in words for word in set().union(*group))
    return [[[word for word in title if 2 * spread[word] <= len(groups)] for title in group] for group in words]


def _topics(groups: Iterable[list[list[str]]]) -> list[str]:
    """For each group of items, given as their terms, the two that most set it apart from the others."""
    tallies = [(Counter(term for terms in group for term in set(terms) if term), len(group)) for group in groups]
    everywhere: Counter[str] = Counter()
    for tally, _ in tallies:
        everywhere.update(tally)
    total = sum(size for _, size in tallies)
    topics = []
    for tally, size in tallies:
        scores = {
            term: count * math.log(count / size * total / everywhere[term])
            for term, count in tally.items()
            if count >= max(2, _LEAST_SHARE * size) and count / size > 1.2 * everywhere[term] / total
        }
        chosen: list[str] = []
        for term in sorted(scores, key=lambda term: (-scores[term], term)):
            if not any(term.lower() in other.lower() or other.lower() in term.lower() for other in chosen):
                chosen.append(term)
        topics.append(" / ".join(map(_short, chosen[:2])))
    return topics


def _short(text: str) -> str:
    lines = textwrap.wrap(" ".join(text.split()), _WIDTH) or [text]
    return lines[0] if len(lines) == 1 else f"{lines[0].rstrip(',;:- ')}…"
