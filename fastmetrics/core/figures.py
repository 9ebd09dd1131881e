"""A task declares each figure of its reports once, in its `figures.py`. Gates and comparisons go by that."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

_LONGEST_NAME = 200

type Better = Literal["high", "low", "far from zero", "neither"]
"""A correlation is better "far from zero": its sign is the metric's own affair."""


class Figure(NamedTuple):
    name: str
    better: Better
    meaning: str
    at: Sequence[str] = ("",)  # what may follow its "@", such as "far=0.01"; "" for the bare name
    resampled: bool = False  # whether `bootstrap` gives it replicates and an interval
    enveloped: bool = False  # whether it is of precision's upper envelope, which leans high in a sample
    title: str = ""  # for people, where the field's word is not its name

    @property
    def keys(self) -> list[str]:
        """What it may be called in a report."""
        return [f"{self.name}@{point}" if point else self.name for point in self.at]

    @property
    def pattern(self) -> str:
        """Its keys in brief."""
        return ", ".join(self.keys[:2]) + (" …" if len(self.keys) > 2 else "")

    def direction(self, baseline: float) -> int:
        """1 if a rise from `baseline` is a gain, −1 if it is a loss, and 0 if it is neither."""
        if self.better == "far from zero":
            return -1 if baseline < 0 else 1
        return {"high": 1, "low": -1, "neither": 0}[self.better]


class Selector(NamedTuple):
    """A figure of a report, such as `rank@1`; or of one class or slice, such as `rank@1[site=eu]`."""

    key: str
    column: str | None = None
    value: str | None = None

    @classmethod
    def of(cls, text: str) -> "Selector":
        key, _, rest = text.partition("[")
        column, equals, value = rest.removesuffix("]").partition("=")
        return cls(key, column, value) if key and column and equals and text.endswith("]") else cls(text)

    @property
    def name(self) -> str:
        return self.key.partition("@")[0]


def qualified(selector: str, qualifier: str) -> str:
    """Such as "tar_low@far=0.01", for "tar@far=0.01" and "low"."""
    name = Selector.of(selector).name
    return f"{name}_{qualifier}{selector.removeprefix(name)}"


def with_ends(figures: Sequence[Figure]) -> list[Figure]:
    """`figures`, and the ends of the intervals of those that are resampled. These replace any from a formula."""
    ends = [
        Figure(f"{figure.name}_{end}", figure.better, f"The {word} end of the interval of `{figure.name}`.", figure.at)
        for figure in figures
        if figure.resampled
        for end, word in (("low", "lower"), ("high", "upper"))
    ]
    return list({figure.name: figure for figure in [*figures, *ends]}.values())


def find_figure(figures: Iterable[Figure], selector: str) -> Figure | None:
    name = Selector.of(selector).name
    return next((figure for figure in figures if figure.name == name), None)


def spell(number: float) -> str:
    """A number as it stands in a figure's key."""
    return str(number) if isinstance(number, int) else repr(float(f"{number:.12g}"))


def points(name: str, numbers: Iterable[float]) -> list[str]:
    """`Figure.at` for operating points, such as "far=0.01"."""
    return [f"{name}={spell(number)}" for number in numbers]


DROPPED = Figure("dropped", "low", "Unusable rows that were left out, under missing='drop'.")


def flat_names(figures: Mapping[str, Any]) -> dict[str, float]:
    """By names that MLflow and DVC accept: "map@0.5[class=cat]" becomes "map_at_0.5.class.cat".

    What is undefined is left out. Names that would be equal or too long end in a digest of their selector.
    """
    names = {selector: _flat_name(selector) for selector in figures}
    uses = Counter(names.values())
    flat = {}
    for selector, value in figures.items():
        name = names[selector]
        if uses[name] > 1 or len(name) > _LONGEST_NAME:
            name = f"{name[:_LONGEST_NAME]}-{zlib.crc32(selector.encode(errors='replace')):08x}"
        if isinstance(value, int | float) and math.isfinite(value):
            flat[name] = value
    return flat


def _flat_name(selector: str) -> str:
    key, *place = Selector.of(selector)
    return re.sub(r"[^\w.-]", "_", ".".join([key.replace("@", "_at_"), *filter(None, place)]))
