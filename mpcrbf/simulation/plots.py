"""The picture of a closed-loop run."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.figures import LIMIT, Target, colour, picture
from ..core.signals import label
from ..core.types import Array

if TYPE_CHECKING:
    from .results import Results


def plot_results(results: "Results", path: Target) -> Figure:
    plant = results.plant
    heights = (
        [2.6] * len(plant.outputs) + [1.6] * len(plant.inputs) + [0.8] * len(results.disturbed)
    )

    def draw(figure: Figure) -> None:
        axes = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[
            :, 0
        ]
        draw_frame(results, list(axes))
        for index, (name, run) in enumerate(results.runs.items()):
            time, style = (
                results.time[: len(run.y)],
                {"color": colour(index), "zorder": 9 - index / 10},
            )
            for axis, y in zip(axes, run.y.T, strict=False):
                axis.plot(time, y, label=f" {name}", **style)
                if run.failure and len(y):
                    axis.plot(time[-1], y[-1], "x", markersize=9, **style)
            for axis, u in zip(axes[len(plant.outputs) :], run.u.T, strict=False):
                axis.step(time, u, where="post", linewidth=1, **style)
        add_legend(figure)

    return picture(draw, (10, 0.8 + sum(heights)), path)


def draw_frame(results: "Results", axes: list[Axes]) -> None:
    """Labels, setpoints, limits and disturbances: outputs first, then inputs, then parameters."""
    plant, conditions, time = results.plant, results.conditions, results.time
    disturbed = [plant.parameters[i] for i in results.disturbed]
    for axis, signal in zip(axes, [*plant.outputs, *plant.inputs, *disturbed], strict=False):
        axis.set_ylabel(label(signal.name, signal.unit))
        axis.margins(x=0)
    for axis, setpoint in zip(axes, conditions.setpoints.T, strict=False):
        if not np.isnan(setpoint[0]):
            axis.step(
                time, setpoint, "--", where="post", color="black", linewidth=1, label="setpoint"
            )
    for axis, limits in zip(
        axes,
        np.hstack([results.yardstick.output_limits, results.yardstick.input_ranges]).T,
        strict=False,
    ):
        _draw_limits(axis, limits)
    for axis, at in zip(
        axes[len(plant.outputs) + len(plant.inputs) :], results.disturbed, strict=False
    ):
        axis.step(time, conditions.parameters[:, at], where="post", color="#555555")
    axes[-1].set_xlabel(label("time", plant.time_unit))


def add_legend(figure: Figure) -> None:
    entries: dict[str, Artist] = {}
    for axis in figure.axes:
        handles, labels = axis.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    figure.legend(
        entries.values(),
        entries,
        loc="outside upper center",
        ncols=min(len(entries), 8),
        columnspacing=1.2,
    )
    figure.align_ylabels()


def _draw_limits(axis: Axes, limits: Array) -> None:
    for limit in limits[np.isfinite(limits)]:
        axis.axhline(limit, color=LIMIT, linestyle=":", linewidth=1.2, label="limit")
