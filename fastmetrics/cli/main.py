"""The `fastmetrics` command. Exit codes: 0 success, 1 a gate failed, 2 wrong usage, 3 bad input or a failure."""

import atexit
import gc
import io
import os
import sys
from typing import NoReturn

import click

from fastmetrics import __version__
from fastmetrics.cli import nightly, tools
from fastmetrics.cli.task_command import task_command
from fastmetrics.core.errors import InputError, OptionError, printable
from fastmetrics.tasks import TASKS


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="fastmetrics")
def cli() -> None:
    """Exact, high-throughput model evaluation."""


for command in (*(task_command(name, task) for name, task in TASKS.items()), *tools.COMMANDS, *nightly.COMMANDS):
    cli.add_command(command)


def main() -> NoReturn:
    # Imports make many objects and little garbage. Searching them, now and at exit, is a third of a small job.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Windows would redirect in a code page that lacks most letters
    try:
        sys.exit(cli.main(prog_name="fastmetrics", standalone_mode=False, windows_expand_args=False) or 0)
    except click.ClickException as error:
        error.show()
        if "unexpected extra argument" in error.message:
            click.echo("If these come from a glob, put it in quotes.", err=True)
        sys.exit(error.exit_code)
    except click.Abort:
        click.echo("Interrupted.", err=True)
        os._exit(130)  # a normal exit would wait for any thread that is compiling
    except OptionError as error:
        _fail(str(error), 2)
    except (InputError, OSError) as error:
        _fail(str(error), 3)
    except MemoryError:
        _fail("out of memory. Lower `memory` or `threads`, or free some.", 3)
    except Exception:  # a fault of ours: keep the traceback, but not Python's exit code
        sys.excepthook(*sys.exc_info())
        sys.exit(3)


def _fail(message: str, code: int) -> NoReturn:
    click.echo(f"Error: {printable(message)}", err=True)
    sys.exit(code)
