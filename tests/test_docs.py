"""The manual's examples run, and pass a type checker. So does the public surface that they use."""

import inspect
import re
from pathlib import Path

import pytest

import fastmetrics as fm
from fastmetrics.core.declaring import declared
from fastmetrics.tasks import TASKS
from scripts import api_page

ROOT = Path(__file__).parent.parent
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()]


def examples_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert examples_of(page)
    exec(examples_of(page), {})


def test_the_api_page_is_current():
    assert (ROOT / "docs/api.md").read_text("utf-8") == api_page.page(), "Run scripts/manual"


@pytest.mark.slow
def test_examples_and_usual_calls_pass_mypy(tmp_path, python):
    pytest.importorskip("mypy")  # it comes with the `lint` extra, which CI installs
    for page in PAGES:
        (tmp_path / f"page_{page.stem}.py").write_text(examples_of(page))
    python(
        "-m",
        "mypy",
        "--allow-untyped-defs",
        "--allow-untyped-calls",
        *tmp_path.glob("*.py"),
        ROOT / "tests/typed_calls.py",
        cwd=ROOT,
    )


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_help_explains_every_option_and_the_tasks_own_first(task):
    function = getattr(fm, task.function)
    parameters = re.findall(r"^(\w+) : .+\n    \S", inspect.getdoc(function), re.MULTILINE)
    assert parameters == list(inspect.signature(function).parameters)[len(task.inputs) :]
    assert set(parameters) == {option.name for option in declared(task.options)}
    assert parameters[0] in inspect.get_annotations(getattr(fm, task.evaluator).schema.options)
