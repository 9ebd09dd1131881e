"""From batches to opinion scores and predictions."""

from collections.abc import Iterable, Iterator

import numpy as np

from fastmetrics.bootstrap.draws import UNIT, id_column
from fastmetrics.core.arrays import Bools, Floats
from fastmetrics.engine.backlog import Columns
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.intake import Checked, Reader, slices_in
from fastmetrics.engine.state import State
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches
from fastmetrics.quality.options import QualityOptions
from fastmetrics.ranking.scores import as_floats
from fastmetrics.report.slices import slice_columns


def prediction_role(column: str) -> str:
    return f"prediction:{column}"


class OpinionReader(Reader[Columns, State]):
    """Gives the columns "mos", perhaps "mos_ci", and one in each `prediction_role`."""

    def __init__(self, options: QualityOptions) -> None:
        self.options = options
        self._numbers = {"mos": Column(options.mos, numeric=True)}
        for column in options.prediction:
            self._numbers[prediction_role(column)] = Column(column, numeric=True, option="prediction")
        if options.mos_ci:
            self._numbers["mos_ci"] = Column(options.mos_ci, numeric=True)
        self._request = Request.of(self._numbers | slice_columns(options.by) | id_column(options), options)

    @property
    def resamples_rows(self) -> bool:
        return True

    def batches(self, given: Input) -> Iterator[Batch]:
        return batches(given.source, self._request, given.name)

    def unusable(self, batch: Batch, given: Input) -> Bools:
        return np.asarray(np.any([np.isnan(columns.numbers(batch, role)) for role in self._numbers], axis=0))

    def checked(self, batches: Iterable[Batch], given: Input, state: State) -> Iterator[Checked[Columns]]:
        for batch in batches:
            rows = Columns({role: _values(batch, role) for role in self._numbers})
            if UNIT in batch:
                rows[UNIT] = batch.columns[UNIT]
            yield Checked(rows, slices=slices_in(batch, self.options.by))


def _values(batch: Batch, role: str) -> Floats:
    """A copy of the column. A prediction may be infinite, as PSNR is for equal images."""
    values = as_floats(batch, role).astype(np.float64)
    if role in ("mos", "mos_ci"):
        impossible = np.isinf(values)
        if role == "mos_ci":
            impossible |= values < 0
        if impossible.any():
            row = impossible.argmax()
            raise batch.error(role, row, f"{values[row]} is not a possible value. Fix the row.")
    return values
