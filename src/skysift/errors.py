"""The one exception that users are meant to read."""


class SkysiftError(Exception):
    """Bad input or settings. The message is one line that names the cause and, where it can, the fix."""
