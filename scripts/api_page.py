"""Print docs/api.md, from the declarations of the tasks, their options and their figures."""

import inspect

import fastmetrics as fm
from fastmetrics.core.declaring import declared
from fastmetrics.core.options import Options
from fastmetrics.tasks import TASKS

COMMON = {option.name: option.help for option in declared(Options)}


def option_lines(options):
    yield "\n| Option | Meaning |\n|---|---|"
    for option in options:
        choices = f" One of {', '.join(f'`{choice}`' for choice in option.choices)}." if option.choices else ""
        yield f"| `{option.name}` | {option.help}{choices}{option.default_text} |"


def lines():
    yield "# API\n\n`scripts/manual` generates this page. On the command line, `by_name` is `--by-name`."
    yield "`fastmetrics figures TASK` lists a task's figures.\n\n## Options of every task"
    yield from option_lines(declared(Options))
    for name, task in TASKS.items():
        yield f"\n## {name}\n\n{task.summary}\n"
        yield f"Call `fm.{task.function}({', '.join(task.inputs)}, **options)`."
        yield f"To [stream](streaming.md), use `fm.{task.evaluator}`."
        yield from option_lines(own for own in declared(task.options) if COMMON.get(own.name) != own.help)
    of_tasks = {own for task in TASKS.values() for own in (task.function, task.evaluator)}
    yield "\n## Other names\n\n| Name | Does |\n|---|---|"
    for name in sorted(set(fm.__all__) - of_tasks):
        if callable(value := getattr(fm, name)):
            summary = " ".join((inspect.getdoc(value) or "").partition("\n\n")[0].split())
            yield f"| `fm.{name}` | {summary.replace('|', '&#124;')} |"


def page():
    return "\n".join(lines()) + "\n"


if __name__ == "__main__":
    print(page(), end="")
