"""Which model a user gets, and the record of what they were served."""

import hashlib
import json
import logging
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from recsys_assets.recommender.answers import Recommended
from recsys_assets.recommender.api import Recommender
from recsys_assets.reports.arms import CHALLENGER, CHAMPION, request_prefix
from recsys_assets.settings.input import EventInput

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assignment:
    arm: str
    recommender: Recommender
    request_id: str


def assign(
    arms: Mapping[str, Recommender], user_id: str | None, fraction: float, started: int | None = None
) -> Assignment:
    """The same on every server. Each challenger draws its users anew, so that no test inherits the last one's."""
    champion, challenger = arms[CHAMPION], arms.get(CHALLENGER)
    if user_id is None or not fraction or challenger is None or challenger.version == champion.version:
        return Assignment(CHAMPION, champion, uuid.uuid4().hex)
    digest = hashlib.blake2b(f"{challenger.version}/{user_id}".encode(), digest_size=8).digest()
    arm = CHALLENGER if int.from_bytes(digest) < fraction * 2**64 else CHAMPION
    prefix = request_prefix(champion.version, challenger.version, arm, started)
    return Assignment(arm, arms[arm], prefix + uuid.uuid4().hex)


class ListLog:
    """Impressions as JSON Lines, which `recsys run --events` reads: a file for each day and server."""

    def __init__(self, folder: Path, layout: EventInput) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        # Events are all read by one layout, so the columns take the names that it gives the user's own.
        self.names = {role: name for role, name in layout if name and isinstance(name, str)}
        self.folder, self.server, self.failing = folder, uuid.uuid4().hex[:8], False

    def write(self, user_id: str, request_id: str, items: list[Recommended], offset: int = 0) -> None:
        if not items:
            return
        now = datetime.now(UTC)
        shared = {"timestamp": now.isoformat(timespec="seconds"), "event": "impression", "request_id": request_id}
        rows = (
            {"user_id": user_id, "item_id": item.item_id, "score": item.score, **shared}
            | {"position": position, "propensity": item.propensity}
            for position, item in enumerate(items, offset + 1)
        )
        lines = "".join(json.dumps({self.names.get(key, key): row[key] for key in row}) + "\n" for row in rows)
        try:
            with (self.folder / f"{now:%Y-%m-%d}-{self.server}.jsonl").open("a") as file:
                file.write(lines)
            self.failing = False
        except OSError as error:  # a full disk must not take the lists off the page
            if not self.failing:
                _log.warning("Can't log the served lists: %s", error)
            self.failing = True
