"""Searching a controller's settings: differential evolution, then Nelder-Mead from the best."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.controller import Controller
from ..core.figures import Target
from ..core.progress import progress
from ..core.report import Reportable, Summary
from ..core.signals import count, position
from ..core.tables import Table
from ..core.types import Array
from ..simulation.metrics import family
from ..simulation.requirements import ceilings, matching, unmet
from ..simulation.results import metrics_table
from ..simulation.scenario import Scenario
from .pool import Job, Pool
from .space import Ranges, Space
from .trials import quantiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CANDIDATES, FRESH_SEEDS = 100_000, 10
INFEASIBLE, FAILED = 1e3, 1e6
SAFETY = 3.0
"""A requirement must hold this many deviations above the mean, to hold on unseen seeds too."""


@dataclass(frozen=True)
class Candidate:
    """`scores` are means over the seeds. `merit` is what the search lowers."""

    values: dict[str, float]
    scores: dict[str, float]
    merit: float

    @property
    def feasible(self) -> bool:
        return self.merit < INFEASIBLE


def tune(
    scenario: Scenario,
    controller: str | None = None,
    metric: str = "iae",
    *,
    requirements: Mapping[str, float] | None = None,
    ranges: Ranges | None = None,
    candidates: int = 200,
    seeds: int = 5,
    seed: int = 0,
    workers: int | None = None,
    cluster: str | None = None,
) -> "Tuning":
    """Lower `metric` for the named controller, by default the first. Ctrl-C keeps the best so far.

    `requirements` are ceilings on metrics, beside the scenario's. `ranges` says what to search, as
    in `{"move_weights.qc": (1e-4, 1), "horizon": (5, 40)}`; by default, the controller does.
    """
    name = next(iter(scenario.controllers)) if controller is None else controller
    position(name, list(scenario.controllers), "controller")
    keys, space = scenario.metric_names, Space.of(scenario.controllers[name], ranges)
    matching(metric, keys)
    limits = ceilings(scenario.requirements, name, keys) | ceilings(requirements or {}, name, keys)
    budget = count(candidates, "candidates", 2, MOST_CANDIDATES)
    searched = range(count(seed, "seed", least=0), seed + count(seeds, "seeds", 1, 10_000))
    fresh = range(searched.stop, searched.stop + max(seeds, FRESH_SEEDS))
    with (
        Pool(scenario, budget * seeds, workers, cluster) as pool,
        progress("Tuning", budget) as report,
    ):
        search = _Search(scenario, name, space, metric, limits, searched, budget, pool, report)
        interrupted = search.run(seed)
    best = min(search.tried.values(), key=lambda candidate: candidate.merit)
    if best.merit >= FAILED:
        raise ValueError(f"Every candidate failed. The first: {search.failure}")
    with Pool(scenario, 2 * len(fresh), 1 if interrupted else workers) as pool:
        before, after = (
            np.array(
                [o.scores for o in pool.map([Job(name, s, space.changes(values)) for s in fresh])]
            )
            for values in (space.start, best.values)
        )
    scores = {"before": before, "after": after}
    return Tuning(
        scenario,
        name,
        metric,
        space,
        limits,
        list(search.tried.values()),
        best,
        scores,
        searched,
        fresh,
        interrupted,
    )


def combined(scenario: Scenario, scores: Mapping[str, float], metric: str) -> float:
    """One figure for a metric that has several signals: a weighted sum, or else the worst."""
    keys, yardstick = matching(metric, list(scores)), scenario.yardstick
    values = np.array([scores[key] for key in keys])
    if len(keys) == 1 or family(metric) not in ("iae", "ise", "offset", "travel"):
        return float(np.fmax.reduce(values))
    if metric == "travel":
        spans = np.diff(yardstick.input_ranges, axis=0)[0]
        return float(values @ np.where(np.isfinite(spans) & (spans > 0), 1 / (spans + 1e-300), 1))
    tracked = [signal.name in scenario.setpoints for signal in scenario.plant.outputs]
    return float(values @ (yardstick.weights[tracked] + 1e-300) ** (1 if metric == "ise" else 0.5))


class _Spent(Exception):
    pass


@dataclass
class _Search:
    scenario: Scenario
    name: str
    space: Space
    metric: str
    limits: dict[str, float]
    seeds: range
    budget: int
    pool: Pool
    report: Callable[..., None]

    def __post_init__(self) -> None:
        self.tried: dict[tuple[float, ...], Candidate] = {}
        self.failure: str | None = None

    def run(self, seed: int) -> bool:
        """Whether it was interrupted."""
        from scipy.optimize import differential_evolution, minimize

        size = len(self.space.ranges)
        cube, population = [(0, 1)] * size, max(5, int(np.clip(self.budget // 12, 1, 8 * size)))
        try:
            self._score([self.space.start])
            point = differential_evolution(
                lambda points: self._score([self.space.values(p) for p in points.T]),
                cube,
                popsize=-(-population // size),
                maxiter=max(self.budget // (2 * population) - 1, 0),
                rng=seed,
                tol=0,
                polish=False,
                vectorized=True,
                updating="deferred",
            ).x
            for reach in (0.1, 0.04, 0.15):
                simplex = np.vstack([point, point + reach * np.diag(np.where(point > 0.5, -1, 1))])
                options = {"initial_simplex": simplex, "xatol": 2e-3, "fatol": np.inf}
                point = minimize(
                    self._one, point, method="Nelder-Mead", bounds=cube, options=options
                ).x
        except _Spent:
            pass
        except KeyboardInterrupt:
            if not self.tried:
                raise
            return True
        return False

    def _one(self, point: Array) -> float:
        return self._score([self.space.values(point)])[0]

    def _score(self, options: list[dict[str, float]]) -> list[float]:
        keyed = {tuple(values.values()): values for values in options}
        new = [key for key in keyed if key not in self.tried]
        allowed = new[: self.budget - len(self.tried)]
        jobs = [
            Job(self.name, s, self.space.changes(keyed[key])) for key in allowed for s in self.seeds
        ]
        outcomes = self.pool.map(jobs) if jobs else iter(())
        for key in allowed:
            runs = [next(outcomes) for _ in self.seeds]
            failure = next((run.failure for run in runs if run.failure), None)
            self.failure = self.failure or failure
            self.tried[key] = self._judged(
                keyed[key], np.array([run.scores for run in runs]), failure
            )
            self.report(advance=1)
        next(outcomes, None)
        if len(allowed) < len(new):
            raise _Spent
        return [self.tried[tuple(values.values())].merit for values in options]

    def _judged(self, values: dict[str, float], table: Array, failure: str | None) -> Candidate:
        names = self.scenario.metric_names
        scores = dict(zip(names, table.mean(axis=0).tolist(), strict=True))
        if failure:
            return Candidate(values, scores, FAILED)
        table = table.clip(max=1e100)
        cautious = np.maximum(
            table.max(axis=0), table.mean(axis=0) + SAFETY * table.std(axis=0, ddof=len(table) > 1)
        )
        excess = sum(
            np.fmax(cautious[names.index(k)] - c, 0) / (c or 1) for k, c in self.limits.items()
        )
        if excess > 0:
            return Candidate(values, scores, INFEASIBLE + float(np.log1p(excess)))
        if np.isnan(value := combined(self.scenario, scores, self.metric)):
            raise ValueError(f"This scenario has no setpoint step, so no {self.metric!r} to tune.")
        return Candidate(values, scores, float(np.log(np.clip(value, 1e-300, 1e300))))


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Reportable):
    """`scores` has the metrics "before" and "after", a row for each of the `fresh_seeds`."""

    scenario: Scenario
    name: str
    metric: str
    space: Space
    requirements: dict[str, float]
    candidates: list[Candidate]
    best: Candidate
    scores: dict[str, Array]
    searched_seeds: range
    fresh_seeds: range
    interrupted: bool

    @property
    def settings(self) -> dict[str, Any]:
        """The winning keywords."""
        return self.space.changes(self.best.values)

    @property
    def controller(self) -> Controller:
        return self.scenario.controllers[self.name].replace(**self.settings)

    @property
    def before(self) -> dict[str, float]:
        return self._named(self.scores["before"].mean(axis=0))

    @property
    def after(self) -> dict[str, float]:
        return self._named(self.scores["after"].mean(axis=0))

    @property
    def unmet(self) -> list[str]:
        return unmet(
            self.requirements, {self.name: self._named(quantiles(self.scores["after"], 1))}
        )

    def plot(self, path: Target = None) -> "Figure":
        """The trade-off between tracking and input travel."""
        from .plots import plot_tuning

        return plot_tuning(self, path)

    def summary(self) -> Summary:
        scores, space = {"before": self.before, "after": self.after}, self.space
        rows = [
            [
                name,
                f"{space.start[name]:.4g}",
                f"{value:.4g}",
                "{:.3g} to {:.3g}".format(*space.ranges[name]),
            ]
            for name, value in self.best.values.items()
        ]
        tables = [
            metrics_table(
                scores, f"Means over {len(self.fresh_seeds)} seeds that the search did not see"
            ),
            Table(
                f"The best of {len(self.candidates)} candidates, by {self.metric}",
                ["setting", "before", "after", "range"],
                rows,
            ),
        ]
        keywords = ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
        notes = ["Interrupted: this is the best so far."] * self.interrupted
        notes += [*self.unmet, f"Paste into the controller's settings:\n    {keywords}"]
        seeds = {"search seeds": str(self.searched_seeds), "fresh seeds": str(self.fresh_seeds)}
        settings = self.scenario.described(
            metric=self.metric, requirements=self.requirements, **seeds
        )
        return Summary(
            f"Tuning {self.name} on {self.scenario.title}",
            tables,
            notes,
            settings,
            scores | {"best": self.settings},
        )

    def _named(self, values: Array) -> dict[str, float]:
        return dict(zip(self.scenario.metric_names, values.tolist(), strict=True))

    def _sheet(self) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
        header = [*self.best.values, *self.best.scores, "meets requirements"]
        return header, (
            [*c.values.values(), *c.scores.values(), c.feasible] for c in self.candidates
        )
