"""The command line. Heavy modules are imported inside the commands, to keep --help quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
Out = Annotated[Path, typer.Option(help="The folder for pictures and other files.")]
OUT = Path("mpcrbf-out")


@app.command()
def run(scenario: str, seed: int = 0, out: Out = OUT) -> None:
    """Run a scenario, print its metrics and draw it."""
    import runpy

    from . import __path__ as folders

    path = (
        Path(scenario)
        if Path(scenario).is_file()
        else Path(folders[-1], "scenarios", f"{scenario}.py")
    )
    typer.echo(f"Setting up {path.stem}: exciting the plant and learning its model", err=True)
    loaded = runpy.run_path(str(path))["scenario"]
    typer.echo("Running the closed loop", err=True)
    results = loaded.run(seed)
    typer.echo(results)
    results.plot(out / f"{path.stem}.png")


@app.command()
def identify(
    file: Path,
    inputs: Annotated[str, typer.Option()],
    outputs: Annotated[str, typer.Option()],
    dt: float = 1.0,
    out: Out = OUT,
) -> None:
    """Learn a model from a file, save it and draw its free run."""
    from .core.figures import picture
    from .data.reader import read_data
    from .dynamics import identification

    data = read_data(file, inputs.split(","), outputs.split(","), dt)
    model = identification.identify(data)
    model.save(out / f"{file.stem}.model.json")
    picture(
        lambda f: f.subplots().plot(data.y, "k", model.simulate(data)),
        (9, 3),
        out / f"{file.stem}.png",
    )
    typer.echo(model)


def main() -> None:
    try:
        app()
    except (OSError, ValueError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
