"""What a task was measured on: its truth, labels and identities, and never the model's outputs."""

import hashlib
import itertools

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array
from fastmetrics.io.codebook import digests
from fastmetrics.nightly.job import JobTask
from fastmetrics.nightly.records import StoredReport
from fastmetrics.tasks import TASKS

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def digest_of(task: JobTask) -> str:
    """Equal for the same rows in any order, however they are stored or split into files."""
    evaluator = TASKS[task.kind].evaluator_class()
    sums: dict[str, int] = {}
    for part, columns in evaluator.evaluation_set(task.inputs, task.options):
        rows = np.zeros(len(columns[0]), np.uint64)
        for words in itertools.chain.from_iterable(map(_words, columns)):
            rows = (rows + words + np.uint64(1)) * _MIXER
            rows ^= rows >> np.uint64(29)
        sums[part] = (sums.get(part, 0) + int(rows.sum())) % 2**64
    return hashlib.sha256(repr(sorted(sums.items())).encode()).hexdigest()[:16]


def _words(column: Array | pa.Array) -> list[Array]:
    """A column of text, numbers or vectors, as columns of 64 bits. Numbers count as far as float32 holds them."""
    if isinstance(column, pa.Array):
        return [digests(column)]
    with np.errstate(over="ignore"):
        numbers = np.nan_to_num(column.astype(np.float32) + np.float32(0), nan=-np.inf, neginf=-np.inf)
    return list(numbers.reshape(len(numbers), -1).view(np.uint32).astype(np.uint64).T) if len(numbers) else []


def changed_sizes(report: StoredReport, baseline: StoredReport) -> list[str]:
    """How the counts show two sets to differ. Rows that were dropped belong to the set."""
    changes = []
    for names in TASKS[report.task].options.sizes_of_set:
        now, before = (sum(side.counts.get(name, 0) for name in names) for side in (report, baseline))
        if now != before:
            changes.append(f"{names[0]} went from {before:,} to {now:,}")
    return changes
