"""The command line. Heavy modules are imported inside the commands, to keep --help quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Model-predictive control with learned models.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
Script = Annotated[str, Argument(help="A scenario script, or a name from `mpcrbf list`.")]
Out = Annotated[Path, Option(help="The folder for pictures and other files.")]
Seed = Annotated[int, Option(help="The seed of all randomness.", min=0)]
OUT = Path("mpcrbf-out")


def _columns(what: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = Option(help=f"{what}: names or positions from 0, by commas.")
    return option


@app.command("list")
def list_scenarios() -> None:
    """Describe the bundled scenarios."""
    from .core.tables import text_table
    from .workbench.scripts import bundled, description

    rows = [[name, description(path)] for name, path in bundled().items()]
    typer.echo(text_table(["scenario", "what it shows"], rows, left=2))


@app.command()
def run(scenario: Script, seed: Seed = 0, out: Out = OUT) -> None:
    """Run a scenario, print its metrics and draw it."""
    from .workbench.scripts import blaming, load_scenario, locate

    path = locate(scenario)
    _say(f"Setting up {path.stem}")
    loaded = load_scenario(path)
    _say("Running the closed loop")
    with blaming(path):
        results = loaded.run(seed)
    typer.echo(results)
    results.plot(out / f"{path.stem}.png")


@app.command()
def identify(
    files: Annotated[list[Path], Argument(help="One file for each experiment.")],
    inputs: Annotated[list[str], _columns("The inputs")],
    outputs: Annotated[list[str], _columns("The outputs")],
    disturbances: Annotated[list[str] | None, _columns("The measured disturbances")] = None,
    time: Annotated[list[str] | None, _columns("The time, or the date and the clock")] = None,
    dt: Annotated[float | None, Option(help="The sample time.")] = None,
    dayfirst: Annotated[
        bool | None, Option("--dayfirst/--monthfirst", help="The order in a date.")
    ] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, if it is in doubt.")] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
    lags: Annotated[int | None, Option(help="Past samples of each signal.")] = None,
    populations: Annotated[int | None, Option(help="Local models; 1 is linear.")] = None,
    lead: Annotated[
        bool | None, Option(help="Whether a row's input has acted on its output.")
    ] = None,
    stable: Annotated[bool, Option("--stable/--unstable", help="What kind of plant it is.")] = True,
    seed: Seed = 0,
    out: Out = OUT,
) -> None:
    """Learn a model from files, save it, and draw how far to trust it."""
    from .data.reader import read_data
    from .dynamics import identification

    clock = _split(time)
    experiments = []
    for file in files:
        data = read_data(
            file,
            _split(inputs),
            _split(outputs),
            clock[0] if len(clock) == 1 else clock or None,
            dt,
            disturbances=_split(disturbances),
            dayfirst=dayfirst,
            decimal=decimal,
            sheet=sheet,
        )
        typer.echo(data)
        experiments.append(data)
    model = identification.identify(experiments, lags, populations, seed, lead=lead, stable=stable)
    typer.echo(model)
    model.save(out / f"{files[0].stem}.model.json")
    model.plot(out / f"{files[0].stem}.png")


def _split(values: list[str] | None) -> list[str]:
    """Commas separate names, except inside double quotes."""
    import csv

    return [name for row in csv.reader(values or [], skipinitialspace=True) for name in row]


def _say(message: str) -> None:
    typer.echo(message, err=True)


def main() -> None:
    """Exit status: 0 success, 1 a failed check or requirement, 2 bad usage or input."""
    try:
        app()
    except (OSError, ValueError) as error:
        _say(f"Error: {error}")
        sys.exit(2)
