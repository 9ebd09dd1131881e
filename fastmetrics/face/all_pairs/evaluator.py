"""The evaluator and the function."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import OptionError
from fastmetrics.core.options import Place
from fastmetrics.core.progress import Progress
from fastmetrics.core.signatures import takes
from fastmetrics.engine.cluster import divided, worker_settings
from fastmetrics.engine.evaluator import Evaluator
from fastmetrics.engine.fields import from_bytes, to_bytes
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.saving import Schema, keeper
from fastmetrics.face.all_pairs.charts import CHARTS
from fastmetrics.face.all_pairs.figures import figures
from fastmetrics.face.all_pairs.options import AllPairsJob, AllPairsOptions
from fastmetrics.face.all_pairs.pair_scores import PairScores
from fastmetrics.face.all_pairs.population import Population, SetState
from fastmetrics.face.all_pairs.report import all_pairs_report
from fastmetrics.face.all_pairs.triangle import Triangle
from fastmetrics.face.faces import Faces
from fastmetrics.face.reader import PROBES, FaceReader
from fastmetrics.report.evaluation_set import Facts
from fastmetrics.report.report import Report
from fastmetrics.search.devices import device_of

_SHARE_PER_STORE = 0.25  # of the memory budget

type _Files = list[tuple[Input, int | None]]  # each update on a cluster, and its shard


class AllPairsEvaluator(Evaluator[AllPairsOptions, None, SetState]):
    """Collects embeddings through `update`, and compares them all in `compute`."""

    schema = Schema("all-pairs", AllPairsOptions, None, SetState)
    streamed = Input(None, "embeddings", PROBES)
    charts = CHARTS
    figures = staticmethod(figures)
    _saves_place_in_reading = False
    _borrows_arrays = False  # where the caller cannot change them before the report, they need no copy

    @takes(AllPairsOptions)
    def __init__(self, options: AllPairsOptions) -> None:
        self._begin(options, None)

    def _prepare(self) -> None:
        self._reader = FaceReader(self.options, embeddings=True)
        self._files: _Files = []

    def _block_bytes(self) -> int:
        return device_of(self.options).block_bytes

    def _absorb(self, state: SetState, blocks: Iterable[Faces]) -> None:
        state.blocks.extend(block if self._borrows_arrays else Faces.join([block]) for block in blocks)

    def _report(self, states: list[SetState]) -> Report:
        population = Population.of(states, self.options)
        scores = self._compare_here(population) if self.options.cluster is None else self._compare_on_cluster()
        return all_pairs_report(population, scores, self.options)

    def _compare_here(self, population: Population, share: slice = slice(None)) -> PairScores:
        """`share` picks some of the triangle's bands."""
        scores = PairScores()
        checkpoint = self._checkpoint
        if checkpoint:
            checkpoint.restore(scores)
        triangle = Triangle(population, scores, self._room(_SHARE_PER_STORE), self.options)
        bands = range(len(triangle.bands))[share]
        with Progress(self.task, enabled=self.options.progress) as progress:
            for leg in checkpoint.legs(bands, scores) if checkpoint else [bands]:
                triangle.run(leg, progress)
        triangle.finish()
        return scores

    # On a cluster any two rows may meet. So every worker reads them all, and the triangle is what gets divided.

    def _read_on_cluster(self, given: Input, place: Place, files: tuple[str, ...]) -> None:
        [whole] = divided(given, 1)
        self._read_here(given, place, files)
        self._files.append((whole, place.number))

    def _compare_on_cluster(self) -> PairScores:
        options, cluster = self.options, self._cluster
        if len(self._parts) != len({place for _, place in self._files}):
            raise OptionError("cluster: workers cannot read the rows of a merged state. Pass the files to `update`.")
        common = options.defining() | options.hardware() | options.for_reading(), self._files
        count = cluster.slots
        shares = [slice(first, None, count) for first in range(count)]
        results = cluster.tree(self._compare_share, operator.add, common, shares)
        return PairScores.union(
            [from_bytes(PairScores, result, keeper(options)) for result in results], options.hardest
        )

    @classmethod
    def _compare_share(cls, common: tuple[dict[str, Any], _Files], share: slice) -> list[bytes]:
        options, files = common
        evaluator = cls(**options | worker_settings())
        evaluator._borrows_arrays = True
        for given, place in files:
            evaluator.update(given, shard=place)
        return [to_bytes(evaluator._compare_here(Population.of(evaluator._states(), evaluator.options), share))]

    @classmethod
    def peek(cls, source: Source, side: int, options: AllPairsJob) -> Iterator[object]:
        return FaceReader(options, embeddings=True).peek(_input_of(source, options))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: AllPairsJob) -> Iterator[Facts]:
        return FaceReader(options, embeddings=False).evaluation_set(_input_of(inputs[0], options))


def _input_of(source: Source, options: AllPairsJob) -> Input:
    return AllPairsEvaluator.streamed._replace(source=source, labels=options.labels)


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
    evaluator._borrows_arrays = True
    return evaluator.evaluate(_input_of(embeddings, options))
