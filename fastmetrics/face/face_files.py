"""The files without a header that face teams hold, told apart by their first lines."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Ints
from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError, shorten
from fastmetrics.core.options import Dialect
from fastmetrics.face.options import SearchOptions
from fastmetrics.face.pair_lists import bob_layout, is_lfw, layout_of
from fastmetrics.io import columns
from fastmetrics.io.arrow import text_array, to_numpy
from fastmetrics.io.batch import Batch
from fastmetrics.io.files import InputFile
from fastmetrics.io.listing import files_of
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import agreeing, batches
from fastmetrics.io.words import first_words, numbered_words, read_words
from fastmetrics.report.slices import unite


def pair_batches(source: Source, request: Request, name: str, positive: str | None = None) -> Iterator[Batch]:
    """Pairs from any source, or from LFW's pairs.txt, bob's files, or lines of bare scores, labels and ids."""
    files = files_of(source)
    if files is None:
        return batches(source, request, name)
    return agreeing((batch for path in files for batch in _read_pairs(path, request, positive)), request)


def _read_pairs(path: InputFile, request: Request, positive: str | None) -> Iterator[Batch]:
    lines = [] if request.dialect.headers else first_words(path, request.dialect)
    if lines and not request.lacking(request.find(lines[0])):  # a header, though it may hold a number
        lines = []
    if is_lfw(lines):
        read: Iterator[Batch] = iter([_read_lfw(path, request.dialect)])
    elif roles := layout_of(lines, path, positive):
        read = map(_with_label, read_words(path, roles, request.dialect))
    else:
        yield from batches(path, request, "")
        return
    for batch in read:
        if lacking := request.lacking(batch.columns):
            role = lacking[0]
            fix = "give `embeddings` to score its ids" if role == "score" else "check `embeddings`"
            raise InputError(
                f"{path} has no header, and its lines read as {','.join(batch.columns)}, which leaves no "
                f"{request.columns[role].name!r}. Name the fields with `columns`, or {fix}."
            )
        yield batch


def _with_label(batch: Batch) -> Batch:
    if "claimed" in batch:
        batch.columns["label"] = to_numpy(pc.equal(batch.columns["claimed"], batch.columns["real"]))
        batch.request = Request({**batch.request.columns, "label": Column("label")})
    return batch


def _read_lfw(path: InputFile, dialect: Dialect) -> Batch:
    """Perhaps a line of counts; then `name i j` for a genuine pair, and `name i other j` for an impostor pair."""
    lines = numbered_words(path, dialect)
    counts = lines.pop(0)[1] if len(lines[0][1]) < 3 else []
    folds = int(counts[0]) if len(counts) == 2 else 1
    per_fold = 2 * int(counts[-1]) if counts else len(lines)
    if len(lines) != folds * per_fold:
        raise InputError(
            f"{path}: its first line promises {folds * per_fold:,} pairs, but it has {len(lines):,}. Copy it again."
        )
    left, right = [], []
    for number, words in lines:
        full = [*words[:2], words[0], *words[2:]] if len(words) == 3 else words
        if len(full) != 4 or not (full[1] + full[3]).isdecimal():
            raise InputError(f"{path}, line {number}: {shorten(' '.join(words))} is not a pair. Fix the line.")
        left.append(f"{full[0]}_{int(full[1]):04}")
        right.append(f"{full[2]}_{int(full[3]):04}")
    cells = {
        "left": text_array(left),
        "right": text_array(right),
        "label": np.array([len(words) == 3 for _, words in lines]),
    }
    if folds > 1:
        cells["fold"] = np.arange(len(lines)) // per_fold
    return Batch(
        cells, Request({role: Column(role) for role in cells}), str(path), 0, place=lambda row: f"line {lines[row][0]}"
    )


def bob_layouts(source: Source, dialect: Dialect) -> dict[InputFile, Sequence[str]]:
    """The words of each file's lines, if they are all bob's."""
    layouts: dict[InputFile, Sequence[str]] = {}
    for path in files_of(source) or ():
        if not (roles := bob_layout(first_words(path, dialect), dialect, path)):
            return {}
        layouts[path] = roles
    return layouts


def bob_inputs(source: Source, options: SearchOptions) -> tuple[Any, Any, Any] | None:
    """The gallery, probes and score list in bob's files; None if `source` is something else."""
    if not (layouts := bob_layouts(source, options.dialect)):
        return None
    read = [batch for path, roles in layouts.items() for batch in read_words(path, roles, options.dialect)]
    gallery, gallery_rows = _bob_side(read, person="claimed", name="model")
    probes, probe_rows = _bob_side(read, person="real", name="probe")
    listed = options.sign * np.concatenate([columns.numbers(batch, "score") for batch in read])
    scores = np.full((len(probes["id"]), len(gallery["id"])), np.nan)
    np.fmax.at(scores, (probe_rows, gallery_rows), listed)  # four columns do not tell a person's models apart
    return gallery, probes, options.sign * scores


def _bob_side(read: list[Batch], person: str, name: str) -> tuple[dict[str, pa.Array], Ints]:
    """The distinct images in the roles `person` and `name`, and which of them each line has."""
    people = pa.concat_arrays([columns.keys(batch, person) for batch in read])
    names = pa.concat_arrays([columns.keys(batch, name if name in batch else person) for batch in read])
    images = pc.binary_join_element_wise(people, names, text_array([" "])[0])
    ids, [rows] = unite([images], [None], ordered=False)
    return {"id": ids, "identity": pc.replace_substring_regex(ids, " .*", "")}, rows
