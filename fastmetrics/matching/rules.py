"""A protocol, as a value."""

from typing import Literal, NamedTuple

from fastmetrics.core.arrays import Bools, Floats, Ints

NO_CAP = 2**31 - 1
MAX_RANGES = 16


class Rules(NamedTuple):
    matching: Literal["best free", "best overall", "objects choose"]
    thresholds: Floats  # ascending
    strict: bool  # an overlap must exceed the threshold
    # The envelope's mean at `recalls`, the area under it, or precision at each hit. For the rest see `whole_curves`.
    ap: Literal["grid", "area", "hits", "levels", "trapezoid"]
    recalls: Floats
    epsilon: float  # added to the denominator of precision
    ties: Literal["item", "input"]  # what orders equal scores first
    caps: Ints  # predictions kept per item and class, ascending
    item_cap: int = NO_CAP  # predictions kept per item


class Objects(NamedTuple):
    """The truth, by item (an image or a video) and then class. Within those it keeps the order of its file."""

    starts: Ints  # of each item's objects
    item: Ints
    label: Ints
    ignored: Bools  # (objects, ranges): neither a hit nor a miss in that size range
    crowd: Bools  # may be matched many times
