"""A look at the first rows of each input, to find a wrong path or column without computing anything."""

import contextlib
import pkgutil

from fastmetrics.core.errors import InputError
from fastmetrics.io.listing import files_of
from fastmetrics.nightly.job import Job
from fastmetrics.nightly.runner import sources_of
from fastmetrics.tasks import TASKS


def check_inputs(job: Job) -> dict[str, str]:
    """What is wrong with each task that has a fault."""
    faults = {}
    for name, task in job.tasks.items():
        try:
            with contextlib.chdir(job.path.parent):
                for source in sources_of(task).values():
                    files_of(source)
                evaluator = pkgutil.resolve_name(f"fastmetrics:{TASKS[task.kind].evaluator}")
                for side, source in enumerate(task.inputs):
                    for file in files_of(source) or [source]:
                        next(evaluator.peek(file, side, task.options), None)
        except InputError as error:
            faults[name] = str(error)
    return faults
