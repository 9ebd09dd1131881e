"""Retrieval, as in re-identification: where do all of a probe's mates rank among the gallery's images?"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.backlog import Backlog
from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.core.options import Source, takes
from fastmetrics.core.progress import Progress
from fastmetrics.evaluator import Evaluator, Facts
from fastmetrics.face import ready_scores
from fastmetrics.face.faces import GALLERY, PROBES, SAME_INPUT, FaceReader, Faces, Input, are_one_input, identities_in
from fastmetrics.face.fixed_side import FixedSide, read_fixed
from fastmetrics.face.identification_report import cmc_table
from fastmetrics.face.mate_ranks import MateRanker
from fastmetrics.face.options import RetrievalJob, RetrievalOptions
from fastmetrics.io.arrow import make_table, to_arrow
from fastmetrics.io.state import Record
from fastmetrics.report.report import Report
from fastmetrics.report.slices import ratio, slice_table, unite
from fastmetrics.search.devices import Device, device_of

_PROBES_PER_SCAN = 4096


class _Searched(NamedTuple):
    results: list[dict[str, Any]]  # columns with a value for each probe
    backlog: Backlog[Faces]
    rows: int  # dropped ones included


class RetrievalEvaluator(Evaluator[RetrievalOptions, _Searched]):
    """Holds the gallery, while probes stream through `update`."""

    task = "retrieval"
    options_type = RetrievalOptions
    fixed_side = "galleries"

    @takes(RetrievalOptions)
    def __init__(self, gallery: Source, options: RetrievalOptions) -> None:
        options.check_scoring(ready=options.score_matrix is not None)
        inputs = [gallery if isinstance(gallery, Input) else Input(gallery, "gallery", GALLERY, options.gallery_labels)]
        inputs += [Input(options.distractors, "distractors", distractors=True)] * (options.distractors is not None)
        reader = FaceReader(options, embeddings=options.score_matrix is None, camera=options.column("camera", GALLERY))
        self._begin(options, read_fixed(reader, inputs))
        if options.exclude_self and not self._ranker.has_cameras and (self._gallery.links.image < 0).all():
            raise InputError("gallery: exclude_self needs an id column, in the probes too. Name it with `id`.")

    def _begin(self, options: RetrievalOptions, fixed: dict[str, Any]) -> None:
        super()._begin(options, fixed)
        self._gallery, width = FixedSide.restore(fixed), fixed["values"].shape[1]
        self._reader = FaceReader(options, embeddings=bool(width), width=width, camera=options.column("camera", PROBES))
        self._ranker, self._matrix, self._matrix_in_use = MateRanker(self._gallery, options), None, False
        if options.score_matrix is not None:
            stored = ready_scores.read_scores(options)
            if isinstance(stored, list):
                raise OptionError("score_matrix: retrieval takes a matrix, not a list of scores.")
            matrix, self._require_rows_of = stored.scores, stored.require_rows_of
            if matrix.ndim != 2 or matrix.shape[1] != len(self._gallery):
                raise InputError(
                    f"score_matrix has shape {matrix.shape}, but the gallery has {len(self._gallery):,} rows."
                )
            self._matrix = matrix

    @functools.cached_property
    def _device(self) -> Device:
        return device_of(self.options)

    @classmethod
    def peek(cls, source: Source, side: int, options: RetrievalJob) -> Iterator[object]:
        reader = FaceReader(options, embeddings=options.score_matrix is None, camera=options.column("camera", side))
        labels = (options.gallery_labels, options.probe_labels)[side]
        return reader.read(Input(source, ("gallery", "probes")[side], side, labels))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: RetrievalJob) -> Iterator[Facts]:
        for side, labels in enumerate([options.gallery_labels, options.probe_labels]):
            given = Input(inputs[side], ("gallery", "probes")[side], side, labels)
            yield from identities_in(given, options, camera=options.column("camera", side))

    def _extend(self, part: _Searched | None, source: Source, progress: Progress) -> _Searched:
        if part is None and self._matrix_in_use:
            raise InputError(ready_scores.ONE_SHARD)
        block_bytes = self._device.block_bytes
        results, backlog, rows = part or _Searched([], Backlog(lambda faces: faces.nbytes, Faces.join, block_bytes), 0)
        backlog = backlog.copy()

        def checked() -> Iterator[Faces]:
            nonlocal rows
            for batch in self._reader.read(
                source if isinstance(source, Input) else Input(source, "probes", PROBES), rows
            ):
                self._ranker.check(batch)
                if self._matrix is not None:
                    self._require_rows_of(batch.faces)
                rows += len(batch.usable)
                yield from [batch.kept()] * bool(batch.usable.any())
                progress.advance(len(batch.usable), batch.done)

        results = results + [found for faces in backlog.feed(checked()) for found in self._search(faces)]
        if self._matrix is not None and rows > len(self._matrix):
            raise self._mismatch(rows)
        self._matrix_in_use = self._matrix is not None
        return _Searched(results, backlog, rows)

    def _mismatch(self, rows: int) -> InputError:
        return InputError(f"score_matrix has shape {np.shape(self._matrix)}, but there are {rows:,} probes.")  # type: ignore[arg-type]

    def _search(self, probes: Faces) -> Iterator[dict[str, Any]]:
        options, embedded = self.options, bool(probes.vectors.values.shape[1])
        step = _PROBES_PER_SCAN if embedded else max((1 << 24) // len(self._gallery), 1)
        for start in range(0, len(probes.row), step):
            block, absent = probes.sliced(slice(start, start + step)), 0
            if embedded:
                ranks = self._ranker.rank(block, None, self._device)
            elif self._matrix is None:
                raise InputError("A loaded state does not hold its score_matrix. Update a new evaluator, and merge.")
            elif block.row[-1] >= len(self._matrix):
                raise self._mismatch(block.row[-1] + 1)
            else:
                scores = self._matrix[block.row[0] : block.row[-1] + 1]
                scores = scores.astype(np.result_type(scores, np.float32), copy=False)
                vectors, absent = ready_scores.as_vectors(scores, (block.row[0], 0), options)
                ranks = self._ranker.rank(block, vectors, self._device)
            absences = np.append(absent, np.zeros(len(block.row) - 1, int))
            yield (
                block.keys
                | {"row": block.row, "absent": absences}
                | _per_probe(*ranks, len(block.row), options.ap_rule)
            )

    def _results(self, part: _Searched) -> list[dict[str, Any]]:
        return part.results + [found for faces in part.backlog.rest() for found in self._search(faces)]

    def _report(self, parts: list[_Searched]) -> Report:
        options, starts = self.options, np.cumsum([0, *(part.rows for part in parts)])
        blocks = [
            found | {"row": found["row"] + start}
            for part, start in zip(parts, starts, strict=False)
            for found in self._results(part)
        ]
        if not blocks:
            raise InputError("probes: there is no usable row. Check the input.")
        each = {
            name: (pa.concat_arrays if isinstance(first, pa.Array) else np.concatenate)(
                [block[name] for block in blocks]
            )
            for name, first in blocks[0].items()
        }
        mated = each["mates"] > 0
        if not mated.any():
            example = each["identity"][0].as_py(), self._gallery.faces.keys["identity"][0].as_py()
            raise InputError(
                "No probe has a mate left. One is {!r}, and a gallery row {!r}. Check identities and cameras.".format(
                    *example
                )
            )

        def means(groups: Ints) -> dict[str, Floats]:
            figures = {f"rank@{k}": each["rank"] <= k for k in options.rank} | {"map": each["ap"], "minp": each["inp"]}
            return {
                name: ratio(np.bincount(groups, values * mated), np.bincount(groups, mated))
                for name, values in figures.items()
            }

        listed = {name: each[name] for name in ("row", "identity", "id", "mates")}
        tables = {
            "cmc": cmc_table(np.minimum(each["rank"][mated], max(options.rank) + 1), max(options.rank)),
            "probes": make_table(listed | {name: to_arrow(each[name], mated) for name in ("rank", "ap", "inp")}),
        }
        for column in options.by:
            values, [groups] = unite([each[f"by:{column}"]], [None])
            tables[f"by_{column}"] = slice_table(column, values, {"probes": np.bincount(groups)} | means(groups))
        counts = {
            "gallery": len(self._gallery),
            "junk": self._ranker.junk,
            "probes": len(mated),
            "skipped": int((~mated).sum()),
        }
        if options.missing == "drop":
            counts |= {
                "gallery_dropped": self._gallery.rows - len(self._gallery),
                "probes_dropped": int(starts[-1]) - len(mated),
            }
            counts |= {"scores_dropped": int(each["absent"].sum())}
        left_out = "junk rows, and rows of its identity and camera" if self._ranker.has_cameras else "junk rows"
        notes = [
            f"Each probe ranks the gallery's images without {left_out}. Ties count against it.",
            f"AP is the {options.ap_rule} sum.",
        ]
        notes += [f"{counts['skipped']:,} probes have no mate left, and are skipped."] * bool(counts["skipped"])
        metrics = {name: values.item() for name, values in means(np.zeros(len(mated), int)).items()}
        return Report("retrieval", options.defining(), metrics, counts, tables, notes)

    def _dump(self, part: _Searched) -> Iterator[Record]:
        yield "rows", part.rows
        for found in self._results(part):
            yield "probes", list(found)
            yield from found.items()

    def _load(self, records: Iterator[Record]) -> _Searched:
        _, rows = next(records)
        return _Searched(
            [dict(next(records) for _ in names) for _, names in records], Backlog(len, Faces.join, 0), rows
        )


def _per_probe(probe: Ints, rank: Floats, count: int, ap_rule: str) -> dict[str, Any]:
    """From each mate's rank, in order; a mate without a score has the rank infinity."""
    mates = np.bincount(probe, minlength=count)
    starts = mates.cumsum() - mates
    nth = np.arange(1, len(probe) + 1) - starts[probe]
    precision = nth / rank
    if ap_rule == "trapezoid":
        precision = (precision + np.where(rank == 1, 1, (nth - 1) / np.maximum(rank - 1, 1))) / 2
    padded = np.append(rank, np.inf)
    return {
        "mates": mates,
        "rank": np.minimum(padded[starts], 2**62).astype(np.int64),
        "ap": np.bincount(probe, precision, count) / np.maximum(mates, 1),
        "inp": mates / padded[starts + mates - 1],
    }


