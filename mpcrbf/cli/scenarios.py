"""The commands that work on scenario scripts: list, run, tune and check."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from .options import OUT, Cluster, Out, Script, Seed, Workers, assignments
from .output import claim, deliver, say, write

if TYPE_CHECKING:
    from ..simulation.scenario import Scenario


def list_scenarios() -> None:
    """Describe the bundled scenarios."""
    from ..reporting.tables import text_table
    from ..workbench.scripts import bundled, description

    rows = [[name, description(path)] for name, path in bundled().items()]
    typer.echo(text_table(["scenario", "what it shows"], rows, left=2))


def run(
    scenario: Script,
    trials: Annotated[int | None, Option(help="Repeat over this many seeds.")] = None,
    seed: Seed = 0,
    workers: Workers = None,
    cluster: Cluster = None,
    out: Out = OUT,
) -> None:
    """Run a scenario, print its metrics and draw it."""
    from ..workbench.scripts import blaming, locate
    from ..workbench.trials import run_trials

    files = claim(out, locate(scenario).stem + ("" if trials is None else "-trials"))
    loaded, path = load(scenario)
    if trials is not None:
        say(f"Running {trials:,} trials")
        found = run_trials(loaded, trials, seed, workers=workers, cluster=cluster)
        return deliver(found, files, failed=bool(found.unmet or any(found.failures.values())))
    say("Running the closed loop")
    with blaming(path):
        results = loaded.run(seed)
    deliver(results, files, failed=bool(results.unmet or results.failures))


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
    from ..workbench import tuning

    requirements = {name: ends[0] for name, ends in assignments(require, "overshoot=5").items()}
    ranges = {name: (e[0], e[1]) for name, e in assignments(search, "horizon=5:40").items()}
    loaded, path = load(scenario)
    chosen = loaded.controllers[loaded.controller_name(controller)]
    saved = [out / f"{path.stem}-tuned.controller.json"] * hasattr(chosen, "save")
    files = claim(out, f"{path.stem}-tuning", *saved)
    say("Tuning")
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
    deliver(found, files, bool(found.unmet), {saved[0]: tuned.save} if saved else {})


def check(
    scenarios: Annotated[list[str], Argument(help="Scenario scripts, or bundled names.")],
    update: Annotated[bool, Option("--update", help="Record the baselines instead.")] = False,
    seeds: Annotated[int | None, Option(help="How many seeds to record; by default 10.")] = None,
    workers: Workers = None,
    out: Annotated[Path | None, Option(help="A folder for a report on each check.")] = None,
) -> None:
    """Fail if control has got worse than the baseline beside each script."""
    from ..workbench import regression
    from ..workbench.check_report import CheckReport
    from ..workbench.scripts import locate

    stems = [f"{locate(scenario).stem}-check" for scenario in scenarios]
    if out and len(set(stems)) < len(stems):
        raise ValueError("Two of the scripts have one name. Check each with an `--out` of its own.")
    claimed = [claim(out, stem) if out else None for stem in stems]
    passed = True
    for scenario, files in zip(scenarios, claimed, strict=True):
        result = regression.check(load(scenario)[0], update=update, seeds=seeds, workers=workers)
        typer.echo(result)
        if files and result.trials:
            write(CheckReport(result, result.trials), files, {})
        passed &= result.passed
    raise typer.Exit(0 if passed else 1)


def load(name: str) -> tuple["Scenario", Path]:
    from ..workbench.scripts import load_scenario, locate

    path = locate(name)
    say(f"Setting up {path.stem}")
    return load_scenario(path), path
