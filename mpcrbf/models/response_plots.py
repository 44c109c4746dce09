"""The matrix of step responses: a row for each output, and a column for each driver."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from ..core.signals import label
from ..core.types import Array
from ..estimation.forecasting import free_run
from ..reporting.figures import colour
from .contents import ModelContents
from .review import ChannelReview
from .summary import units_of

LOCAL_STEPS = {"model, low in the range": (0.15, 0.35), "model, high in the range": (0.85, 0.65)}
"""From and to, as shares of a driver's tested range."""


def draw_responses(part: SubFigure, model: ModelContents) -> None:
    drivers = model.inputs + model.disturbances
    channels = model.review.channels
    axes = part.subplots(len(model.outputs), len(drivers), squeeze=False, sharex="row")
    found = {(channel.output, channel.driver): channel for channel in channels}
    steps = int(max(channel.samples[-1] for channel in channels)) + 1
    for driver, column in enumerate(axes.T):
        local = _local_responses(model, driver, steps)
        for output, axis in enumerate(column):
            axis.set_title(f"from {drivers[driver]}" * (output == 0))
            axis.set_ylabel(f"to {model.outputs[output]}" * (driver == 0))
            axis.axhline(0, color="grey", linewidth=0.6)
            if channel := found.get((output, driver)):
                _draw_channel(axis, model, channel, local)
            else:
                axis.text(
                    0.5, 0.6, "no effect found", ha="center", color="grey", transform=axis.transAxes
                )
                axis.set(yticks=[], ylim=(-0.05, 1))
                axis.grid(False)
        column[-1].set_xlabel(label("time", model.time_unit))
    part.suptitle("Responses to a unit step", x=0.01, ha="left", fontsize=10)
    entries = axes[channels[0].output, channels[0].driver].get_legend_handles_labels()
    part.legend(*entries, loc="upper right", ncols=4, borderaxespad=0)


def _draw_channel(
    axis: Axes, model: ModelContents, channel: ChannelReview, local: dict[str, Array]
) -> None:
    unit = units_of(model, channel)
    time = channel.samples * model.dt
    response, low, high = channel.response * unit
    axis.fill_between(time, low, high, color=colour(0), alpha=0.25, linewidth=0, label="95% band")
    axis.plot(time, response, color=colour(0), label="mean over the test")
    for i, (name, run) in enumerate(local.items()):
        shown = run[channel.samples.astype(int), channel.output] * unit
        axis.plot(time, shown, "--", color=colour(i + 1), linewidth=1, label=name)


def _local_responses(model: ModelContents, driver: int, steps: int) -> dict[str, Array]:
    """A nonlinear model's own, from rest, with the other drivers at their means."""
    dynamics, system, responses = model.dynamics, model.dynamics.system, {}
    low, high = system.drivers.scale(system.drivers.range)[:, driver]
    for name, shares in LOCAL_STEPS.items() if dynamics.stable and not dynamics.linear else ():
        before, after = np.outer(
            low + (high - low) * np.array(shares), np.arange(len(system.drivers)) == driver
        )
        if np.isfinite(y := dynamics.steady_outputs(*system.split(before))).all():
            run = free_run(
                system, system.rest(y, *system.split(before)), np.tile(after, (steps, 1))
            )
            responses[name] = (np.vstack([y, run]) - y) / (after - before)[driver]
    return responses
