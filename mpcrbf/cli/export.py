"""The command that writes a controller as C."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from .options import OUT, Out
from .scenarios import load


def export(
    source: Annotated[str, Argument(help="A scenario, or a .json file from `controller.save`.")],
    controller: Annotated[
        str | None, Option(help="Which of a scenario's; by default the first.")
    ] = None,
    name: Annotated[str, Option(help="What the files and the C names start with.")] = "controller",
    out: Out = OUT,
) -> None:
    """Write a controller as C, with a self-test."""
    if Path(source).suffix.lower() == ".json":
        chosen = _saved(source)
    else:
        scenario = load(source)[0]
        chosen = scenario.controllers[scenario.controller_name(controller)]
    if not hasattr(chosen, "export_c"):
        raise ValueError(
            f"A {type(chosen).__name__} is Python code. Choose another `--controller`."
        )
    typer.echo(chosen.export_c(out, name))


def _saved(path: str) -> Any:
    import mpcrbf

    from ..core.controller import CodeNeededError

    try:
        return mpcrbf.load_controller(path, on_failure=None)
    except CodeNeededError as error:
        raise ValueError(f"{error} Do that in a scenario script, and export that.") from None
