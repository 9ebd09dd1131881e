"""Embeddings that other inputs name by id: single images, or templates pooled as in IJB."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.errors import InputError, OptionError, listed
from fastmetrics.core.kernel import kernel
from fastmetrics.core.options import Source
from fastmetrics.core.threads import ordered_map, run_all
from fastmetrics.face.faces import PROBES
from fastmetrics.face.options import LookupOptions
from fastmetrics.io import columns
from fastmetrics.io.arrow import take
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.codebook import ABSENT, Codebook, Index
from fastmetrics.io.join import STEM, Join, stems
from fastmetrics.io.listing import files_of, require_one_order
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches
from fastmetrics.io.text import is_number
from fastmetrics.io.words import first_words, read_words
from fastmetrics.report.slices import slice_columns
from fastmetrics.search.devices import Cpu
from fastmetrics.search.embeddings import embedding_column, measured, read_embeddings
from fastmetrics.search.exact import Vectors


def embedding_table(source: Source, options: LookupOptions) -> dict[str, Any]:
    """Ids, identities and vectors, as values that a state file can hold. An unusable vector is NaN."""
    labels = {role: Column(options.column(role, 0), required=False) for role in ("id", "identity")}
    labels |= {role: Column(role, required=False) for role in ("template", "media", "detector_score")}
    vector = {"embedding": embedding_column(options, 0)._replace(keeps_tensors=False)}
    stored = list(batches(source, Request.of(vector | labels, options, "embedding"), "embeddings"))
    if not stored:
        raise InputError("embeddings: it is empty. Check the input.")
    width = columns.vectors(stored[0], "embedding").shape[1] or None
    host = Cpu(options)  # ids are looked up, and templates pooled, there
    read = list(ordered_map(lambda batch: read_embeddings(batch, width, options, host), stored, options.thread_count))

    apart = [options.embedding_labels, options.templates, options.detector_scores]
    if apart := [own for own in apart if own is not None]:
        require_one_order(source, *apart)
    rows, described = sum(map(len, stored)), [stored]
    if options.embedding_labels is not None:
        described.append(
            list(batches(options.embedding_labels, Request.of(labels, options, "id", ["id"]), "embedding_labels"))
        )
    for name, role in (("templates", "template"), ("detector_scores", "detector_score")):
        if (given := getattr(options, name)) is not None:
            described.append(list(_image_list(given, Request.of(labels | {role: Column(role)}, options, role), name)))
    for lists in described[1:]:
        if (count := sum(map(len, lists))) != rows:
            origin = lists[0].origin if lists else "a list"
            raise InputError(
                f"embeddings has {rows:,} rows, but {origin} has {count:,}. They must be equal, and in one order."
            )

    def holding(role: str) -> list[Batch]:
        return next((lists for lists in reversed(described) if role in lists[0]), [])

    def keys(role: str) -> pa.Array:
        return pa.concat_arrays([columns.keys(batch, role) for batch in holding(role) or stored])

    ids = (
        [
            pa.concat_arrays([stems(columns.keys(batch, "id")) for batch in lists])
            for lists in described
            if "id" in lists[0]
        ]
        if len(described) > 1
        else []
    )
    if any(other != ids[0] for other in ids[1:]):
        raise InputError("embeddings and its lists name different images, or the same in another order. Align them.")
    if holding("detector_score") is not stored and holding("detector_score") and not holding("template"):
        raise OptionError("detector_scores: it has no effect without templates. Leave it out.")
    if holding("template"):
        return _pooled(
            read, holding("template"), holding("media"), holding("detector_score"), keys("identity"), options
        )
    if not holding("id"):
        raise InputError(
            f"embeddings has no column {labels['id'].name!r}. Name it with `id`, or give `embedding_labels`."
        )
    values, names = np.concatenate([vectors.values for vectors, _ in read]), keys("id")
    values[~np.concatenate([usable for _, usable in read])] = np.nan
    for row in np.flatnonzero(Index(names).find(names) != np.arange(rows))[:1]:
        raise InputError(
            f"embeddings, row {row}: the id {names[row].as_py()!r} is null or used before. Make ids distinct."
        )
    return {"id": names, "identity": keys("identity"), "values": values}


def _image_list(source: Source, request: Request, name: str) -> Iterator[Batch]:
    """A table; or IJB's lines of `image template media`, or of an image, its landmarks and last its score."""
    files = files_of(source) or []
    first = (first_words(files[0], request.dialect) or [[]])[0] if len(files) == 1 else []
    if len(first) < 2 or not is_number(first[-1]):
        return batches(source, request, name)
    roles = (
        ["id", "template", "media"]
        if request.bare == "template"
        else ["id", *["landmark"] * (len(first) - 2), "detector_score"]
    )
    return read_words(files[0], roles, request.dialect)


