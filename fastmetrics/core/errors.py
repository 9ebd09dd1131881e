"""The errors that users are meant to see. Each message names the place and the fix."""


class InputError(ValueError):
    """The data cannot be evaluated as it is."""


class OptionError(InputError):
    """An option has a value that the task cannot use."""


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
