"""The command line. Heavy modules are imported inside the commands, to keep --help quick."""

import sys

import typer

from .export import export
from .identify import identify
from .output import say
from .scenarios import check, list_scenarios, run, tune

app = typer.Typer(
    help="Model-predictive control with learned models.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("list")(list_scenarios)
for command in (run, tune, check, export, identify):
    app.command()(command)


def main() -> None:
    """Exit status: 0 success, 1 a failed run, check or requirement, 2 bad usage or input."""
    try:
        app()
    except (ModuleNotFoundError, OSError, ValueError) as error:
        say(f"Error: {error}")
        sys.exit(2)
