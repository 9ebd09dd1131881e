"""Any evaluator as a torchmetrics metric."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import torchmetrics

from fastmetrics.compat.ranks import from_every_rank, gather
from fastmetrics.core.declaring import key_text
from fastmetrics.core.errors import InputError
from fastmetrics.detection.loop import DetectionLoop
from fastmetrics.io.memory import as_values
from fastmetrics.report.report import Report

# For `update(outputs, targets)`: the options that name their columns.
_ARGUMENTS = {
    "classification": ("score", "label"),
    "verification": ("score", "label"),
    "quality": ("prediction", "mos"),
}
_SAMPLE_OPTIONS = {"detection": "image_id", "temporal": "video", "proposals": "video"}  # a sample has many rows there


class Gathering(torchmetrics.Metric):  # type: ignore[misc]
    """A metric whose state is not tensors, and which gathers that from the ranks itself."""

    is_differentiable = False
    full_state_update = False

    def forward(self, *args: Any, **keywords: Any) -> Any:
        """Update, and give the figures of this batch alone."""
        self.update(*args, **keywords)
        alone = self._empty_copy()
        alone.sync_on_compute = alone._to_sync = False
        alone.update(*args, **keywords)
        self._forward_cache = alone.compute()
        return self._forward_cache

    def _empty_copy(self) -> Any:
        other = copy.copy(self)
        other.reset()
        return other

    def _from_ranks[T](self, value: T) -> list[T]:
        return from_every_rank(value, self.process_group) if self.sync_on_compute else [value]


class Metric(Gathering):
    """`compute` gives `Report.flat` as tensors, for `log_dict`; `report` gives the report itself.

    Batches that have ids wait in memory until then, so that a sample which two ranks were given counts once.
    """

    def __init__(self, evaluator: Any, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._empty = copy.copy(evaluator).reset()
        self._evaluator = copy.copy(evaluator)
        self._held: list[Any] = []
        options = evaluator.options
        self._has_many_rows = evaluator.task in _SAMPLE_OPTIONS
        role = _SAMPLE_OPTIONS.get(evaluator.task, "id")
        self._id_column = options.column(role, evaluator.streamed.side) if hasattr(options, role) else role

    def update(self, batch: Any = None, targets: Any = None, **columns: Any) -> None:
        """Takes a batch as the evaluator does; or its columns by keyword; or `(outputs, targets, id=…)`."""
        evaluator = self._evaluator
        if isinstance(evaluator, DetectionLoop):
            evaluator.update(batch, targets, **columns)
            return
        if targets is not None:
            if evaluator.task not in _ARGUMENTS:
                raise InputError(f"{evaluator.task} takes one batch, or its columns by keyword.")
            outputs_name, targets_name = (self._column(role) for role in _ARGUMENTS[evaluator.task])
            batch = {outputs_name: batch, targets_name: targets}
        if columns:
            batch = {**(batch or {}), **columns}
        samples = _copied_samples(batch, self._id_column) if torch.distributed.is_initialized() else None
        if samples is None:
            evaluator.update(batch)
        else:
            self._held += samples

    def _column(self, role: str) -> str:
        name = getattr(self._evaluator.options, role) or role
        return name if isinstance(name, str) else str(name[0])

    def report(self) -> Report:
        """Every rank must call it."""
        ids = [list(map(key_text, np.ravel(part[self._id_column]).tolist())) for part in self._held]
        own = [key for part in ids for key in part]
        ranks = self._from_ranks(own)
        if not self._has_many_rows and any(len(set(keys)) < len(keys) for keys in ranks):
            raise InputError(f"One rank has an {self._id_column!r} twice. Give each sample its own, or none.")
        earlier = set().union(*ranks[: [keys is own for keys in ranks].index(True)])
        evaluator = copy.copy(self._evaluator)
        for part, keys in zip(self._held, ids, strict=True):
            kept = np.flatnonzero([key not in earlier for key in keys])
            if len(kept):
                evaluator.update(part if len(kept) == len(keys) else {name: part[name].take(kept, 0) for name in part})
        report: Report = (gather(evaluator, self.process_group) if self.sync_on_compute else evaluator).compute()
        return report

    def compute(self) -> dict[str, Any]:
        return {name: torch.tensor(value, dtype=torch.float64) for name, value in self.report().flat().items()}

    def reset(self) -> None:
        super().reset()
        self._evaluator = copy.copy(self._empty)
        self._held = []


def _copied_samples(batch: Any, id_column: str) -> list[dict[str, Any]] | None:
    """A batch as dicts of new arrays: one for a table, or one for each image. None if it has no ids."""
    if hasattr(batch, "__arrow_c_stream__"):
        table = pa.table(batch)
        batch = {name: table[name].to_pylist() for name in table.column_names}
    elif isinstance(batch, Mapping) and all(isinstance(value, Mapping) for value in batch.values()):
        batch = [{id_column: image, **arrays} for image, arrays in batch.items()]
    parts = batch if isinstance(batch, list | tuple) else [batch]
    if not all(isinstance(part, Mapping) and id_column in part for part in parts):
        return None
    return [{name: np.array(as_values(column)) for name, column in part.items()} for part in parts]