@takes(RetrievalJob)
def evaluate_retrieval(gallery: Source, probes: Source, options: RetrievalJob) -> Report:
    """CMC, mAP and mINP, under the camera rule of re-identification, without holding the score matrix.

    Both inputs have the columns `identity` and `embedding`, and optionally `camera` and `id`.
    docs/retrieval.md defines every figure.

    >>> gallery, probes = {"identity": ["a", "b", "a"]}, {"identity": ["a"]}
    >>> round(evaluate_retrieval(gallery, probes, score_matrix=[[3, 2, 1]])["map"], 4)
    0.8333
    """
    same = are_one_input(gallery, probes) and len(set(options.embedding)) == 1
    numbered = same and options.exclude_self
    if options.score_matrix is not None:
        ready_scores.require_one_order_each(gallery, probes, options)
    held = Input(gallery, "gallery", GALLERY, options.gallery_labels, numbered=numbered)
    evaluator = RetrievalEvaluator(held, **options.shared_with(RetrievalOptions))
    if same and options.score_matrix is None and not (options.exclude_self or evaluator._ranker.has_cameras):
        raise InputError(SAME_INPUT)
    report = evaluator.evaluate(Input(probes, "probes", PROBES, options.probe_labels, numbered=numbered))
    if evaluator._matrix is not None and report.counts and report.counts["probes"] != len(evaluator._matrix):
        raise evaluator._mismatch(report.counts["probes"])
    return report
