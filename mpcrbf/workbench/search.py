"""Searching settings: differential evolution, then Nelder-Mead from the best."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ..core.types import Array
from ..simulation.metrics import family, least_of
from ..simulation.requirements import matching
from ..simulation.scenario import Scenario
from .pool import Job, Pool
from .space import Space

INFEASIBLE, FAILED = 1e3, 1e6
SAFETY = 3.0
"""A requirement must hold this many deviations above the mean, to hold on unseen seeds too."""


@dataclass(frozen=True)
class TriedSettings:
    """`scores` are means over the seeds. `merit` is what the search lowers."""

    values: dict[str, float]
    scores: dict[str, float]
    merit: float

    @property
    def feasible(self) -> bool:
        return self.merit < INFEASIBLE


def combined(scenario: Scenario, scores: Mapping[str, float], metric: str) -> float:
    """One figure for a metric that has several signals: a weighted sum, or else the worst."""
    keys = matching(metric, list(scores))
    yardstick = scenario.yardstick
    values = np.array([scores[key] for key in keys])
    if len(keys) == 1 or family(metric) not in ("iae", "ise", "offset", "travel"):
        return float(np.fmax.reduce(values))
    if metric == "travel":
        spans = np.diff(yardstick.input_ranges, axis=0)[0]
        return float(values @ np.where(np.isfinite(spans) & (spans > 0), 1 / (spans + 1e-300), 1))
    tracked = [name in scenario.setpoints for name in yardstick.tracked]
    return float(values @ (yardstick.weights[tracked] + 1e-300) ** (1 if metric == "ise" else 0.5))


class _Spent(Exception):
    pass


@dataclass
class SettingsSearch:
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
        self.tried: dict[tuple[float, ...], TriedSettings] = {}
        self.failure: str | None = None

    def run(self, seed: int) -> bool:
        """Whether it was interrupted."""
        from scipy.optimize import differential_evolution, minimize

        size = len(self.space.ranges)
        cube = [(0, 1)] * size
        population = max(5, int(np.clip(self.budget // 12, 1, 8 * size)))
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
            self.tried[key] = self._scored(
                keyed[key], np.array([run.scores for run in runs]), failure
            )
            self.report(advance=1)
        next(outcomes, None)
        if len(allowed) < len(new):
            raise _Spent
        return [self.tried[tuple(values.values())].merit for values in options]

    def _scored(self, values: dict[str, float], table: Array, failure: str | None) -> TriedSettings:
        names = self.scenario.metric_names
        scores = dict(zip(names, table.mean(axis=0).tolist(), strict=True))
        if failure:
            return TriedSettings(values, scores, FAILED)
        table = table.clip(max=1e100)
        cautious = np.maximum(
            table.max(axis=0), table.mean(axis=0) + SAFETY * table.std(axis=0, ddof=len(table) > 1)
        )
        excess = sum(
            np.fmax(cautious[names.index(k)] - c, 0) / (abs(c) or 1) for k, c in self.limits.items()
        )
        unknown = [k for k in self.limits if np.isnan(table[:, names.index(k)]).all()]
        if unknown:
            raise ValueError(
                f"This scenario has no setpoint step, so no {unknown[0]!r} to require."
            )
        if excess > 0:
            return TriedSettings(values, scores, INFEASIBLE + float(np.log1p(excess)))
        if np.isnan(value := combined(self.scenario, scores, self.metric)):
            raise ValueError(f"This scenario has no setpoint step, so no {self.metric!r} to tune.")
        # Only the order matters. These keep any value below INFEASIBLE.
        merit = (
            np.arcsinh(value)
            if least_of(self.metric) < 0
            else np.log(np.clip(value, 1e-300, 1e300))
        )
        return TriedSettings(values, scores, float(merit))
