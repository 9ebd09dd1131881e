"""What a reader wants first: the headline figures, and the classes and slices that do worst."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.errors import printable
from fastmetrics.core.figures import Figure, Selector, qualified
from fastmetrics.io.arrow import to_arrow
from fastmetrics.report.display import cell
from fastmetrics.report.slices import slice_names

_MOST_HEADLINES = 6
_MOST_OF_A_KIND = 3
_INITIALS = (
    "ap",
    "ar",
    "auc",
    "ece",
    "eer",
    "far",
    "fnir",
    "frr",
    "garbe",
    "krocc",
    "plcc",
    "rmse",
    "srocc",
    "tar",
    "f1",
)
_TITLES = {name: name.upper() for name in _INITIALS} | {
    "map": "mAP",
    "minp": "mINP",
    "map_at_r": "MAP@R",
    "iou": "IoU",
    "rank": "Rank",
}
_SECONDARY = re.compile("^(precision|recall|specificity|balanced|kappa|mcc)|_(micro|weighted)$")
_COLUMNS = {
    "share": "Its count over all that are truly of that class.",
    "effect": "Its part in the change of the figure.",
    "p": "How often noise alone would give a difference this large.",
    "wrong_score": "The best score of another person's gallery row.",
    "mate_score": "The best score of the probe's own person.",
    "fppi": "False positives per image.",
}


class Headline(NamedTuple):
    key: str
    title: str
    value: str
    interval: str
    meaning: str


class Terms:
    """A task's figures, in words."""

    def __init__(self, figures: Iterable[Figure]) -> None:
        self._figures = {figure.name: figure for figure in figures}

    def figure(self, key: str) -> Figure | None:
        return self._figures.get(Selector.of(key).name)

    def title(self, key: str) -> str:
        """Such as "TAR at FAR 0.01", for "tar@far=0.01"."""
        name, *points = key.split("@")
        figure = self._figures.get(name)
        words = figure.title if figure and figure.title else self._word(name)
        for point in points:
            kind, _, value = point.rpartition("=")
            words += f" at {self.title(kind)} {value}" if kind else f"-{value}" if name == "rank" else f"@{value}"
        return words

    def _word(self, name: str) -> str:
        return _TITLES.get(name) or " ".join(_TITLES.get(word, word) for word in name.split("_"))

    def meaning(self, key: str) -> str:
        figure = self.figure(key)
        return figure.meaning if figure else _COLUMNS.get(key, "")

    def main(self, keys: Iterable[str]) -> list[str]:
        """The main figures among `keys`. Those at a given threshold lead, and partial views come last."""
        found = [key for key in keys if (figure := self.figure(key)) and figure.resampled]
        return sorted(found, key=lambda key: (bool(_SECONDARY.search(key)), "@threshold=" not in key))

    def headlines(self, metrics: Mapping[str, float]) -> list[Headline]:
        """The rates at a threshold that the user gave, and then the first few of each kind of main figure."""
        keys = [key for key in self.main(metrics) if not math.isnan(metrics[key])]
        audited = [key for key in keys if re.match("(tar|far)@threshold=", key)]
        names = [Selector.of(key).name for key in keys]
        firsts = [key for at, key in enumerate(keys) if names[:at].count(names[at]) < _MOST_OF_A_KIND]
        telling = [key for key in firsts if not re.match("(frr|fnir)@|far@far|rank@.*@", key)]  # they echo TAR
        return [
            Headline(key, self.title(key), cell(metrics[key]), interval_of(key, metrics), self.meaning(key))
            for key in list(dict.fromkeys(audited + telling))[:_MOST_HEADLINES]
        ]

    def worst_first(self, table: pa.Table, key: str | None = None) -> pa.Table:
        """By `key`, or by the table's first main figure. Undefined rows come last."""
        key = key or next(iter(self.main(table.column_names[1:])), None)
        if key is None or (figure := self.figure(key)) is None:
            return table
        values = np.array(table[key].to_pylist(), float)
        merits = np.abs(values) if figure.better == "far from zero" else values * figure.direction(1)
        return table.take(to_arrow(np.argsort(merits, kind="stable")))

    def weak_spots(self, tables: Mapping[str, pa.Table], overall: Mapping[str, float]) -> Iterator[str]:
        """For each column of slices, the worst by the first main figure, and by the rate of false matches."""
        for name, table in tables.items():
            if not name.startswith("by_") or len(table) < 2:
                continue
            main = self.main(table.column_names[1:])
            false_matches = [key for key in main if key.startswith("far@threshold")] or [
                key for key in main if key.startswith("far@")
            ]
            for key in dict.fromkeys(false_matches[:1] + main[:1]):
                worst = self.worst_first(table, key)[:1]
                [row], [value] = worst.remove_column(0).to_pylist(), slice_names(worst.column(0))
                if row[key] is None or math.isnan(row[key]):
                    continue
                lead = "Highest false match rate, by" if key in false_matches else "Worst"
                text = f"{lead} {name[3:]}: {value}, with {self.title(key)} = {cell(row[key])}"
                if interval := interval_of(key, row):
                    is_noise = row[qualified(key, "low")] <= overall.get(key, math.nan) <= row[qualified(key, "high")]
                    text += f" ({interval}{', which holds the overall figure' if is_noise else ''})"
                yield printable(f"{text}.")


def interval_of(key: str, figures: Mapping[str, float]) -> str:
    low, high = (figures.get(qualified(key, end)) for end in ("low", "high"))
    return "" if low is None or high is None or math.isnan(low) else f"{cell(low)} to {cell(high)}"


def worst_confusions(confusion: pa.Table) -> pa.Table:
    """The cells off the diagonal, the largest first."""
    truth, prediction = (np.array(slice_names(confusion[side]), object) for side in ("truth", "prediction"))
    counts = np.array(confusion["count"].to_pylist(), float)
    codes = np.unique(truth, return_inverse=True)[1]
    shares = counts / np.maximum(np.bincount(codes, counts)[codes], 1e-300)
    wrong = np.flatnonzero((truth != prediction) & (counts > 0))
    order = wrong[np.argsort(-counts[wrong], kind="stable")]
    return confusion.append_column("share", to_arrow(shares)).take(to_arrow(order))
