"""The errors that users are meant to see. Each message names the place and the fix."""

from collections.abc import Sequence


class InputError(ValueError):
    """The data cannot be evaluated as it is."""


class OptionError(InputError):
    """An option has a value that the task cannot use."""


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def listed(names: Sequence[object], most: int = 20) -> str:
    shown = ", ".join(shorten(name) for name in names[:most]) or "none"
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def shorten(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
