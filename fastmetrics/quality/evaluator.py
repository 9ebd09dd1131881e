"""Quality: how well does a metric agree with people's opinion scores?"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from fastmetrics.bootstrap.draws import UNIT, units_of_shard
from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError
from fastmetrics.core.rows import Rows
from fastmetrics.core.signatures import takes
from fastmetrics.engine.backlog import Columns
from fastmetrics.engine.evaluator import Evaluator
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.saving import Schema
from fastmetrics.engine.state import State, first_rows, slices_by
from fastmetrics.io import columns
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches
from fastmetrics.quality.charts import CHARTS
from fastmetrics.quality.figures import figures
from fastmetrics.quality.options import QualityOptions
from fastmetrics.quality.reader import OpinionReader
from fastmetrics.quality.report import quality_report
from fastmetrics.report.evaluation_set import Facts
from fastmetrics.report.report import Report
from fastmetrics.report.slices import Slicing, slice_columns, slice_role


@dataclass(kw_only=True)
class QualityState(State):
    blocks: list[Rows] = field(default_factory=list)


class QualityEvaluator(Evaluator[QualityOptions, None, QualityState]):
    """Collects rows through `update`. Ranks need them all, so they are held in memory."""

    schema = Schema("quality", QualityOptions, None, QualityState)
    streamed = Input(None, "data")
    charts = CHARTS
    figures = staticmethod(figures)

    @takes(QualityOptions)
    def __init__(self, options: QualityOptions) -> None:
        self._begin(options, None)

    def _prepare(self) -> None:
        self._reader = OpinionReader(self.options)

    def _absorb(self, state: QualityState, blocks: Iterable[Columns]) -> None:
        state.blocks.extend(blocks)

    def _report(self, states: list[QualityState]) -> Report:
        blocks = [block for state in states for block in state.blocks]
        if not blocks:
            raise InputError("data: there is no usable row. Check the input.")
        slicings = {}
        for column in self.options.by:
            role = slice_role(column)
            values, tables = slices_by(states, column)
            codes = [table[block[role]] for state, table in zip(states, tables, strict=True) for block in state.blocks]
            slicings[column] = Slicing(values, np.concatenate(codes))
        numbers = blocks[0].keys() - map(slice_role, self.options.by)
        rows = {role: np.concatenate([block[role] for block in blocks]) for role in numbers}
        if self.options.bootstrap:
            starts = zip(states, first_rows(states), strict=True)
            rows[UNIT] = np.concatenate(
                [units_of_shard(start)[block[UNIT]] for state, start in starts for block in state.blocks]
            )
        return quality_report(rows, slicings, sum(state.dropped for state in states), self.options)

    @classmethod
    def peek(cls, source: Source, side: int, options: QualityOptions) -> Iterator[object]:
        return OpinionReader(options).batches(Input(source, "data"))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: QualityOptions) -> Iterator[Facts]:
        slices = slice_columns(options.by)
        request = Request.of({"mos": Column(options.mos, numeric=True)} | slices, options)
        for batch in batches(inputs[0], request, "data"):
            yield "rows", [columns.numbers(batch, "mos"), *(columns.keys(batch, role) for role in slices)]


@takes(QualityOptions)
def evaluate_quality(data: Source, options: QualityOptions) -> Report:
    """SROCC, KROCC, and PLCC and RMSE before and after mapping predictions onto the opinion scale.

    `data` has the columns `mos` and `prediction`. docs/quality.md defines every figure.

    >>> report = evaluate_quality({"mos": [1, 2, 4, 5], "prediction": [20, 35, 30, 40]}, mapping="linear")
    >>> report["srocc"], report["discordant"]
    (0.8, 1)
    """
    return QualityEvaluator(**options.shared_with(QualityOptions)).evaluate(data)
