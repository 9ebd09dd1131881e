"""Open Images: groups of objects, classes that are verified in each image, and a tree of classes."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import per_options
from fastmetrics.core.rows import Rows
from fastmetrics.detection.federated import are_listed, cell_keys
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols import Listing, Protocol, voc10
from fastmetrics.detection.sections import TRUTH, Content, Section
from fastmetrics.detection.truth import Truth
from fastmetrics.io import columns
from fastmetrics.io.arrow import take, text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import Categories, categories
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.files import reading
from fastmetrics.io.listing import files_of
from fastmetrics.io.memory import plain_batch
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches
from fastmetrics.matching.match_kernels import Cells
from fastmetrics.ranking.order import distinct
from fastmetrics.report.evaluation_set import row_digests

type _Relatives = Mapping[str, set[str]]


class _Tree(NamedTuple):
    """Without its root, which is no class."""

    ancestors: _Relatives
    descendants: _Relatives


@per_options
def _tree(options: DetectionOptions) -> _Tree:
    root = options.hierarchy or {}
    paths = files_of(root) or []
    if len(paths) > 1:
        raise InputError(f"hierarchy: it names {len(paths)} files. Give one tree.")
    for path in paths:
        with reading(path):
            root = json.loads(path.stream().read().decode(options.encoding).removeprefix("\ufeff"))
    tree = _Tree(defaultdict(set), defaultdict(set))
    try:
        waiting: list[tuple[Any, tuple[str, ...]]] = [(node, ()) for node in (root["Subcategory"] if root else ())]
        while waiting:
            node, above = waiting.pop()
            name = node["LabelName"]
            tree.ancestors[name].update(above)
            for ancestor in above:
                tree.descendants[ancestor].add(name)
            waiting += [(child, (*above, name)) for child in node.get("Subcategory", ())]
    except (KeyError, TypeError):
        raise InputError(
            "hierarchy: it must be Open Images' JSON tree of LabelName and Subcategory. Check it."
        ) from None
    return tree


def _with_relatives(classes: Categories, relatives: _Relatives) -> tuple[Ints, pa.Array]:
    """A row for each relative of each row's class: that row, and the relative."""
    lists = [sorted(relatives.get(name, ())) for name in classes.keys.to_pylist()]
    sizes = np.array(list(map(len, lists)), int)
    counts = sizes[classes.codes]
    rows = np.repeat(np.arange(len(counts)), counts)
    places = ((sizes.cumsum() - sizes)[classes.codes] - (counts.cumsum() - counts))[rows] + np.arange(len(rows))
    return rows, take(text_array([name for own in lists for name in own]), places)


@per_options
def _image_labels(options: DetectionOptions) -> list[Batch]:
    wanted = {role: Column(options.column(role, TRUTH)) for role in ("image_id", "category_id")}
    request = Request.of(wanted | {"confidence": Column("Confidence", numeric=True, option="")}, options)
    return [] if options.image_labels is None else list(batches(options.image_labels, request, "image_labels"))


def _more_truth(sections: list[Section], options: DetectionOptions) -> list[Section]:
    """Each box once more for each ancestor of its class; and the images that have only labels."""
    boxes = [section for section in sections if section.content is Content.ANNOTATIONS and len(section)]
    if options.hierarchy is not None:
        ancestors = _tree(options).ancestors
        if boxes and not ancestors.keys() & set(categories(boxes[0], "category_id").keys.to_pylist()):
            raise InputError("hierarchy: it has no class of the truth. Give the truth's classes as /m/… codes.")
        copies = [_for_ancestors(section, ancestors) for section in boxes]
        if not _are_all_among(copies, boxes):  # the challenge's own tool has not been run on them
            # A copy stays beside its box, since the first of two groups that cover a prediction equally takes it.
            names = (name for section in boxes for name in categories(section, "category_id").keys.to_pylist())
            lineages = {name: {name, *ancestors.get(name, ())} for name in names}
            others = [section for section in sections if section.content is not Content.ANNOTATIONS]
            sections = others + [_for_ancestors(section, lineages) for section in boxes]
    if options.image_labels is None or any(own.content is not Content.ANNOTATIONS for own in sections):
        return sections
    images = Codebook()
    for batch in _image_labels(options):
        images.add(categories(batch, "image_id").keys)
    listing = dataclasses.replace(
        plain_batch({"image_id": images.keys}), separator=boxes[0].separator if boxes else None
    )
    return [*sections, Section.of(listing, content=Content.MORE_IMAGES)]


def _for_ancestors(section: Section, ancestors: _Relatives) -> Section:
    rows, classes = _with_relatives(categories(section, "category_id"), ancestors)
    copies = section.taken(rows)
    return dataclasses.replace(copies, columns=copies.columns | {"category_id": classes})


def _are_all_among(copies: list[Section], boxes: list[Section]) -> bool:
    def digests(sections: list[Section]) -> Array:
        parts = [
            row_digests(
                [
                    *(columns.keys(own, role) for role in ("image_id", "category_id")),
                    columns.vectors(own, own.boxes.role, 4),
                ]
            )
            for own in sections
            if own.boxes and len(own)
        ]
        return np.concatenate([np.empty(0, np.uint64), *parts])

    return bool(np.isin(digests(copies), digests(boxes)).all())


def _verified(truth: Truth, images: Listing, classes: Listing, options: DetectionOptions) -> dict[str, Array]:
    """A class that is there shows that its ancestors are, and one that is not shows that its descendants are not."""
    if options.image_labels is None:
        return {}
    tree, items, labels = _tree(options), Codebook(truth.images.ids), Codebook(truth.classes.ids)
    keys = [np.empty(0, np.int64)]
    for batch in _image_labels(options):
        confidence = columns.numbers(batch, "confidence")
        if (is_unsure := (confidence != 0) & (confidence != 1)).any():
            raise batch.error("confidence", is_unsure.argmax(), "is neither 0 nor 1. Give the human-verified labels.")
        named, own = categories(batch, "image_id"), categories(batch, "category_id")
        item = named.translate(items.find(named.keys))
        found = [(item, own.translate(labels.find(own.keys)))]
        for value, relatives in ((1, tree.ancestors), (0, tree.descendants)):
            rows, names = _with_relatives(own._replace(codes=own.codes[confidence == value]), relatives)
            found.append((item[confidence == value][rows], labels.find(names)))
        keys += [cell_keys(truth, item, label)[(item != ABSENT) & (label != ABSENT)] for item, label in found]
    return {"verified": distinct(np.sort(np.concatenate(keys)))}


def _evaluated(truth: Truth, rows: Rows, cells: Cells, areas: Floats) -> Bools:
    verified = truth.protocol_arrays.get("verified")
    is_known = True if verified is None else (cells.last > cells.first) | are_listed(truth, rows, verified)
    return np.asarray(is_known & (areas > 0))


PROTOCOL = Protocol(
    family="Open Images",
    rules=voc10.PROTOCOL.rules,
    ignored_flags=(),
    has_crowds=True,
    refused_shapes=("segm", "keypoints", "obb"),
    options=("image_labels", "hierarchy"),
    more_truth=_more_truth,
    read_arrays=_verified,
    evaluated=_evaluated,
)
