"""Fan charts of trials, and the trade-off that a tuning found."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from ..core.types import Array
from ..reporting.figures import Target, colour, picture
from ..simulation.metrics import quantiles
from ..simulation.plots import add_legend, draw_frame, fit_views
from ..simulation.scenario import Scenario
from ..simulation.trajectories import Trajectories
from .pool import stride
from .search import TriedSettings, combined


def plot_trials(scenario: Scenario, trial_paths: Mapping[str, Array], path: Target) -> Figure:
    plant = scenario.plant
    frame = Trajectories(
        scenario, plant, scenario.conditions(plant, np.random.default_rng(0)), {}, 0
    )
    heights = [2.8] * len(plant.outputs) + [1.6] * len(plant.inputs) + [0.8] * len(frame.disturbed)
    time = frame.time[:: stride(scenario)]
    shares = (0.5, 0.05, 0.95, 0.25, 0.75)
    fans = {
        name: np.array([quantiles(paths, share) for share in shares])
        for name, paths in trial_paths.items()
    }

    def draw(figure: Figure) -> None:
        axes = list(
            figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        )
        draw_frame(frame, axes)
        for index, (name, levels) in enumerate(fans.items()):
            for axis, (median, *edges) in zip(axes, levels.transpose(2, 0, 1), strict=False):
                axis.plot(
                    time,
                    median,
                    color=colour(index),
                    linewidth=1,
                    label=f" {name}",
                    zorder=9 - index / 10,
                )
                for low, high in (edges[:2], edges[2:]):
                    axis.fill_between(time, low, high, color=colour(index), alpha=0.18, linewidth=0)
        fit_views(frame, axes, list(fans.values()))
        axes[0].set_title("Median, middle half, and 5% to 95% of trials")
        add_legend(figure)

    return picture(draw, (11, 1 + sum(heights)), path)


def plot_tuning(
    scenario: Scenario,
    metric: str,
    candidates: list[TriedSettings],
    best: TriedSettings,
    path: Target,
) -> Figure:
    tracking = metric if metric.startswith(("iae", "ise", "cost")) else "iae"
    tracking = tracking if scenario.setpoints else "cost"
    tracking, economic = (metric, True) if metric == "economic_cost" else (tracking, False)
    points = np.array(
        [[combined(scenario, c.scores, m) for m in ("travel", tracking)] for c in candidates]
    )
    feasible = np.array([candidate.feasible for candidate in candidates])
    drawn = (np.isfinite(points) & ((points > 0) | economic)).all(axis=1)

    def draw(figure: Figure) -> None:
        axis = figure.subplots()
        for which, text, shade in (
            (feasible, "candidate", colour(5)),
            (~feasible, "breaks a requirement", "#BBBBBB"),
        ):
            if (which & drawn).any():
                axis.plot(*points[which & drawn].T, ".", color=shade, label=text)
        ordered = points[drawn][np.argsort(points[drawn, 0])]
        front = ordered[ordered[:, 1] <= np.minimum.accumulate(ordered[:, 1])]
        axis.plot(*front.T, color=colour(0), linewidth=1, label="the best for the travel")
        axis.plot(*points[0], "s", color=colour(1), markersize=8, label="before")
        axis.plot(
            *points[candidates.index(best)],
            "*",
            color=colour(2),
            markersize=15,
            label="after",
        )
        axis.set(xlabel="input travel", ylabel=tracking, title="Performance against input travel")
        if drawn.any() and not economic:
            axis.set(xscale="log", yscale="log")
            for side in (axis.xaxis, axis.yaxis):
                side.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
                side.set_major_formatter("{x:g}")
                side.set_minor_formatter("")
        axis.legend()

    return picture(draw, (8, 5), path)
