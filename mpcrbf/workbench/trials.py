"""A scenario repeated over noise and uncertain parameters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.checks import count
from ..core.types import Array
from ..reporting.figures import Target
from ..reporting.progress import progress
from ..reporting.report import Reportable, Summary
from ..reporting.tables import Table, shown
from ..simulation.metrics import quantiles
from ..simulation.requirements import unmet, worst
from ..simulation.results import metrics_tables
from ..simulation.scenario import Scenario
from .pool import Job, Pool, stride

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_TRIALS, PICTURED_TRIALS, SHOWN_FAILURES = 1_000_000, 200, 3


def run_trials(
    scenario: Scenario,
    trials: int = 100,
    seed: int = 0,
    *,
    workers: int | None = None,
    cluster: str | None = None,
) -> "Trials":
    """Run each seed from `seed` on, as `scenario.run` would. `cluster` is a Dask address."""
    seeds = range(count(seed, "seed", least=0), seed + count(trials, "trials", 1, MOST_TRIALS))
    names, plant = list(scenario.controllers), scenario.plant
    scores: dict[str, Array] = {
        name: np.empty((trials, len(scenario.metric_names))) for name in names
    }
    shape = (
        min(trials, PICTURED_TRIALS),
        -(-scenario.samples // stride(scenario)),
        len(plant.outputs) + len(plant.inputs),
    )
    paths: dict[str, Array] = {name: np.full(shape, np.nan, np.float32) for name in names}
    failures: dict[str, dict[int, str]] = {name: {} for name in names}
    jobs = [Job(name, s, keep=s - seed < PICTURED_TRIALS) for s in seeds for name in names]
    with (
        Pool(scenario, len(jobs), workers, cluster) as pool,
        progress("Trials", len(jobs)) as report,
    ):
        for job, outcome in zip(jobs, pool.map(jobs), strict=True):
            scores[job.controller][job.seed - seed] = outcome.scores
            if outcome.failure:
                failures[job.controller][job.seed] = outcome.failure
            if outcome.path is not None:
                paths[job.controller][job.seed - seed, : len(outcome.path)] = outcome.path
            report(advance=1)
    return Trials(scenario, seeds, scores, failures, paths)


@dataclass(frozen=True, eq=False, repr=False)
class Trials(Reportable):
    """`scores` has a row a seed for each controller. A failed trial counts as infinitely bad."""

    scenario: Scenario
    seeds: range
    scores: dict[str, Array]
    failures: dict[str, dict[int, str]]
    paths: dict[str, Array]

    def quantile(self, share: float) -> dict[str, dict[str, float]]:
        return {
            name: dict(
                zip(self.scenario.metric_names, quantiles(values, share).tolist(), strict=True)
            )
            for name, values in self.scores.items()
        }

    @property
    def worst_seeds(self) -> dict[str, int]:
        """By cost. `scenario.run(seed)` replays one."""
        return {
            name: self.seeds[int(values[:, 0].argmax())] for name, values in self.scores.items()
        }

    @property
    def unmet(self) -> list[str]:
        """The scenario's requirements that the worst trial breaks."""
        names = self.scenario.metric_names
        scores = {name: worst(values, names) for name, values in self.scores.items()}
        return unmet(self.scenario.requirements, scores)

    @property
    def metrics(self) -> "pd.DataFrame":
        import pandas as pd

        header, rows = self._sheet()
        return pd.DataFrame(rows, columns=header).set_index(["controller", "seed"])

    def plot(self, path: Target = None) -> "Figure":
        """Fan charts of the first 200 trials."""
        from .plots import plot_trials

        return plot_trials(self.scenario, self.paths, path)

    def summary(self) -> Summary:
        levels = {"Median": self.quantile(0.5), "95th percentile": self.quantile(0.95)}
        rows = [
            [name, str(seed), shown(self.scores[name][:, 0].max()), str(len(self.failures[name]))]
            for name, seed in self.worst_seeds.items()
        ]
        tables = [
            table
            for level, scores in levels.items()
            for table in metrics_tables(scores, f"{level} of {len(self.seeds):,} trials")
        ]
        tables.append(
            Table(
                "Worst trial (replay it with its seed)",
                ["controller", "seed", "cost", "failed trials"],
                rows,
            )
        )
        notes = [
            f"{name}, seed {seed}: {failure}"
            for name, failures in self.failures.items()
            for seed, failure in list(failures.items())[:SHOWN_FAILURES]
        ]
        facts = {
            "median": levels["Median"],
            "p95": levels["95th percentile"],
            "worst": self.quantile(1),
        }
        settings = self.scenario.described(seed=self.seeds[0], trials=len(self.seeds))
        more = {"worst_seeds": self.worst_seeds, "failures": self.failures}
        return Summary(
            f"Trials of {self.scenario.title}", tables, notes + self.unmet, settings, facts | more
        )

    def _sheet(self) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
        return ["controller", "seed", *self.scenario.metric_names, "failure"], (
            [name, seed, *row.tolist(), self.failures[name].get(seed, "")]
            for name, values in self.scores.items()
            for seed, row in zip(self.seeds, values, strict=True)
        )
