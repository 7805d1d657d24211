"""Errors about a file, cut down to what may be kept. Any value of a row could be a user's id."""

import re

from recsys_assets.settings.root import Settings

# Messages put what they quote after a quotation mark, a bracket or a colon. Dates and numbers may stand bare.
_OWN_WORDS = re.compile(
    r"(?:[\d,]+ of [\d,]+ rows )?(?:(?:[A-Za-z]+(?:'[ts])?|0 bytes|utf-8)(?:[,;]? |(?=[.,;:]\s|\.?$)))*"
)


def without_values(error: Exception | str, name: str) -> str:
    """The opening words of an error about the file `name`, and the settings that it points to."""
    message = str(error)
    opening = _OWN_WORDS.match(re.sub(rf"^{re.escape(name)}.*?: ", "", message))
    words = re.sub(r"( (among|near|the limit is|column|in|of|whether))+$", "", opening[0].strip()) if opening else ""
    mentioned = set(re.findall(r"input(?:\.\w+)+", message))
    settings = [setting for setting in Settings().flat() if setting in mentioned]
    see = f" (see {', '.join(settings)})" if settings else ""
    return f"{words.rstrip(',;') or 'it is unreadable'}{see}. `recsys check` on the file gives the details."
