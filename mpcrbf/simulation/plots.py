"""The picture of a closed-loop run."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.signals import label
from ..core.types import Array
from ..reporting.figures import LIMIT, Target, colour, picture
from .loop import Run
from .trajectories import Trajectories
from .wiring import Wiring

Style = dict[str, Any]


def plot_results(results: Trajectories, path: Target) -> Figure:
    plant, learning = results.plant, any("drift" in run.traces for run in results.runs.values())
    heights = [2.8] * len(plant.outputs) + [1.6] * len(plant.inputs)
    heights += [0.8] * len(results.disturbed) + [0.9] * learning * (len(plant.outputs) + 1)

    def draw(figure: Figure) -> None:
        axes = list(
            figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        )
        draw_frame(results, axes)
        for index, (name, run) in enumerate(results.runs.items()):
            style = {"color": colour(index), "zorder": 9 - index / 10}
            _draw_run(results, axes, f" {name}", run, style)  # a leading _ would hide the name
            _draw_bounds(results, axes, run, style)
            if "drift" in run.traces:
                _draw_learning(results, axes[-len(plant.outputs) - 1 :], run, style)
        add_legend(figure)

    return picture(draw, (11, 0.8 + sum(heights)), path)


def _draw_run(results: Trajectories, axes: list[Axes], name: str, run: Run, style: Style) -> None:
    time = results.time[: len(run.y)]
    novel, rejected = (
        np.array([getattr(s, flag) for s in run.statuses], dtype=bool)
        for flag in ("novel", "sample_rejected")
    )
    for axis, y in zip(axes, run.y.T, strict=False):
        axis.plot(time, y, label=name, **style)
        for steps, marker, text in ((novel, "o", "novel"), (rejected, "|", "sample rejected")):
            if steps.any():
                axis.plot(
                    time[steps],
                    y[steps],
                    marker,
                    markersize=4 if marker == "o" else 9,
                    fillstyle="none",
                    markeredgewidth=0.7,
                    label=text,
                    **style,
                )
        if run.failure and len(y):
            axis.plot(time[-1], y[-1], "x", markersize=9, label="run ended", **style)
    for axis, u in zip(axes[run.y.shape[1] :], run.u.T, strict=False):
        axis.step(time, u, where="post", linewidth=1, **style)


def _draw_bounds(results: Trajectories, axes: list[Axes], run: Run, style: Style) -> None:
    if "back-off" not in run.traces:
        return
    time, outputs = results.time[: len(run.y)], Wiring.of(run.controller, results.plant).outputs
    for at, estimate, margin in zip(
        outputs, run.traces["estimate"].T, run.traces["back-off"].T, strict=True
    ):
        if margin.any():
            axis, band = axes[at], (estimate - margin, estimate + margin)
            axis.fill_between(
                time, *band, color=style["color"], alpha=0.15, linewidth=0, label="band"
            )
            for limit, sign in zip(results.yardstick.output_limits[:, at], (1, -1), strict=True):
                if np.isfinite(limit):
                    axis.plot(
                        time,
                        limit + sign * margin,
                        ":",
                        linewidth=0.8,
                        label="tightened limit",
                        **style,
                    )


def _draw_learning(results: Trajectories, axes: list[Axes], run: Run, style: Style) -> None:
    time, outputs = results.time[: len(run.y)], Wiring.of(run.controller, results.plant).outputs
    for at, error in zip(outputs, run.traces["error"].T, strict=True):
        axes[at].plot(time, error, linewidth=0.6, **style)
        axes[at].set_ylabel(f"{results.plant.outputs[at].name} error\nof prediction")
    axes[-1].plot(time, 100 * run.traces["drift"], **style)
    axes[-1].set_ylabel("weights'\ndrift (%)")


def draw_frame(results: Trajectories, axes: list[Axes]) -> None:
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
        for text, handle in zip(labels, handles, strict=True):
            entries.setdefault(text, handle)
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
