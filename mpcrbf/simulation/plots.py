"""The picture of a closed-loop run."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.checks import stated_interval
from ..core.signals import label
from ..core.types import Array
from ..reporting.figures import LIMIT, Target, colour, keep_in_view, picture
from .loop import Run
from .trajectories import Trajectories
from .wiring import Wiring

Style = dict[str, Any]


def plot_results(results: Trajectories, path: Target) -> Figure:
    plant = results.plant
    learning = any("drift" in run.traces for run in results.runs.values())
    heights = [2.8] * len(plant.outputs) + [1.6] * len(plant.inputs)
    heights += [0.8] * len(results.disturbed)
    economic = slice(
        len(heights), len(heights) + len(results.yardstick.derived) + results.yardstick.prices.any()
    )
    heights += [1.6] * (economic.stop - economic.start) + [0.9] * learning * (
        len(plant.outputs) + 1
    )

    def draw(figure: Figure) -> None:
        axes = list(
            figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        )
        draw_frame(results, axes)
        panels = _tracked_and_input_panels(results, axes, axes[economic])
        _draw_economic_frame(results, axes[economic])
        for index, (name, run) in enumerate(results.runs.items()):
            style = {"color": colour(index), "zorder": 9 - index / 10}
            _draw_run(results, axes, f" {name}", run, style)  # a leading _ would hide the name
            _draw_bounds(results, axes, name, run, style)
            _draw_own_limits(results, panels, name, style)
            _draw_economics(results, axes[economic], run, style)
            if "drift" in run.traces:
                _draw_learning(results, axes[-len(plant.outputs) - 1 :], run, style)
        runs, yardstick = results.runs.values(), results.yardstick
        fit_views(results, axes, [np.hstack([run.y, run.u]) for run in runs])
        derived = [
            yardstick.values(run, results.conditions)[:, len(plant.outputs) :] for run in runs
        ]
        spending = [yardstick.spending(run, results.conditions) for run in runs]
        tables = [np.column_stack(pair) for pair in zip(derived, spending, strict=True)]
        for i, axis in enumerate(axes[economic]):
            keep_in_view(axis, [table[:, i] for table in tables], tables[0][:1, i])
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


def _draw_bounds(
    results: Trajectories, axes: list[Axes], name: str, run: Run, style: Style
) -> None:
    if "back-off" not in run.traces:
        return
    time, outputs = results.time[: len(run.y)], Wiring.of(run.controller, results.plant).outputs
    limits = _limits_of(results, name)
    for at, estimate, margin in zip(
        outputs, run.traces["estimate"].T, run.traces["back-off"].T, strict=True
    ):
        if margin.any():
            axis = axes[at]
            band = (estimate - margin, estimate + margin)
            axis.fill_between(
                time, *band, color=style["color"], alpha=0.15, linewidth=0, label="band"
            )
            for limit, sign in zip(limits[:, : len(time), at], (1, -1), strict=True):
                if np.isfinite(limit).any():
                    axis.plot(
                        time,
                        limit + sign * margin,
                        ":",
                        linewidth=0.8,
                        label="tightened limit",
                        **style,
                    )


def _limits_of(results: Trajectories, controller: str) -> Array:
    """Those that it worked to, as `Yardstick.limits` has them."""
    own, yardstick = results.scenario.by_controller("limits")[controller], results.yardstick
    stated = {name: stated_interval(limit, name) for name, limit in own.items()}
    zones, ranges = np.hsplit(results.scenario.limit_table(stated), [len(yardstick.tracked)])
    return replace(yardstick, output_limits=zones, input_limits=ranges).limits(results.conditions)


def _draw_own_limits(
    results: Trajectories, panels: list[Axes], controller: str, style: Style
) -> None:
    """Where they are not those that the frame shows for all."""
    own = _limits_of(results, controller)
    shown = _shown_limits(results)
    for axis, sides, common in zip(
        panels, own.transpose(2, 0, 1), shown.transpose(2, 0, 1), strict=True
    ):
        for side in sides[(np.isfinite(sides) & (sides != common)).any(axis=1)]:
            axis.step(
                results.time,
                side,
                "-.",
                where="post",
                linewidth=0.9,
                label="its own limit",
                **style,
            )


def _tracked_and_input_panels(
    results: Trajectories, axes: list[Axes], economic: list[Axes]
) -> list[Axes]:
    outputs, inputs = len(results.plant.outputs), len(results.plant.inputs)
    return [*axes[:outputs], *economic[: len(results.yardstick.derived)], *axes[outputs:][:inputs]]


def _draw_economic_frame(results: Trajectories, axes: list[Axes]) -> None:
    """A panel for each derived signal, and one for the cost if anything has a price."""
    names = results.yardstick.derived.names
    outputs = len(results.plant.outputs)
    for i, (axis, name) in enumerate(
        zip(axes, (*names, "economic cost\nper unit of time"), strict=False)
    ):
        axis.set_ylabel(label(name, ""))
        axis.margins(x=0)
        if i < len(names):
            _draw_orders(results, axis, outputs + i)


def _draw_economics(results: Trajectories, axes: list[Axes], run: Run, style: Style) -> None:
    yardstick, conditions = results.yardstick, results.conditions
    derived = yardstick.values(run, conditions).T[len(results.plant.outputs) :]
    for axis, values in zip(axes, (*derived, yardstick.spending(run, conditions)), strict=False):
        axis.plot(results.time[: len(values)], values, linewidth=1, **style)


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
    tracked = len(results.yardstick.tracked)
    places = [*range(len(plant.outputs)), *range(tracked, tracked + len(plant.inputs))]
    for axis, at in zip(axes, places, strict=False):
        _draw_orders(results, axis, at)
    for axis, at in zip(
        axes[len(plant.outputs) + len(plant.inputs) :], results.disturbed, strict=False
    ):
        axis.step(time, conditions.parameters[:, at], where="post", color="#555555")
    axes[-1].set_xlabel(label("time", plant.time_unit))


def fit_views(results: Trajectories, axes: list[Axes], tables: list[Array]) -> None:
    """Each table is one controller's outputs and then its inputs, along its last axis."""
    plant, yardstick = results.plant, results.yardstick
    outputs = len(plant.outputs)
    for i, (axis, start) in enumerate(zip(axes, yardstick.nominal_outputs[:outputs], strict=False)):
        noise = start + plant.outputs[i].noise * np.array([-3, 3])
        orders = np.hstack(
            [results.conditions.setpoints[:, i], yardstick.output_limits[:, i], noise]
        )
        keep_in_view(axis, [table[..., i].ravel() for table in tables], orders)
    for i, (axis, start) in enumerate(zip(axes[outputs:], plant.nominal_input, strict=False)):
        orders = np.append(yardstick.input_ranges[:, i], start)
        keep_in_view(axis, [table[..., outputs + i].ravel() for table in tables], orders)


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


def _shown_limits(results: Trajectories) -> Array:
    yardstick = results.yardstick
    return replace(yardstick, input_limits=yardstick.input_ranges).limits(results.conditions)


def _draw_orders(results: Trajectories, axis: Axes, at: int) -> None:
    """The setpoint and the limits of one of the tracked signals and inputs."""
    setpoints = results.yardstick.setpoints(results.conditions)
    time = results.time
    if at < setpoints.shape[1] and not np.isnan(setpoints[0, at]):
        axis.step(
            time, setpoints[:, at], "--", where="post", color="black", linewidth=1, label="setpoint"
        )
    for side in _shown_limits(results)[:, :, at]:
        if np.isfinite(side).any():
            axis.step(time, side, ":", where="post", color=LIMIT, linewidth=1.2, label="limit")
