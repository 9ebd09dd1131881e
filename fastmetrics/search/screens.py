"""Screens rule pairs out in low precision. None ever rules out a pair that reaches its probe's cut."""

import os

from fastmetrics.core.errors import OptionError
from fastmetrics.core.kernel import cpu_features
from fastmetrics.search.tiles import TILES

PORTABLE = "float32"


def available_screens() -> list[str]:
    """The screens that this CPU can run, fastest first."""
    return [name for name, tile in TILES.items() if cpu_features().issuperset(tile.features)] + [PORTABLE]


def chosen_screen() -> str:
    available = available_screens()
    name = os.environ.get("FASTMETRICS_SCREEN") or available[0]
    if name not in available:
        raise OptionError(f"FASTMETRICS_SCREEN is {name!r}, but this CPU offers {', '.join(available)}.")
    return name
