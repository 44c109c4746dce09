"""Tuning a controller on a scenario, and what that gives back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.checks import count
from ..core.controller import Controller
from ..core.types import Array
from ..reporting.figures import Target
from ..reporting.progress import progress
from ..reporting.report import Reportable, Summary
from ..reporting.tables import Table
from ..simulation.requirements import ceilings, matching, unmet, worst
from ..simulation.results import metrics_tables
from ..simulation.scenario import Scenario
from .pool import Job, Pool
from .search import FAILED, SettingsSearch, TriedSettings
from .space import Ranges, Space

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CANDIDATES, FRESH_SEEDS = 100_000, 10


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
    name = scenario.controller_name(controller)
    keys = scenario.metric_names
    space = Space.of(scenario.controllers[name], ranges)
    matching(metric, keys)
    limits = ceilings(scenario.requirements, name, keys) | ceilings(requirements or {}, name, keys)
    budget = count(candidates, "candidates", 2, MOST_CANDIDATES)
    searched = range(count(seed, "seed", least=0), seed + count(seeds, "seeds", 1, 10_000))
    fresh = range(searched.stop, searched.stop + max(seeds, FRESH_SEEDS))
    with (
        Pool(scenario, budget * seeds, workers, cluster) as pool,
        progress("Tuning", budget) as report,
    ):
        search = SettingsSearch(
            scenario, name, space, metric, limits, searched, budget, pool, report
        )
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


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Reportable):
    """`scores` has the metrics "before" and "after", a row for each of the `fresh_seeds`."""

    scenario: Scenario
    name: str
    metric: str
    space: Space
    requirements: dict[str, float]
    candidates: list[TriedSettings]
    best: TriedSettings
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
        scores = worst(self.scores["after"], self.scenario.metric_names)
        return unmet(self.requirements, {self.name: scores})

    def plot(self, path: Target = None) -> "Figure":
        """The trade-off between tracking and input travel."""
        from .plots import plot_tuning

        return plot_tuning(self.scenario, self.metric, self.candidates, self.best, path)

    def summary(self) -> Summary:
        scores = {"before": self.before, "after": self.after}
        space = self.space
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
            *metrics_tables(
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
