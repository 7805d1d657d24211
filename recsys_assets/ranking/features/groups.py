"""Rows to score, in groups that share a user and a history, so that the history is read once for all of them."""

from dataclasses import dataclass

import numpy as np

from recsys_assets.dataset.log import NO_TIME, Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences, ranges
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.pieces import even_parts

GROUP_SIZE = 16
_BATCHES_SORTED_TOGETHER = 32


@dataclass(frozen=True)
class Groups:
    users: np.ndarray  # [groups]
    refreshes: np.ndarray  # [groups]: counters hold only what came before
    histories: Sequences
    owners: np.ndarray  # [groups]: rows in `histories`
    lengths: np.ndarray  # [groups]: how much of that row is the group's history
    items: np.ndarray  # [groups, candidates]; an UNKNOWN item is scored as one with no id, text or counts
    times: np.ndarray  # [groups, candidates]
    tokens: np.ndarray  # [groups, candidates, n]: request features

    @classmethod
    def of_requests(cls, log: Log, requests: Requests, items: np.ndarray) -> "Groups":
        times = np.broadcast_to(requests.now[:, None], items.shape)
        tokens = np.broadcast_to(requests.context[:, None], (*items.shape, requests.context.shape[1]))
        return cls(
            requests.users, log.last_refresh(requests.now), requests.histories, np.arange(len(requests)),
            requests.histories.lengths, items, times, tokens,
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: np.ndarray | slice, width: int | None = None) -> "Groups":
        """Some groups, with their first `width` candidates."""
        return Groups(
            self.users[rows], self.refreshes[rows], self.histories, self.owners[rows], self.lengths[rows],
            self.items[rows, :width], self.times[rows, :width], self.tokens[rows, :width],
        )  # fmt: skip

    def recent(self, length: int, round_to: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The histories' items and times, each [groups, history]: newest first, and `UNKNOWN` past the end."""
        return self.histories.recent(self.owners, self.lengths, length, round_to)


class Rows:
    """Rows in order of user and time. Each sees the log as it was at the last refresh before it."""

    def __init__(self, log: Log, users: np.ndarray, items: np.ndarray, times: np.ndarray, tokens: np.ndarray) -> None:
        self.log, self.items, self.times, self.tokens = log, items, times, tokens
        refreshes = log.last_refresh(times)
        changed = np.ones(len(users), bool)
        changed[1:] = (users[1:] != users[:-1]) | (refreshes[1:] != refreshes[:-1])
        firsts = np.flatnonzero(changed)
        pieces = -(-np.diff(firsts, append=len(users)) // GROUP_SIZE)
        self.starts = np.repeat(firsts, pieces) + GROUP_SIZE * ranges(np.zeros_like(pieces), pieces)
        self.sizes = np.diff(self.starts, append=len(users))
        self.last_times = times[self.starts + self.sizes - 1]
        self.users, self.refreshes = users[self.starts], refreshes[self.starts]
        self.lengths = log.histories.count_before(self.users, self.refreshes)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, groups: np.ndarray) -> tuple[Groups, np.ndarray]:
        """Some groups, and the [groups, candidates] row that each candidate stands for, or `UNKNOWN`."""
        within = np.arange(self.sizes[groups].max())
        places = np.where(within < self.sizes[groups, None], self.starts[groups, None] + within, UNKNOWN)
        users, refreshes, lengths = self.users[groups], self.refreshes[groups], self.lengths[groups]
        times = np.maximum(take_known(self.times, places, NO_TIME), refreshes[:, None])
        return Groups(
            users, refreshes, self.log.histories, users, lengths,
            take_known(self.items, places, UNKNOWN), times, take_known(self.tokens, places),
        ), places  # fmt: skip


def like_lengths(lengths: np.ndarray, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Shuffled batches of positions, each of similar history lengths, which need little padding."""
    order = rng.permutation(len(lengths))
    order = order[np.lexsort((lengths[order], np.arange(len(order)) // (size * _BATCHES_SORTED_TOGETHER)))]
    batches = even_parts(order, size)
    return [batches[number] for number in rng.permutation(len(batches))]
