"""From the arguments of an array function to a ranking, with none of an evaluator's bookkeeping."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Bools
from fastmetrics.core.machine import usable_cores
from fastmetrics.core.rows import Rows
from fastmetrics.core.threads import ordered_map
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import Categories
from fastmetrics.ranking.labels import Label, positive_keys, positive_label, read_labels
from fastmetrics.ranking.runs import Ranking, Stripe, rank, stripes
from fastmetrics.ranking.scores import checked_scores, checked_weights
from fastmetrics.ranking.ties import collapse_ties
from fastmetrics.report.slices import SliceBook


def threads_for(batches: list[Batch]) -> int:
    return usable_cores() if len(batches) > 1 else 1


def each_batch[T](function: Callable[[Batch], T], batches: list[Batch]) -> Iterator[T]:
    return ordered_map(function, batches, threads_for(batches))


def ranked(batches: list[Batch], positive: Label | None) -> tuple[Ranking, Iterator[Stripe]]:
    chunks = checked_chunks(batches, positive, None)
    ranking = rank(chunks, threads_for(batches))
    _, first_rows = chunks[0]
    payload = ["weight"] if "weight" in first_rows else []
    return ranking, stripes(ranking, 1, payload)


class _Checked(NamedTuple):
    batch: Batch
    labels: Categories
    rows: Rows  # "score", and "weight" if there is one
    groups: Categories | None
    collapsed: tuple[Bools, Rows] | None  # label codes and weighted rows, where ties leave far fewer of them


def checked_chunks(batches: list[Batch], positive: Label | None, book: SliceBook | None) -> list[tuple[Bools, Rows]]:
    """Checked rows of one score each, with the flags of the positives. Groups are coded by `book`."""
    positive_name = positive_label(positive)
    if len(batches) == 1:
        checked = [_check(batches[0], try_collapsing=False)]
        collapse = False
    else:
        checked = list(each_batch(lambda batch: _check(batch, try_collapsing=True), batches))
        collapse = all(part.collapsed for part in checked[:-1])  # the last batch may be too short to be worth it

    chunks = []
    seen_labels: set[str] = set()
    for batch, labels, rows, groups, collapsed in checked:
        if book is not None and groups is not None:
            rows["group"] = groups.translate(book.add(groups.keys))
        is_positive_key = positive_keys(batch, "label", labels, positive_name, seen_labels)
        if collapse and collapsed:
            codes, rows = collapsed
            labels = labels._replace(codes=codes)
        elif collapse:
            rows["weight"] = np.ones(len(batch))
        chunks.append((labels.translate(is_positive_key), rows))
    return chunks


def _check(batch: Batch, *, try_collapsing: bool) -> _Checked:
    labels = read_labels(batch, "label")
    if try_collapsing and len(batch.columns) == 2 and labels.codes.dtype == bool:  # two labels, no weight or group
        scores = columns.numbers(batch, "score")
        if collapsed := _collapsed(labels.codes, scores):
            return _Checked(batch, labels, {"score": scores}, None, collapsed)
    rows = {"score": checked_scores(batch, "score")}
    if "weight" in batch:
        rows["weight"] = checked_weights(batch)
    groups = read_labels(batch, "group") if "group" in batch else None
    return _Checked(batch, labels, rows, groups, None)


def _collapsed(codes: Bools, scores: Array) -> tuple[Bools, Rows] | None:
    """`collapse_ties` of unchecked scores, if they prove sound. Only the few distinct ones need a look for NaN."""
    if scores.dtype not in (np.float32, np.float64, np.int64):
        return None
    collapsed = collapse_ties(codes, scores)
    if collapsed is None:
        return None
    _, rows = collapsed
    return None if np.isnan(rows["score"]).any() else collapsed
