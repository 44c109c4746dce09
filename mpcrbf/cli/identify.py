"""The command that learns a model from files."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .options import OUT, Out, Seed, by_commas
from .output import claim, deliver


def columns(what: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = Option(help=f"{what}: names or positions from 0, by commas.")
    return option


def identify(
    files: Annotated[list[Path], Argument(help="One file for each experiment.")],
    inputs: Annotated[list[str], columns("The inputs")],
    outputs: Annotated[list[str], columns("The outputs")],
    disturbances: Annotated[list[str] | None, columns("The measured disturbances")] = None,
    time: Annotated[list[str] | None, columns("The time, or the date and the clock")] = None,
    dt: Annotated[float | None, Option(help="The sample time.")] = None,
    dayfirst: Annotated[
        bool | None, Option("--dayfirst/--monthfirst", help="The order in a date.")
    ] = None,
    format: Annotated[
        str | None, Option(help="Of the times: as for strptime, or mm:ss, hh:mm, serial, number.")
    ] = None,
    tag: Annotated[str | None, Option(help="In a list of values: the column of tags.")] = None,
    value: Annotated[str | None, Option(help="Likewise, the column of values.")] = None,
    quality: Annotated[str | None, Option(help="The column of quality codes.")] = None,
    good: Annotated[list[str] | None, Option(help="The codes to keep, by commas.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, if it is in doubt.")] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
    lags: Annotated[int | None, Option(help="Past samples of each signal.")] = None,
    populations: Annotated[int | None, Option(help="Local models; 1 is linear.")] = None,
    lead: Annotated[
        bool | None, Option(help="Whether a row's input has acted on its output.")
    ] = None,
    stable: Annotated[
        bool | None, Option("--stable/--unstable", help="What kind of plant it is.")
    ] = None,
    effort: Annotated[
        float, Option(help="Multiplies the work on networks; 0 tries none.", min=0)
    ] = 1.0,
    seed: Seed = 0,
    out: Out = OUT,
) -> None:
    """Learn a model from files, save it, and draw how far to trust it."""
    from ..data.reading.reader import read_data
    from ..identification.identify import identify as fit_model

    clock = by_commas(time)
    saved = out / f"{files[0].stem}.model.json"
    written = claim(out, f"{files[0].stem}-validation", saved)
    experiments = []
    for file in files[1:]:
        if not file.exists():
            raise ValueError(f"There is no file {str(file)!r}. Separate column names by commas.")
    for file in files:
        data = read_data(
            file,
            by_commas(inputs),
            by_commas(outputs),
            clock[0] if len(clock) == 1 else clock or None,
            dt,
            disturbances=by_commas(disturbances),
            dayfirst=dayfirst,
            format=format,
            tag=tag,
            value=value,
            quality=quality,
            good=by_commas(good) or None,
            decimal=decimal,
            sheet=sheet,
        )
        typer.echo(data)
        experiments.append(data)
    model = fit_model(experiments, lags, populations, seed, lead=lead, stable=stable, effort=effort)
    deliver(model, written, failed=False, writers={saved: model.save})
