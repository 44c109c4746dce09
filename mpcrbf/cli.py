"""The command line. Heavy modules are imported inside the commands, to keep --help quick."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from .reporting.out_folder import OutFiles
    from .reporting.report import Reportable
    from .simulation.scenario import Scenario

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
Workers = Annotated[int | None, Option(help="Processes; by default all cores, for a long job.")]
Cluster = Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")]
OUT = Path("mpcrbf-out")


def _columns(what: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = Option(help=f"{what}: names or positions from 0, by commas.")
    return option


@app.command("list")
def list_scenarios() -> None:
    """Describe the bundled scenarios."""
    from .reporting.tables import text_table
    from .workbench.scripts import bundled, description

    rows = [[name, description(path)] for name, path in bundled().items()]
    typer.echo(text_table(["scenario", "what it shows"], rows, left=2))


@app.command()
def run(
    scenario: Script,
    trials: Annotated[int | None, Option(help="Repeat over this many seeds.")] = None,
    seed: Seed = 0,
    workers: Workers = None,
    cluster: Cluster = None,
    out: Out = OUT,
) -> None:
    """Run a scenario, print its metrics and draw it."""
    from .workbench.scripts import blaming, locate
    from .workbench.trials import run_trials

    files = _claim(out, locate(scenario).stem + ("" if trials is None else "-trials"))
    loaded, path = _load(scenario)
    if trials is not None:
        _say(f"Running {trials:,} trials")
        found = run_trials(loaded, trials, seed, workers=workers, cluster=cluster)
        return _deliver(found, files, failed=bool(found.unmet or any(found.failures.values())))
    _say("Running the closed loop")
    with blaming(path):
        results = loaded.run(seed)
    _deliver(results, files, failed=bool(results.unmet or results.failures))


@app.command()
def tune(
    scenario: Script,
    controller: Annotated[str | None, Option(help="Which to tune; by default the first.")] = None,
    metric: Annotated[
        str, Option(help="What to lower: iae, cost, economic_cost, travel, ...")
    ] = "iae",
    require: Annotated[list[str] | None, Option(help="A ceiling, as in overshoot=5.")] = None,
    search: Annotated[
        list[str] | None, Option("--range", help="What to search, as in horizon=5:40.")
    ] = None,
    candidates: Annotated[int, Option(help="The most settings to try.")] = 200,
    seeds: Annotated[int, Option(help="Runs for each candidate.")] = 5,
    seed: Seed = 0,
    workers: Workers = None,
    cluster: Cluster = None,
    out: Out = OUT,
) -> None:
    """Search a controller's settings. Ctrl-C keeps the best so far."""
    from .workbench import tuning

    requirements = {name: ends[0] for name, ends in _assignments(require, "overshoot=5").items()}
    ranges = {name: (e[0], e[1]) for name, e in _assignments(search, "horizon=5:40").items()}
    loaded, path = _load(scenario)
    chosen = loaded.controllers.get(controller or next(iter(loaded.controllers)))
    saved = [out / f"{path.stem}-tuned.controller.json"] * hasattr(chosen, "save")
    files = _claim(out, f"{path.stem}-tuning", *saved)
    _say("Tuning")
    found = tuning.tune(
        loaded,
        controller,
        metric,
        requirements=requirements,
        ranges=ranges,
        candidates=candidates,
        seeds=seeds,
        seed=seed,
        workers=workers,
        cluster=cluster,
    )
    tuned: Any = found.controller
    _deliver(found, files, bool(found.unmet), {saved[0]: tuned.save} if saved else {})


@app.command()
def check(
    scenarios: Annotated[list[str], Argument(help="Scenario scripts, or bundled names.")],
    update: Annotated[bool, Option("--update", help="Record the baselines instead.")] = False,
    seeds: Annotated[int | None, Option(help="How many seeds to record; by default 10.")] = None,
    workers: Workers = None,
    out: Annotated[Path | None, Option(help="A folder for a report on each check.")] = None,
) -> None:
    """Fail if control has got worse than the baseline beside each script."""
    from .workbench import regression
    from .workbench.check_report import CheckReport
    from .workbench.scripts import locate

    stems = [f"{locate(scenario).stem}-check" for scenario in scenarios]
    if out and len(set(stems)) < len(stems):
        raise ValueError("Two of the scripts have one name. Check each with an `--out` of its own.")
    claimed = [_claim(out, stem) if out else None for stem in stems]
    passed = True
    for scenario, files in zip(scenarios, claimed, strict=True):
        result = regression.check(_load(scenario)[0], update=update, seeds=seeds, workers=workers)
        typer.echo(result)
        if files and result.trials:
            _write(CheckReport(result, result.trials), files, {})
        passed &= result.passed
    raise typer.Exit(0 if passed else 1)


