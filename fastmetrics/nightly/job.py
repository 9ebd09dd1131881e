"""The job file."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from fastmetrics.core.declaring import Confidence, Source, declared
from fastmetrics.core.errors import OptionError
from fastmetrics.core.figures import Figure, find_figure
from fastmetrics.core.options import Options
from fastmetrics.tasks import TASKS

_REPLICATES = 1000  # for a gate with a confidence
_Allowance = Annotated[float, msgspec.Meta(ge=0)]


class Gate(msgspec.Struct, forbid_unknown_fields=True):
    min: float | None = None
    max: float | None = None
    max_drop: _Allowance | None = None
    max_drop_pct: _Allowance | None = None
    confidence: Confidence | None = None  # with which a limit must be past for the gate to fail

    def rules(self) -> dict[str, float]:
        limits = msgspec.structs.asdict(self).items()
        return {name: limit for name, limit in limits if limit is not None and name != "confidence"}


class JobTask(NamedTuple):
    kind: str
    inputs: list[Any]
    given: dict[str, Any]  # the options, as written
    options: Options
    gates: dict[str, Gate]
    same_data: bool  # whether the baseline must have been measured on the same evaluation set

    @property
    def figures(self) -> list[Figure]:
        return TASKS[self.kind].figures(self.options)

    def digest_of_set(self) -> str:
        """It reads the truth, labels or identities once more."""
        from fastmetrics.report.evaluation_set import digest_of

        return digest_of(TASKS[self.kind].evaluator_class().evaluation_set(self.inputs, self.options))

    def sources(self) -> dict[str, Source]:
        """All that it reads, by name."""
        return dict(zip(TASKS[self.kind].inputs, self.inputs, strict=True)) | self.options.sources()


class _File(msgspec.Struct, forbid_unknown_fields=True):
    tasks: Annotated[dict[str, dict[str, Any]], msgspec.Meta(min_length=1)]
    out: str = "results"
    baseline: str = "baseline.json"


class Job(NamedTuple):
    path: Path  # absolute; every other path is relative to its folder
    out: Path
    baseline: Path
    tasks: dict[str, JobTask]


def load_job(path: Path) -> Job:
    try:
        file = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), _File)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise OptionError(f"{path}: {error}.") from None
    tasks = {}
    for name, table in file.tasks.items():
        try:
            if not re.fullmatch(r"\w[\w-]{0,99}", name):
                raise OptionError("the name becomes a folder's, so use only letters, digits, _ and -.")
            tasks[name] = _task(dict(table))
        except OptionError as error:
            raise OptionError(f"{path}, task {name!r}: {error}") from None
    path = path.absolute()
    return Job(path, path.parent / file.out, path.parent / file.baseline, tasks)


def _task(table: dict[str, Any]) -> JobTask:
    kind = table.pop("task", None)
    if not isinstance(kind, str) or kind not in TASKS:
        raise OptionError(f"`task` is {kind!r}. Choose from {', '.join(TASKS)}.")
    task = TASKS[kind]
    known = {"gates", "same_data", *task.inputs, *(option.name for option in declared(task.options))}
    if unknown := [key for key in table if key not in known]:
        key = unknown[0]
        raise OptionError(f"{key!r} is not a key of {kind}.{_nearest(key, known)}")
    for name in task.inputs:
        if name not in table:
            raise OptionError(f"the input {name!r} is missing. Add its path.")
    inputs = [table.pop(name) for name in task.inputs]
    gates = table.pop("gates", {})
    if not isinstance(gates, dict):
        raise OptionError("`gates` must be a table.")
    if not isinstance(same_data := table.pop("same_data", True), bool):
        raise OptionError("`same_data` must be true or false.")
    needs_replicates = any(isinstance(rules, dict) and "confidence" in rules for rules in gates.values())
    if needs_replicates and not table.setdefault("bootstrap", _REPLICATES):
        raise OptionError("a gate with `confidence` needs replicates. Leave out `bootstrap = 0`.")
    options = task.options(**table)
    options.refuse_idle()
    checked = {selector: _gate(selector, rules, task.figures(options)) for selector, rules in gates.items()}
    return JobTask(kind, inputs, table, options, checked, same_data)


def _gate(selector: str, table: Any, figures: list[Figure]) -> Gate:
    try:
        gate = msgspec.convert(table, Gate)
    except msgspec.ValidationError as error:
        raise OptionError(
            f"gate {selector!r}: {error}. Use min, max, max_drop, max_drop_pct and confidence; quote a key with a dot."
        ) from None
    if not gate.rules() or any(limit != limit for limit in gate.rules().values()):
        raise OptionError(f"gate {selector!r} has no limit. Give it min, max, max_drop or max_drop_pct.")
    figure = find_figure(figures, selector)  # a run fails the gate of one that it lacks
    if figure and figure.better == "neither" and gate.rules().keys() - {"min", "max"}:
        raise OptionError(
            f"gate {selector!r}: this figure is neither better high nor low, so it cannot drop. Use min and max."
        )
    if figure and gate.confidence and not figure.resampled:
        raise OptionError(f"gate {selector!r}: this figure has no interval. Leave out `confidence`.")
    return gate


def _nearest(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), 1)
    return f" Is {close[0]!r} meant?" if close else ""
