"""Embeddings that other inputs name by id: single images, or templates pooled as in IJB."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError, OptionError, listed
from fastmetrics.core.threads import ordered_map
from fastmetrics.face.options import LookupOptions
from fastmetrics.face.reader import PROBES, SIDE_NAMES
from fastmetrics.face.templates import ImageLists, pooled
from fastmetrics.io import columns
from fastmetrics.io.arrow import take
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.codebook import ABSENT, Index
from fastmetrics.io.join import STEM, Join, stems
from fastmetrics.io.listing import files_of, require_one_order
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches
from fastmetrics.io.text import is_number
from fastmetrics.io.words import first_words, read_words
from fastmetrics.report.slices import slice_columns
from fastmetrics.search.devices import Cpu
from fastmetrics.search.embeddings import embedding_column, read_embeddings

type _Table = list[Batch]


@dataclass(frozen=True)
class EmbeddingTable:
    id: pa.Array
    identity: pa.Array
    values: Floats  # NaN for an unusable vector
    attributes: dict[str, Any] = field(default_factory=dict)  # by role: text, or numbers if the column is `numeric`

    @property
    def has_identities(self) -> bool:
        return bool(self.identity.null_count < len(self.identity))


def read_embedding_table(
    source: Source, options: LookupOptions, attributes: Mapping[str, Column] = {}
) -> EmbeddingTable:
    """It has those of the `attributes` that are there."""
    labels = {role: Column(options.column(role, 0), required=False) for role in ("id", "identity")}
    labels |= {role: Column(role, required=False) for role in ImageLists._fields}
    labels |= {role: column._replace(required=False) for role, column in attributes.items()}
    vector = {"embedding": embedding_column(options, 0)._replace(keeps_tensors=False)}
    stored = list(batches(source, Request.of(vector | labels, options, "embedding"), "embeddings"))
    if not stored:
        raise InputError("embeddings: it is empty. Check the input.")
    width = columns.vectors(stored[0], "embedding").shape[1] or None
    host = Cpu(options)  # ids are looked up, and templates pooled, there
    read = list(ordered_map(lambda batch: read_embeddings(batch, width, options, host), stored, options.thread_count))
    blocks = [vectors.values for vectors, _ in read]
    usable = np.concatenate([flags for _, flags in read])

    tables = [stored, *_lists_apart(source, labels, options)]
    _require_same_images(tables)

    def having(role: str) -> _Table:
        """A list that is given apart overrides the embeddings' own column."""
        return next((table for table in reversed(tables) if role in table[0]), [])

    identities = _keys(having("identity") or stored, "identity")
    described = {role: _attribute(table, role) for role in attributes if (table := having(role))}
    lists = ImageLists(*map(having, ImageLists._fields))
    if options.similarity == "hamming":
        if lists.template:
            raise OptionError("templates: packed bits cannot be averaged. Pool the embeddings before packing them.")
        blocks = [block.astype(np.float16) for block in blocks]  # which holds any byte, and NaN
    if lists.template:
        templates = pooled(blocks, usable, lists, options)
        first = templates.first_image
        described = {role: take(own, first) for role, own in described.items() if not attributes[role].numeric}
        return EmbeddingTable(templates.id, take(identities, first), templates.values, described)
    if lists.detector_score and lists.detector_score is not stored:
        raise OptionError("detector_scores: it has no effect without templates. Leave it out.")
    if not having("id"):
        raise InputError(
            f"embeddings has no column {labels['id'].name!r}. Name it with `id`, or give `embedding_labels`."
        )
    ids = _keys(having("id"), "id")
    is_faulty = Index(ids).find(ids) != np.arange(len(ids))
    if is_faulty.any():
        row = int(is_faulty.argmax())
        raise InputError(
            f"embeddings, row {row}: the id {ids[row].as_py()!r} is null or used before. Make ids distinct."
        )
    values = np.concatenate(blocks)
    values[~usable] = np.nan
    return EmbeddingTable(ids, identities, values, described)


def _attribute(table: _Table, role: str) -> Any:
    if table[0].request.columns[role].numeric:
        return np.concatenate([columns.numbers(batch, role) for batch in table], dtype=float)
    return _keys(table, role)


