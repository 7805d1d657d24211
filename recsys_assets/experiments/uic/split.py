"""The split that we infer for the UIC paper: each user's engagements 80/10/10 by time."""

from dataclasses import dataclass, replace

import numpy as np

from recsys_assets.dataset.events import Events
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.splits import Dataset, EvaluationSet
from recsys_assets.errors import RecsysError

K = 50


@dataclass(frozen=True)
class Split:
    dataset: Dataset
    """All that training may read. Its log holds each user's first 80%, and its validation asks for the next tenth."""
    test: EvaluationSet
    """Asks for the last tenth, from the same first 80%."""
    earlier: Sequences
    """Each user's first 90%, which a test list leaves out."""

    @property
    def training(self) -> Log:
        return self.dataset.log


def paper_split(log: Log, most_validated: int) -> Split:
    events = Events.plain(log.feedback.where(log.feedback.firsts))  # the paper's one bit for a user and an item
    totals = events.lengths[events.owners]
    places = totals - 1 - events.places_from_end
    given, tested = places < totals * 8 // 10, places >= totals * 9 // 10
    known = events.where(given)
    end = int(known.times.max(initial=0)) + 1
    no_impressions = log.impressions.where(np.zeros(len(log.impressions), bool))
    training = replace(log.events_before(end), events=known, impressions=no_impressions)

    def held_out(wanted: Events) -> EvaluationSet:
        users = np.flatnonzero((known.lengths > 0) & (wanted.lengths > 0))
        return EvaluationSet.of(training.requests(users), wanted.take(users))

    validation = held_out(events.where(~given & ~tested))
    if not len(validation):
        raise RecsysError(
            "No user has enough items to split 80/10/10, which takes six or more. Use a log with longer histories."
        )
    validation = validation.take(np.random.default_rng(0).permutation(len(validation))[:most_validated])
    dataset = Dataset(training, end, validation, validation)
    return Split(dataset, held_out(events.where(tested)), events.where(~tested))
