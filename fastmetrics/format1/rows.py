"""Classification, verification and quality."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.classification.reader import Layout
from fastmetrics.classification.shards import ClassificationState
from fastmetrics.classification.sums import OVERALL, ConfusionCells, Sums
from fastmetrics.core.options import Options
from fastmetrics.face.lookup import EmbeddingTable
from fastmetrics.face.verification.reader import PairState
from fastmetrics.format1.records import Converter, ShardRecords
from fastmetrics.io.codebook import Codebook
from fastmetrics.quality.evaluator import QualityState
from fastmetrics.ranking.runs import Ranking
from fastmetrics.ranking.store import ScoreStore
from fastmetrics.report.slices import SliceBook, slice_role


def _book(keys: pa.Array) -> SliceBook:
    """`keys` start with the null. No value is marked as used yet."""
    return SliceBook(Codebook(keys))


def _scores(records: ShardRecords, books: dict[str, SliceBook]) -> ScoreStore:
    """The sorted runs. The values that their rows have are marked in `books`."""
    rankings: list[Ranking] = []
    for header in records.headers():
        run = records.values(header["columns"])
        for role in books.keys() & run.keys():
            books[role].mark_used(run[role])
        if header["ranking"] == len(rankings):
            rankings.append(Ranking([], []))
        rankings[header["ranking"]][header["side"]].append({name: records.kept(run[name]) for name in run})
    return ScoreStore(sorted=[rankings] if rankings else [])


def _classification_state(records: ShardRecords, options: Options) -> ClassificationState:
    about = records.value()
    names = records.values(about["names"])
    classes = Codebook(names.pop("class"))
    books = {role: _book(keys) for role, keys in names.items()}
    sums = {}
    for view, totals in about["totals"].items():
        sums[view] = Sums(ConfusionCells(**records.values(ConfusionCells._fields)), records.values(totals))
        if view != OVERALL:
            books[view].mark_used(np.flatnonzero(sums[view].totals["rows"]))
    kept = int(sums[OVERALL].totals["rows"][0]) if sums else 0
    return ClassificationState(
        rows=kept + about["dropped"],
        dropped=about["dropped"],
        books=books,
        classes=classes,
        layout=about["layout"] and Layout(*about["layout"]),
        binary_labels=set(about["binary_labels"]),
        multilabel_forms={"label": "indicator"} if about["indicators"] else {},
        score_parts=about.get("score_parts", []),
        sums={view: [part] for view, part in sums.items()},
        scores=_scores(records, books),
    )


def _pair_state(records: ShardRecords, options: Options) -> PairState:
    about = records.value()
    books = {role: _book(records.value()) for role in about["books"]}
    genuine, impostors = about["kinds"]
    genuine_dropped, impostors_dropped, _ = about["failed"]
    return PairState(
        rows=genuine + impostors + sum(about["failed"]),
        dropped=sum(about["failed"]),
        events=Counter(about.get("readings", {})),
        books=books,
        scores=_scores(records, books),
        genuine=genuine,
        impostors=impostors,
        genuine_dropped=genuine_dropped,
        impostors_dropped=impostors_dropped,
        labels=set(about["labels"]),
        has_folds="fold" in books,
    )


def _embedding_table(stored: dict[str, Any], options: Options) -> EmbeddingTable:
    return EmbeddingTable(stored["id"], stored["identity"], stored["values"])


def _quality_state(records: ShardRecords, options: Options) -> QualityState:
    dropped = records.value()
    books = {slice_role(column): _book(records.value()) for column in options.by}
    blocks = records.tables()
    for block in blocks:
        for role, book in books.items():
            book.mark_used(block[role])
    kept = sum(len(block["mos"]) for block in blocks)
    return QualityState(rows=kept + dropped, dropped=dropped, books=books, blocks=blocks)


CLASSIFICATION = Converter(_classification_state)
VERIFICATION = Converter(_pair_state, _embedding_table)
QUALITY = Converter(_quality_state)