def _keys(table: _Table, role: str) -> pa.Array:
    return pa.concat_arrays([columns.keys(batch, role) for batch in table])


def _lists_apart(embeddings: Source, labels: dict[str, Column], options: LookupOptions) -> Iterator[_Table]:
    """The lists that options name, each with a row for each embedding."""
    given = [options.embedding_labels, options.templates, options.detector_scores]
    if present := [source for source in given if source is not None]:
        require_one_order(embeddings, *present)
    if options.embedding_labels is not None:
        yield list(batches(options.embedding_labels, Request.of(labels, options, "id", ["id"]), "embedding_labels"))
    for option, role in (("templates", "template"), ("detector_scores", "detector_score")):
        if (source := getattr(options, option)) is not None:
            yield list(_image_list(source, Request.of(labels | {role: Column(role)}, options, role), option))


def _image_list(source: Source, request: Request, name: str) -> Iterator[Batch]:
    """A table; or IJB's lines of `image template media`, or of an image, its landmarks and last its score."""
    files = files_of(source) or []
    lines = first_words(files[0], request.dialect) if len(files) == 1 else []
    if not lines or len(lines[0]) < 2 or not is_number(lines[0][-1]):
        return batches(source, request, name)
    if request.bare == "template":
        return read_words(files[0], ["id", "template", "media"], request.dialect)
    landmarks = ["landmark"] * (len(lines[0]) - 2)
    return read_words(files[0], ["id", *landmarks, "detector_score"], request.dialect)


def _require_same_images(tables: list[_Table]) -> None:
    if len(tables) == 1:
        return
    rows = sum(map(len, tables[0]))
    for table in tables[1:]:
        if (count := sum(map(len, table))) != rows:
            origin = table[0].origin if table else "a list"
            raise InputError(
                f"embeddings has {rows:,} rows, but {origin} has {count:,}. They must be equal, and in one order."
            )
    ids = [stems(_keys(table, "id")) for table in tables if "id" in table[0]]
    if any(other != ids[0] for other in ids[1:]):
        raise InputError("embeddings and its lists name different images, or the same in another order. Align them.")


class EmbeddingIndex:
    """Finds the rows of an `EmbeddingTable` by id, or by file name without folder and extension."""

    def __init__(self, ids: pa.Array) -> None:
        self._ids = ids
        self._join = Join("embedding", {"id": ids, STEM: stems(ids)}, exact=True)

    def find(self, batch: Batch, role: str, tally: Counter[str]) -> Ints:
        """`tally` counts how the ids were read, for `check`."""
        names = complete_categories(batch, role)
        places = self._join.find(batch, role, names, tally)
        if (places == ABSENT).any():
            row = np.argmax(names.translate(places == ABSENT))
            name = names.keys[int(names.codes[row])].as_py()
            known = listed(self._ids[:3].to_pylist())
            raise batch.error(
                role, row, f"{name!r} is not among the embeddings, whose ids begin {known}. Check the ids."
            )
        return names.translate(places)

    def check(self, tally: Counter[str]) -> None:
        self._join.check(tally)


def listed_ids(source: Source, side: int, options: LookupOptions) -> Iterator[Batch]:
    wanted = {role: Column(options.column(role, side)) for role in ("id", "identity")}
    wanted |= slice_columns(options.by if side == PROBES else ())
    return batches(source, Request.of(wanted, options), SIDE_NAMES[side])


def with_embeddings(source: Source, side: int, table: EmbeddingTable, options: LookupOptions) -> dict[str, Any]:
    """A list of ids and identities, with each id's embedding. IJB repeats a template for each image; it counts once."""
    listing = list(listed_ids(source, side, options))
    if not listing:
        return {"identity": [], "embedding": []}
    index = EmbeddingIndex(table.id)
    tally = Counter[str]()
    places = np.concatenate([index.find(batch, "id", tally) for batch in listing])
    index.check(tally)
    _, firsts = np.unique(places, return_index=True)
    rows = np.sort(firsts)
    roles = {"id": "id", "identity": "identity"}  # by the name of the column to make
    if side == PROBES:
        roles |= {column.name: role for role, column in slice_columns(options.by).items()}
    keys = {column: take(_keys(listing, role), rows) for column, role in roles.items()}
    return keys | {"embedding": table.values[places[rows]]}
