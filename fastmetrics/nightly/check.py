"""Finding a wrong gate, path or column without computing anything."""

import contextlib
import difflib

from fastmetrics.core.errors import InputError
from fastmetrics.core.figures import Selector
from fastmetrics.io.listing import files_of
from fastmetrics.nightly.job import Job, JobTask
from fastmetrics.tasks import TASKS


def check_job(job: Job) -> dict[str, str]:
    """What is wrong with each task that has a fault."""
    faults = {}
    for name, task in job.tasks.items():
        try:
            _check_gates(task)
            with contextlib.chdir(job.path.parent):
                _check_inputs(task)
        except InputError as error:
            faults[name] = str(error)
    return faults


def _check_gates(task: JobTask) -> None:
    """A slice's value, and a figure that only some data have, can be checked by a run alone."""
    keys = [key for figure in task.figures for key in figure.keys]
    for gate in task.gates:
        key, column, _ = Selector.of(gate)
        if key not in keys:
            nearest = difflib.get_close_matches(key, keys)
            hint = f"The nearest are {', '.join(nearest)}." if nearest else f"See `fastmetrics figures {task.kind}`."
            raise InputError(f"gate {gate!r}: under these options {task.kind} has no figure {key!r}. {hint}")
        if column not in (None, task.options.table_by, *task.options.by):
            raise InputError(f"gate {gate!r}: the task is not sliced by {column!r}. Add it to `by`.")


def _check_inputs(task: JobTask) -> None:
    """Look at the first rows of each file."""
    for source in task.sources().values():
        files_of(source)
    evaluator = TASKS[task.kind].evaluator_class()
    for side, source in enumerate(task.inputs):
        for file in files_of(source) or [source]:
            next(evaluator.peek(file, side, task.options), None)
