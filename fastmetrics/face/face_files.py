"""The files without a header that face teams hold, told apart by their first lines."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Source
from fastmetrics.face.options import IdentificationOptions
from fastmetrics.io import columns
from fastmetrics.io.arrow import text_array, to_numpy
from fastmetrics.io.batch import Batch, Column, Request, shorten
from fastmetrics.io.csv.layout import refuse_numbering
from fastmetrics.io.files import InputFile
from fastmetrics.io.sources import batches, files_of
from fastmetrics.io.text import is_number
from fastmetrics.io.words import first_words, numbered_words, read_words
from fastmetrics.ranking.labels import as_number
from fastmetrics.report.slices import unite

_BOB = {4: ["claimed", "real", "probe", "score"], 5: ["claimed", "model", "real", "probe", "score"]}


def pair_batches(source: Source, request: Request, name: str) -> Iterator[Batch]:
    """Pairs from any source, or from LFW's pairs.txt, bob's files, or lines of bare scores, labels and ids."""
    files = files_of(source)
    if files is None:
        yield from batches(source, request, name)
    for path in files or ():
        lines = first_words(path, request.encoding)
        if len(lines) > 1 and len(lines[0]) < 3 <= len(lines[1]) and all(map(str.isdecimal, lines[0])):
            found: Iterator[Batch] = iter([_read_lfw(path, request.encoding)])
        elif roles := _roles(lines, path):
            found = map(_with_label, read_words(path, roles, request.encoding))
        else:
            found = batches(path, request, name)
        for batch in found:
            if batch.request is not request:
                request.require(
                    [request.columns[role].name for role in batch.columns if role in request.columns], str(path)
                )
            yield batch


def _roles(lines: list[list[str]], path: InputFile) -> list[str] | None:
    """What the words of a line are; None if the file has a header."""
    if not lines or not all(is_number(as_number(line[-1])) and len(line) == len(lines[0]) for line in lines[:2]):
        return None
    if len(lines[0]) in _BOB and _is_numbered([line for line in lines if len(line) == len(lines[0])]):
        raise InputError(f"{path}: its first column counts the rows, and would pass for bob's claimed ids. Remove it.")
    if len(lines[0]) <= 2:
        refuse_numbering(lines, path)
    if len(lines[0]) == 2:
        first_is_label = all(not is_number(word) or float(word.replace(",", ".")) in (0, 1, -1) for word, *_ in lines)
        first_is_label &= not all(line[-1] in ("0", "1") and "." in line[0] for line in lines)
        return ["label", "score"] if first_is_label else ["score", "label"]
    return {1: ["score"], 3: ["left", "right", "label"], **_BOB}.get(len(lines[0]))


def _is_numbered(lines: list[list[str]]) -> bool:
    """Claimed ids may count up too, but then against one probe, or as the real ids do."""
    counts = any([line[0] for line in lines] == list(map(str, range(i, i + len(lines)))) for i in (0, 1))
    return counts and len(lines) > 4 and len({line[-2] for line in lines}) > 1 and lines[4][0] != lines[4][-3]


def _with_label(batch: Batch) -> Batch:
    if "claimed" in batch:
        batch.columns["label"] = to_numpy(pc.equal(batch.columns["claimed"], batch.columns["real"]))
        batch.request = Request({**batch.request.columns, "label": Column("label")})
    return batch


def _read_lfw(path: InputFile, encoding: str) -> Batch:
    """A line of counts; then `name i j` for a genuine pair, and `name i other j` for an impostor pair."""
    (_, counts), *lines = numbered_words(path, encoding)
    folds, per_fold = int(counts[0]) if len(counts) == 2 else 1, 2 * int(counts[-1])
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
    cells |= {"fold": np.arange(len(lines)) // per_fold} if folds > 1 else {}
    return Batch(
        cells, Request({role: Column(role) for role in cells}), str(path), 0, place=lambda row: f"line {lines[row][0]}"
    )


def bob_layouts(source: Source, encoding: str) -> dict[InputFile, list[str]]:
    """The words of each file's lines, if they are all bob's."""
    layouts = {path: _roles(first_words(path, encoding), path) or [] for path in files_of(source) or ()}
    return layouts if all(roles in _BOB.values() for roles in layouts.values()) else {}


def bob_inputs(source: Source, options: IdentificationOptions) -> tuple[Any, Any, Any] | None:
    """The gallery, probes and score list in bob's files; None if `source` is something else."""
    if not (layouts := bob_layouts(source, options.encoding)):
        return None
    read = [batch for path, roles in layouts.items() for batch in read_words(path, roles, options.encoding)]
    sides, codes = [], []
    for person, name in (("claimed", "model"), ("real", "probe")):
        people, names = (
            [columns.keys(batch, role if role in batch else person) for batch in read] for role in (person, name)
        )
        people, names = pa.concat_arrays(people), pa.concat_arrays(names)
        ids, [own] = unite([pc.binary_join_element_wise(people, names, text_array([" "])[0])], [None], ordered=False)
        sides.append({"id": ids, "identity": pc.replace_substring_regex(ids, " .*", "")})
        codes.append(own)
    scores = np.full((len(sides[1]["id"]), len(sides[0]["id"])), np.nan)
    # Four columns do not tell a person's models apart, so the best of them counts.
    np.fmax.at(
        scores, (codes[1], codes[0]), options.sign * np.concatenate([columns.numbers(batch, "score") for batch in read])
    )
    return sides[0], sides[1], options.sign * scores
