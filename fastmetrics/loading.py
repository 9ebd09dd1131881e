"""Opening a saved state of any task, in any format."""

import os
from typing import Any

from fastmetrics.core.errors import InputError
from fastmetrics.engine.evaluator import Evaluator
from fastmetrics.engine.saving import task_of
from fastmetrics.io.state import StateFile
from fastmetrics.tasks import TASKS


def load_state(path: str | os.PathLike[str] | bytes, **settings: Any) -> Evaluator[Any, Any, Any]:
    """The evaluator that `save` wrote, ready to update, merge or compute.

    Parameters
    ----------
    path : the file; or what `to_bytes` gave
    settings : options that do not shape the result, such as `threads`, `memory` and `device`
    """
    file = StateFile(path)
    if file.format > 1:
        evaluator = _evaluator_of(task_of(file), file)
        return evaluator.from_contents(evaluator.schema.read(file, settings))

    from fastmetrics import format1  # which imports every task

    evaluator = _evaluator_of(format1.read_task(file), file)
    return evaluator.from_contents(format1.read_contents(file, evaluator.schema, settings))


def _evaluator_of(task: str, file: StateFile) -> type[Evaluator[Any, Any, Any]]:
    if task not in TASKS:
        raise InputError(f"{file} is a state of the unknown task {task!r}. Upgrade fastmetrics.")
    return TASKS[task].evaluator_class()
