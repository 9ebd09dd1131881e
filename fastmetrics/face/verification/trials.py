"""A list of trials and a list of their scores, joined by the pair."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError
from fastmetrics.face.face_files import pair_batches
from fastmetrics.face.pair_lists import layout_of_scores
from fastmetrics.face.verification.options import VerificationJob
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.listing import files_of
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches
from fastmetrics.io.words import first_words, read_words
from fastmetrics.ranking.labels import positive_label
from fastmetrics.ranking.scores import as_floats
from fastmetrics.report.slices import crossed


def scored_trials(trials: Source, request: Request, options: VerificationJob) -> tuple[dict[str, Any], int]:
    """The trials as one table with their scores, and how many scores no trial has."""
    pairs, scores = Codebook(), np.empty(0)
    for batch in _score_batches(options):
        codes, own = pairs.add(_pair_keys(batch)), as_floats(batch, "score", "drop")
        known = len(scores)
        scores = np.append(scores, np.empty(len(pairs) - known))
        scores[codes[codes >= known]] = own[codes >= known]
        if (differs := (scores[codes] != own) & ~np.isnan(own)).any():
            raise batch.error("score", differs.argmax(), "the same pair has another score too. Keep one.")

    parts, is_used = [], np.zeros(len(scores) + 1, bool)
    for batch in pair_batches(trials, request, "pairs", positive_label(options.positive)):
        if "score" in batch:
            raise InputError(f"{batch.origin} has scores of its own. Leave out `scores`, or those.")
        codes = pairs.find(_pair_keys(batch))
        if options.missing == "error" and (codes == ABSENT).any():
            problem = "this pair is not among the `scores`, in this order. Add it, or set `missing`."
            raise batch.error("left", (codes == ABSENT).argmax(), problem)
        is_used[codes] = True
        part = {column.name: columns.keys(batch, role) for role, column in request.columns.items() if role in batch}
        parts.append(pa.table(part | {options.score: np.append(scores, np.nan)[codes]}))
    if not parts:
        raise InputError("pairs: there is no usable row. Check the input.")
    table = pa.concat_tables(parts)
    return {name: table[name].combine_chunks() for name in table.column_names}, int((~is_used[:-1]).sum())


def _pair_keys(batch: Batch) -> pa.Array:
    return crossed([columns.keys(batch, "left"), columns.keys(batch, "right")])


def _score_batches(options: VerificationJob) -> Iterator[Batch]:
    wanted = {
        "left": Column(options.left),
        "right": Column(options.right),
        "score": Column(options.score, numeric=True),
    }
    request = Request.of(wanted, options)
    for source in files_of(options.scores) or [options.scores]:
        lines = first_words(source, options.dialect) if files_of(source) and not options.columns else []
        if roles := layout_of_scores(lines, source):
            yield from read_words(source, roles, options.dialect)
        else:
            yield from batches(source, request, "scores")