@app.command()
def export(
    source: Annotated[str, Argument(help="A scenario, or a .json file from `controller.save`.")],
    controller: Annotated[
        str | None, Option(help="Which of a scenario's; by default the first.")
    ] = None,
    name: Annotated[str, Option(help="What the files and the C names start with.")] = "controller",
    out: Out = OUT,
) -> None:
    """Write a controller as C, with a self-test."""
    import mpcrbf

    from .core.checks import position

    if Path(source).suffix.lower() == ".json":
        try:
            chosen = mpcrbf.load_controller(source, on_failure=None)
        except ValueError as error:
            in_script = " Do that in a scenario script, and export that."
            raise ValueError(f"{error}{in_script * ('load_controller(' in str(error))}") from None
    else:
        known = _load(source)[0].controllers
        at = 0 if controller is None else position(controller, list(known), "controller")
        chosen = list(known.values())[at]
    if not hasattr(chosen, "export_c"):
        raise ValueError(
            f"A {type(chosen).__name__} is Python code. Choose another `--controller`."
        )
    typer.echo(chosen.export_c(out, name))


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
    from .data.reading.reader import read_data
    from .identification.identify import identify as fit_model

    clock, saved = _split(time), out / f"{files[0].stem}.model.json"
    written = _claim(out, f"{files[0].stem}-validation", saved)
    experiments = []
    for file in files[1:]:
        if not file.exists():
            raise ValueError(f"There is no file {str(file)!r}. Separate column names by commas.")
    for file in files:
        data = read_data(
            file,
            _split(inputs),
            _split(outputs),
            clock[0] if len(clock) == 1 else clock or None,
            dt,
            disturbances=_split(disturbances),
            dayfirst=dayfirst,
            format=format,
            tag=tag,
            value=value,
            quality=quality,
            good=_split(good) or None,
            decimal=decimal,
            sheet=sheet,
        )
        typer.echo(data)
        experiments.append(data)
    model = fit_model(experiments, lags, populations, seed, lead=lead, stable=stable, effort=effort)
    _deliver(model, written, failed=False, writers={saved: model.save})


def _load(name: str) -> tuple["Scenario", Path]:
    from .workbench.scripts import load_scenario, locate

    path = locate(name)
    _say(f"Setting up {path.stem}")
    return load_scenario(path), path


def _claim(folder: Path, stem: str, *others: Path) -> "OutFiles":
    """Before the work, so that a name that is taken costs no time."""
    from .reporting.out_folder import OutFiles

    files = OutFiles(folder / stem, list(others))
    files.require_free()
    return files


def _deliver(
    result: "Reportable",
    files: "OutFiles",
    failed: bool,
    writers: dict[Path, Callable[[Path], None]] | None = None,
) -> None:
    typer.echo(result)
    _write(result, files, writers or {})
    raise typer.Exit(1 if failed else 0)


def _write(
    result: "Reportable", files: "OutFiles", writers: dict[Path, Callable[[Path], None]]
) -> None:
    files.write(result, writers)
    for path in files.others:
        _say(f"Saved {path}")
    _say(f"Wrote {files.stem}.png, with .html, .csv and .json beside it")


def _assignments(texts: list[str] | None, example: str) -> dict[str, list[float]]:
    result = {}
    for text in texts or []:
        name, _, numbers = text.rpartition("=")
        with contextlib.suppress(ValueError):
            result[name := name.removesuffix("<").strip()] = [float(n) for n in numbers.split(":")]
        if not name or len(result.get(name, ())) != example.count(":") + 1:
            raise ValueError(f"Cannot read {text!r}. Write it like {example}.")
    return result


def _split(values: list[str] | None) -> list[str]:
    """Commas separate names, except inside double quotes."""
    import csv

    return [name for row in csv.reader(values or [], skipinitialspace=True) for name in row]


def _say(message: str) -> None:
    typer.echo(message, err=True)


def main() -> None:
    """Exit status: 0 success, 1 a failed run, check or requirement, 2 bad usage or input."""
    try:
        app()
    except (ModuleNotFoundError, OSError, ValueError) as error:
        _say(f"Error: {error}")
        sys.exit(2)
