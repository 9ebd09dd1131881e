"""Identification, retrieval and all pairs. Their slices were columns of text."""

from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Ints
from fastmetrics.core.options import Options
from fastmetrics.engine.state import State
from fastmetrics.face.all_pairs.population import SetState
from fastmetrics.face.faces import Faces
from fastmetrics.face.held import HeldFaces
from fastmetrics.face.identification.rival_kernels import Best
from fastmetrics.face.identification.state import Rivals, SearchState
from fastmetrics.face.retrieval.outcomes import Outcomes, RetrievalState
from fastmetrics.format1.records import Converter, ShardRecords
from fastmetrics.io.codebook import Codebook
from fastmetrics.report.slices import SliceBook, Slicing, slice_role
from fastmetrics.search.embeddings import measured


def _faces(stored: dict[str, Any]) -> Faces:
    return Faces(measured(stored["values"]), stored["row"], stored["identity"], stored["id"], stored.get("camera"))


def _held(stored: dict[str, Any], options: Options) -> HeldFaces:
    slicings = {
        column: Slicing.of(stored[slice_role(column)], column) for column in options.by if slice_role(column) in stored
    }
    return HeldFaces(_faces(stored), stored["about"]["rows"], stored["about"]["numeric"], slicings)


def _slice_codes(stored: dict[str, pa.Array], state: State, options: Options) -> dict[str, Ints]:
    codes = {}
    for role in map(slice_role, options.by):
        book = state.books.setdefault(role, SliceBook())
        codes[role] = book.add(stored[role])
        book.mark_used(codes[role])
    return codes


def _search_state(records: ShardRecords, options: Options) -> SearchState:
    stored = dict(records.remaining)
    counts = stored["counts"]
    rows = counts.get("read", 0)
    return SearchState(
        rows=rows,
        dropped=rows - counts["enrolled"] - counts["others"],
        mates=stored["mates"],
        best=Best(*(stored[name] for name in Best._fields)),
        wrong_identity=stored["wrong_identity"],
        wrong_id=stored["wrong_id"],
        rivals=[Rivals(*(stored[f"rival_{name}"] for name in Rivals._fields))],
        identities=Codebook(stored["identities"]),
        highest_wrong=stored.get("highest_wrong", np.empty(0)),
        example=stored["example"],
        enrolled=counts["enrolled"],
        others=counts["others"],
        self_pairs=counts["excluded"],
        missing_scores=counts.get("missing_scores", 0),
    )


def _retrieval_state(records: ShardRecords, options: Options) -> RetrievalState:
    state = RetrievalState(rows=records.value())
    for stored in records.tables():
        stored["slices"] = _slice_codes(stored, state, options)
        state.outcomes.append(Outcomes(*(stored[name] for name in Outcomes._fields if name != "top")))
        state.missing_scores += int(stored["absent"].sum())
    state.dropped = state.rows - sum(len(outcomes.row) for outcomes in state.outcomes)
    return state


def _set_state(records: ShardRecords, options: Options) -> SetState:
    state = SetState(rows=records.value())
    state.blocks = [_faces(stored).with_slices(_slice_codes(stored, state, options)) for stored in records.tables()]
    state.dropped = state.rows - sum(len(block.row) for block in state.blocks)
    return state


IDENTIFICATION = Converter(_search_state, _held)
RETRIEVAL = Converter(_retrieval_state, _held)
ALL_PAIRS = Converter(_set_state)