def _codes(lists: Sequence[Batch], role: str, book: Codebook) -> Ints:
    return np.concatenate(
        [found.translate(book.add(found.keys)) for found in (complete_categories(batch, role) for batch in lists)]
    )


def _pooled(
    read: list[tuple[Vectors, Bools]],
    templates: list[Batch],
    media: list[Batch],
    scores: list[Batch],
    identities: pa.Array,
    options: LookupOptions,
) -> dict[str, Any]:
    """Weight each image by its detector score, average within a media, sum over media, and normalise."""
    book, usable = Codebook(), np.concatenate([flags for _, flags in read])
    template = _codes(templates, "template", book)
    weights = usable * 1.0
    if media:
        _, medium = np.unique(
            (template.astype(np.int64) << 32) + _codes(media, "media", Codebook()), return_inverse=True
        )
        weights /= np.maximum(np.bincount(medium, usable), 1)[medium]
    for batch in scores:
        for row in np.flatnonzero(~np.isfinite(columns.numbers(batch, "detector_score")))[:1]:
            raise batch.error("detector_score", row, "is null, NaN or infinite. Fix the row.")
    if scores:
        weights *= np.concatenate([columns.numbers(batch, "detector_score") for batch in scores])
    sums = np.zeros((len(book), max(vectors.values.shape[1] for vectors, _ in read)))

    def add(share: int) -> None:
        """Each template belongs to one thread, which adds its images in order."""
        own, start = np.where(template % options.thread_count == share, weights, 0), 0
        for vectors, _ in read:
            _add_rows(vectors.values, template[start:], own[start:], sums)
            start += len(vectors.norms)

    run_all(add, range(options.thread_count), options.thread_count)
    norms = measured(sums).norms
    for code in np.flatnonzero(norms == 0)[: options.missing == "error"]:
        raise InputError(f"The template {book.keys[code].as_py()!r} pools to zero. {columns.DROP_HINT}")
    sums /= np.where(norms == 0, np.nan, norms)[:, None]
    return {"id": book.keys, "identity": take(identities, np.unique(template, return_index=True)[1]), "values": sums}


@kernel
def _add_rows(values: Floats, template: Ints, weights: Floats, sums: Floats) -> None:
    for i in range(len(values)):
        if weights[i]:
            row, total, weight = values[i], sums[template[i]], weights[i]
            for j in range(len(row)):
                total[j] += weight * row[j]


class EmbeddingIndex:
    """Finds the rows of an `embedding_table` by id, or by file name without folder and extension."""

    def __init__(self, ids: pa.Array) -> None:
        self._ids, self._join = ids, Join("embedding", {"id": ids, STEM: stems(ids)}, exact=True)

    def find(self, batch: Batch, role: str, tally: Counter[str]) -> Ints:
        found = complete_categories(batch, role)
        places = self._join.find(batch, role, found, tally)
        if (places == ABSENT).any():
            row = np.argmax(found.translate(places == ABSENT))
            name, known = found.keys[int(found.codes[row])].as_py(), listed(self._ids[:3].to_pylist())
            raise batch.error(
                role, row, f"{name!r} is not among the embeddings, whose ids begin {known}. Check the ids."
            )
        return found.translate(places)

    def check(self, tally: Counter[str]) -> None:
        self._join.check(tally)


def listed_ids(source: Source, side: int, options: LookupOptions) -> Iterator[Batch]:
    wanted = {role: Column(options.column(role, side)) for role in ("id", "identity")}
    wanted |= slice_columns(options.by if side == PROBES else ())
    return batches(source, Request.of(wanted, options), ("gallery", "probes")[side])


def with_embeddings(source: Source, side: int, table: dict[str, Any], options: LookupOptions) -> dict[str, Any]:
    """A list of ids and identities, with each id's embedding. IJB repeats a template for each image; it counts once."""
    if not (read := list(listed_ids(source, side, options))):
        return {"identity": [], "embedding": []}
    index, tally = EmbeddingIndex(table["id"]), Counter[str]()
    places = np.concatenate([index.find(batch, "id", tally) for batch in read])
    index.check(tally)
    rows = np.sort(np.unique(places, return_index=True)[1])
    keys = {
        role.removeprefix("by:"): take(pa.concat_arrays([columns.keys(batch, role) for batch in read]), rows)
        for role in read[0].columns
    }
    return keys | {"embedding": table["values"][places[rows]]}
