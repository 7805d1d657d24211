"""The one exception that means "the user can fix this"."""


class RecsysError(Exception):
    """Its message names the cause and the way out, and is shown without a traceback."""
