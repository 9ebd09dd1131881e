"""All pairs: exact TAR at FAR over every unordered pair of a set of embeddings."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.cluster import divided, worker_settings
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.backlog import Backlog
from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.core.options import Source, takes
from fastmetrics.core.progress import Progress
from fastmetrics.evaluator import Evaluator, Facts
from fastmetrics.face.faces import PROBES, FaceReader, Faces, Input, identities_in
from fastmetrics.face.far import OperatingPoint, allowed_accepts, far_notes, overall, resolvable
from fastmetrics.face.identities import refuse_look_alikes
from fastmetrics.face.options import AllPairsJob, AllPairsOptions
from fastmetrics.face.rates import points_at, rates_at, roc_columns
from fastmetrics.face.triangle import Triangle
from fastmetrics.io.arrow import make_table, take
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.state import Record
from fastmetrics.ranking.points import count_above, highest
from fastmetrics.ranking.runs import Ranking
from fastmetrics.report.report import Report
from fastmetrics.report.slices import ratio, slice_table, unite
from fastmetrics.search.devices import device_of
from fastmetrics.search.exact import Vectors

_RESAMPLES = 1000


class _Held(NamedTuple):
    blocks: list[Faces]
    backlog: Backlog[Faces]
    rows: int  # dropped ones included
    width: int | None


class _Plan(NamedTuple):
    blocks: list[Vectors]
    triangle: Triangle
    keys: dict[str, pa.Array]
    numbers: Ints  # of the rows in their input
    person: Ints
    slices: dict[str, tuple[pa.Array, list[Ints]]]
    fars: Sequence[float]
    deepest: int  # the most false accepts that any FAR allows
    impostors: int
    dropped: int


class AllPairsEvaluator(Evaluator[AllPairsOptions, _Held]):
    """Collects embeddings through `update`, and compares them all in `compute`."""

    task = "all-pairs"
    options_type = AllPairsOptions

    @takes(AllPairsOptions)
    def __init__(self, options: AllPairsOptions) -> None:
        self._begin(options, {})

    def _begin(self, options: AllPairsOptions, fixed: dict[str, Any]) -> None:
        super()._begin(options, fixed)
        self._files: list[tuple[Source, int | None]] = []

    @classmethod
    def peek(cls, source: Source, side: int, options: AllPairsJob) -> Iterator[object]:
        return FaceReader(options, embeddings=True).read(Input(source, "embeddings", PROBES, options.labels))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: AllPairsJob) -> Iterator[Facts]:
        return identities_in(Input(inputs[0], "embeddings", PROBES, options.labels), options)

    def _extend(self, part: _Held | None, source: Source, progress: Progress) -> _Held:
        empty = Backlog(lambda faces: faces.nbytes, Faces.join, device_of(self.options).block_bytes)
        blocks, backlog, rows, width = part or _Held([], empty, 0, None)
        reader, backlog = FaceReader(self.options, embeddings=True, width=width), backlog.copy()
        lent = isinstance(source, Input)  # by `evaluate_all_pairs`, whose caller cannot change the arrays meanwhile

        def checked() -> Iterator[Faces]:
            nonlocal rows
            for batch in reader.read(source if lent else Input(source, "embeddings", PROBES), rows):
                rows += len(batch.usable)
                yield from [batch.kept()] * bool(batch.usable.any())

        blocks = blocks + [faces if lent else Faces.join([faces]) for faces in backlog.feed(checked())]
        return _Held(blocks, backlog, rows, reader.width)

    def _update_on_cluster(self, source: Source, place: int | None) -> None:
        """Any pair of rows may meet, so every worker reads them all, and the triangle is what gets divided."""
        [whole] = divided(source, 1)
        self._update_here(source, place)
        self._files.append((whole, place))

    @classmethod
    def _scan_share(cls, common: Any, share: slice) -> Any:
        options, files = common
        evaluator = cls(**options | worker_settings())
        for source, place in files:
            evaluator.update(source, shard=place)
        plan = evaluator._plan(evaluator._parts())
        ranking = plan.triangle.run(plan.blocks, Progress("", enabled=False), share)
        runs: Any = [[{name: np.array(column[:]) for name, column in run.items()} for run in side] for side in ranking]
        return [(Ranking(*runs), plan.triangle.hardest)]

    def _scan(self, plan: _Plan) -> Ranking:
        options = self.options
        if options.cluster is None:
            with Progress(self.task, enabled=options.progress) as progress:
                return plan.triangle.run(plan.blocks, progress)
        if len(self._shards) != len({place for _, place in self._files}):
            raise OptionError("cluster: workers cannot read the rows of a merged state. Pass the files to `update`.")
        count = self._cluster.slots
        common = options.defining() | options.hardware() | options.for_reading(), self._files
        shares = self._cluster.tree(
            self._scan_share, operator.add, common, [slice(i, None, count) for i in range(count)]
        )
        for _, hardest in shares:
            plan.triangle.consider(*hardest)
        return Ranking.union(ranking for ranking, _ in shares)

    def _plan(self, parts: list[_Held]) -> _Plan:
        options, starts = self.options, np.cumsum([0, *(part.rows for part in parts)])
        held = [
            faces._replace(row=faces.row + start)
            for part, start in zip(parts, starts, strict=False)
            for faces in part.blocks + part.backlog.rest()
        ]
        if len({faces.vectors.values.shape[1] for faces in held}) != 1:
            raise InputError("embeddings: there is no usable row, or the shards' widths differ. Check the input.")
        keys = {role: pa.concat_arrays([faces.keys[role] for faces in held]) for role in held[0].keys}
        people = Codebook()
        person = people.add(keys["identity"])
        refuse_look_alikes(people, options)
        person[person == ABSENT] = person.max() + 1 + np.arange(keys["identity"].null_count)
        genuine, impostors = (int(count[0]) for count in _pair_counts(person, np.zeros_like(person)))
        if not genuine or not impostors:
            raise InputError(
                f"embeddings: there is no {'impostor' if genuine else 'genuine'} pair. Check the identities."
            )

        fars = options.far if options.far is not None else resolvable(impostors)[3 * (impostors >= 10**7) :]
        deepest = max((allowed_accepts(far, impostors) or 0 for far in fars), default=0)
        slices = {f"by:{column}": unite([keys[f"by:{column}"]], [None]) for column in options.by}
        triangle = Triangle(
            person, {view: codes for view, (_, [codes]) in slices.items()}, max(deepest + 1, options.hardest), options
        )
        blocks = [faces.vectors for faces in held]
        numbers, dropped = np.concatenate([faces.row for faces in held]), int(starts[-1]) - len(person)
        return _Plan(blocks, triangle, keys, numbers, person, slices, fars, deepest, impostors, dropped)

    def _report(self, parts: list[_Held]) -> Report:
        _, triangle, keys, numbers, person, slices, fars, deepest, impostors, dropped = plan = self._plan(parts)
        options, ranking = self.options, self._scan(plan)
        points = points_at(ranking, fars, impostors)
        metrics, counts = overall(rates_at(ranking, points, impostors=np.array([impostors])), points, options.sign)
        metrics |= _intervals(ranking, points, person.max() + 1, options.confidence)
        counts = {"embeddings": len(person), "identities": int(person.max()) + 1} | counts
        counts |= {"dropped": dropped} if options.missing == "drop" else {}
        tables = {"roc": _curve(ranking, deepest, impostors, options.sign)}
        for name, pairs in zip(("worst_genuine", "worst_impostors"), triangle.hardest, strict=True):
            sides = {"left": pairs.probe, "right": pairs.row}
            named = {
                f"{side}_{role}": take(keys[role], rows) for role in ("identity", "id") for side, rows in sides.items()
            }
            tables[name] = make_table(
                {"score": options.sign * pairs.score} | {f"{s}_row": numbers[rows] for s, rows in sides.items()} | named
            )
        for view, (values, [codes]) in slices.items():
            figures = rates_at(ranking, points, view, len(values) + 1, np.append(_pair_counts(person, codes)[1], 0))
            tables[view.replace(":", "_", 1)] = slice_table(
                view[3:], values, {name: own[:-1] for name, own in figures.items()}
            )
        notes = [
            f"Each pair counts once. It is accepted at a score {'>' if options.sign > 0 else '<'} the threshold.",
            f"The {options.confidence * 100:g}% intervals of TAR resample identities, {_RESAMPLES:,} times "
            "with a fixed seed. They hold the threshold fixed, so they leave out its own uncertainty.",
            *far_notes(fars, impostors, "impostor pairs"),
            *["A slice has the pairs that lie wholly within it, at the overall thresholds."] * bool(options.by),
        ]
        return Report("all-pairs", options.defining(), metrics, counts, tables, notes)

    def _dump(self, part: _Held) -> Iterator[Record]:
        yield "rows", part.rows
        for faces in part.blocks + part.backlog.rest():
            yield "faces", list(faces.stored())
            yield from faces.stored().items()

    def _load(self, records: Iterator[Record]) -> _Held:
        _, rows = next(records)
        blocks = [Faces.restore(dict(next(records) for _ in names)) for _, names in records]
        return _Held(blocks, Backlog(len, Faces.join, 0), rows, None)


def _pair_counts(person: Ints, slices: Ints) -> tuple[Ints, Ints]:
    """The genuine and impostor pairs within each slice."""
    cells, sizes = np.unique((slices.astype(np.int64) << 32) + person, return_counts=True)
    rows, genuine = np.bincount(slices), np.zeros(slices.max() + 1, np.int64)
    np.add.at(genuine, cells >> 32, sizes * (sizes - 1) // 2)
    return genuine, rows * (rows - 1) // 2 - genuine


def _intervals(ranking: Ranking, points: list[OperatingPoint], people: int, confidence: float) -> dict[str, float]:
    """A bootstrap over the identities that have genuine pairs. Those with equal counts are drawn as one kind."""
    counts = count_above(ranking.positives, np.array([point.cut for point in points]), "person", people)
    counts, intervals = counts[counts[:, -1] > 0], dict[str, float]()
    for i, (name, cut) in enumerate(points):
        kinds, sizes = np.unique(counts[:, i] + 1j * counts[:, -1], return_counts=True)
        draws = np.random.default_rng(0).multinomial(len(counts), sizes / len(counts), _RESAMPLES)
        ends = np.quantile((draws @ kinds.real) / (draws @ kinds.imag), [(1 - confidence) / 2, (1 + confidence) / 2])
        intervals |= {
            f"tar_{end}@{name}": np.nan if np.isnan(cut) else float(value)
            for end, value in zip(("low", "high"), ends, strict=True)
        }
    return intervals


def _curve(ranking: Ranking, deepest: int, impostors: int, sign: int) -> pa.Table:
    """The ROC up to the highest FAR asked for, at a thousand points spread for a logarithmic axis."""
    places = np.unique(np.geomspace(1, deepest + 1, 1000).round().astype(np.int64) - 1)
    cuts: Floats = np.unique(highest(ranking.negatives, places))[::-1]
    true, false = (count_above(runs, cuts)[0] for runs in ranking)
    return make_table(roc_columns(ratio(true[:-1], true[-1]), false[:-1] / impostors, cuts, sign))


@takes(AllPairsJob)
def evaluate_all_pairs(embeddings: Source, options: AllPairsJob) -> Report:
    """Exact TAR at each FAR over every unordered pair, with intervals and the hardest pairs.

    `embeddings` has the columns `identity` and `embedding`, and optionally `id`.
    docs/verification.md defines every figure.

    >>> faces = {"identity": ["a", "a", "b", "b"], "embedding": [[9, 0], [9, 1], [0, 9], [9, 8]]}
    >>> evaluate_all_pairs(faces, far=0)["tar@far=0.0"]
    0.5
    """
    evaluator = AllPairsEvaluator(**options.shared_with(AllPairsOptions))
    return evaluator.evaluate(Input(embeddings, "embeddings", PROBES, options.labels))
