"""Telling a webhook when the home's problems change.

Its address is a secret, so it comes from the environment: settings are logged to MLflow.
"""

import json
import os
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from urllib.error import HTTPError

from recsys_assets import progress, storage
from recsys_assets.health.damage import find_damage
from recsys_assets.health.problems import operation_settings, problems
from recsys_assets.health.runs import last_runs
from recsys_assets.home import Home

VARIABLE = "RECSYS_WEBHOOK_URL"
_TIMEOUT_SECONDS = 10


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST loses its body, and would still count as delivered."""

    def redirect_request(self, *_: object) -> None:
        return None


def notify(home: Home) -> None:
    """Post once for each change, also when all is well again. A post that fails is repeated by the next call."""
    if not (url := os.environ.get(VARIABLE)) or not home.exists:
        return
    found = problems(home, last_runs(home), operation_settings(home), find_damage(home, quick=True))
    listed = [{"kind": problem.kind, "summary": problem.summary} for problem in found]
    if listed == _last_sent(home):
        return
    news = " ".join(problem.summary for problem in found) + " See `recsys status`." if found else "All is well again."
    message = {"text": f"recsys in {home.root}: {news}", "home": str(home.root), "ok": not found, "problems": listed}
    if fault := _post(url, message):
        progress.say(f"Warning: can't post to the webhook in {VARIABLE}: {fault}.")
        return
    with suppress(OSError):  # on a full disk it is then sent again
        storage.write_text(home.alerts_file, json.dumps(listed))


def _last_sent(home: Home) -> object:
    try:
        return json.loads(home.alerts_file.read_bytes())
    except (OSError, ValueError):
        return []


def _post(url: str, message: object) -> str | None:
    """What went wrong, if anything, without the address."""
    if not url.lower().startswith(("http://", "https://")):
        return "it must start with https:// or http://"
    try:
        request = urllib.request.Request(url, json.dumps(message).encode(), {"Content-Type": "application/json"})
        urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()
    except HTTPError as error:
        return f"it answered {error.code}"
    except OSError as error:
        return str(getattr(error, "reason", error))
    except (HTTPException, ValueError):
        return "the address or its answer is malformed"
    return None
