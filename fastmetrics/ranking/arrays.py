"""From the arguments of an array function to a ranking, with none of an evaluator's bookkeeping."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastmetrics.core.arrays import Bools
from fastmetrics.core.machine import usable_cores
from fastmetrics.core.options import Key
from fastmetrics.core.rows import Rows
from fastmetrics.core.threads import ordered_map
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.ranking.labels import positive_keys, positive_label, read_labels
from fastmetrics.ranking.runs import Ranking, Stripe, rank, stripes
from fastmetrics.ranking.scores import checked_scores, checked_weights
from fastmetrics.ranking.ties import collapse_ties
from fastmetrics.report.slices import SliceBook


def threads_for(batches: list[Batch]) -> int:
    return usable_cores() if len(batches) > 1 else 1


def each_batch[T](function: Callable[[Batch], T], batches: list[Batch]) -> Iterator[T]:
    return ordered_map(function, batches, threads_for(batches))


def ranked(batches: list[Batch], positive: Key | None) -> tuple[Ranking, Iterator[Stripe]]:
    chunks = checked_chunks(batches, positive, None)
    ranking = rank(chunks, threads_for(batches))
    return ranking, stripes(ranking, 1, ["weight"] * ("weight" in chunks[0][1]))


def checked_chunks(batches: list[Batch], positive: Key | None, book: SliceBook | None) -> list[tuple[Bools, Rows]]:
    """Checked rows of one score each, with the flags of the positives. Groups are coded by `book`."""

    def check(batch: Batch) -> Any:
        found = read_labels(batch, "label")
        if len(batches) > 1 and len(batch.columns) == 2 and found.codes.dtype == bool:
            scores = columns.numbers(batch, "score")
            tied = collapse_ties(found.codes, scores) if scores.dtype in (np.float32, np.float64, np.int64) else None
            if tied and not np.isnan(tied[1]["score"]).any():
                return batch, found, {"score": scores}, None, tied
        rows = {"score": checked_scores(batch, "score")}
        if "weight" in batch:
            rows["weight"] = checked_weights(batch)
        groups = read_labels(batch, "group") if "group" in batch else None
        return batch, found, rows, groups, None

    name = positive_label(positive)
    chunks = []
    seen: set[str] = set()
    checked = list(each_batch(check, batches))
    # The last batch may be too short to be worth collapsing.
    collapse = len(checked) > 1 and all(tied for *_, tied in checked[:-1])
    for batch, found, rows, groups, tied in checked:
        if book is not None:
            rows["group"] = groups.translate(book.add(groups.keys))
        sides = positive_keys(batch, "label", found, name, seen)
        if collapse:
            codes, rows = tied or (found.codes, rows | {"weight": np.ones(len(batch))})
            found = found._replace(codes=codes)
        chunks.append((found.translate(sides), rows))
    return chunks
