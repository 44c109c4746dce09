"""The picture of how far a model can be trusted."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from ..core.signals import label
from ..reporting.figures import Target, colour, picture
from .contents import ModelContents
from .response_plots import draw_responses
from .validation import SHORT_RUN, Runs, Validation

MOST_CHANNELS_IN_FULL = 6
"""A model with more gets one row of panels for each output."""


def plot_validation(model: ModelContents, path: Target) -> Figure:
    drivers, outputs = len(model.inputs + model.disturbances), len(model.outputs)
    brief = drivers * outputs > MOST_CHANNELS_IN_FULL
    rows = 1 if brief else bool(model.validation.runs) + -(-(2 + drivers) // 4)
    responses = [(1.1 if brief else 2.0) * outputs + 0.8] * bool(model.review.channels)
    heights = [*responses, *[(2.1 if brief else 2.7) * rows] * outputs]

    def draw(figure: Figure) -> None:
        parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        if responses:
            draw_responses(parts[0], model)
        for output, part in enumerate(parts[len(responses) :]):
            if brief:
                _draw_briefly(part, model, output)
            else:
                _draw_output(part, model, model.validation, output, rows)

    return picture(draw, (max(13 if brief else 12, 1.3 * drivers), sum(heights)), path)


def _draw_briefly(part: SubFigure, model: ModelContents, output: int) -> None:
    """With only the driver that moves it most, and the one that its errors follow most."""
    found = model.validation
    drivers = model.inputs + model.disturbances
    widths = [2.4] * bool(found.runs) + [1, 1, 1]
    *run, horizon, correlations, gain = part.subplots(1, len(widths), width_ratios=widths)
    if found.runs:
        _draw_run(run[0], model, found.runs, output)
    _draw_horizon(horizon, model, found, output)
    worst = int(np.nan_to_num(np.abs(found.correlations[:, 1:, output])).max(axis=0).argmax())
    _draw_correlations(correlations, {worst: drivers[worst]}, found, output)
    own = [channel for channel in model.review.channels if channel.output == output]
    strongest = max(own, key=lambda channel: np.abs(channel.response[0]).max(), default=None)
    _draw_gain(gain, model, found, strongest.driver if strongest else 0, output)
    for axis in (*run, horizon, gain) if output else ():
        axis.get_legend().remove()  # the first row has them


def _draw_output(
    part: SubFigure, model: ModelContents, found: Validation, output: int, rows: int
) -> None:
    drivers = model.inputs + model.disturbances
    columns = min(4, 2 + len(drivers))
    grid = part.add_gridspec(rows, columns)
    if found.runs:
        _draw_run(part.add_subplot(grid[0, :]), model, found.runs, output)
    first = columns * bool(found.runs)
    axes = [part.add_subplot(grid[first + i]) for i in range(2 + len(drivers))]
    _draw_horizon(axes[0], model, found, output)
    _draw_correlations(axes[1], dict(enumerate(drivers)), found, output)
    for driver, axis in enumerate(axes[2:]):
        _draw_gain(axis, model, found, driver, output)


def _draw_run(axis: Axes, model: ModelContents, runs: Runs, output: int) -> None:
    found = model.validation
    y, run, linear = (
        model.dynamics.outputs.unscale(v)[:, output] for v in (runs.y, runs.run, runs.linear_run)
    )
    time = np.arange(len(y)) * model.dt
    half = np.nanquantile(np.abs(run - y), 0.95)
    axis.plot(time, y, ".", color="black", markersize=2, label="measured")
    axis.plot(time, linear, color=colour(1), linewidth=0.8, label="linear model")
    axis.plot(time, run, color=colour(0), linewidth=1, label="model")
    axis.fill_between(
        time, run - half, run + half, color=colour(0), alpha=0.2, lw=0, label="95% band"
    )
    low = np.nanmin(y)
    high = np.nanmax(y)
    kind = "free run" if model.dynamics.stable else f"{SHORT_RUN}-step forecast"
    axis.set(
        title=f"Held-out {kind}: error {found.errors[output]:.1%} of the spread "
        f"(linear model {found.linear_errors[output]:.1%})",
        xlabel=label("held-out time", model.time_unit),
        ylabel=model.label(model.outputs[output]),
        ylim=(low - 0.15 * (high - low) - half, high + 0.3 * (high - low) + half),
    )
    axis.margins(x=0)
    axis.legend(ncols=4, loc="upper right")


def _draw_horizon(axis: Axes, model: ModelContents, found: Validation, output: int) -> None:
    steps = 1 + np.arange(len(found.horizon_errors))
    spread = model.dynamics.outputs.spread[output]
    axis.plot(steps, found.horizon_errors[:, output] * spread, color=colour(0), label="model")
    axis.plot(
        steps, found.linear_horizon_errors[:, output] * spread, color=colour(1), label="linear"
    )
    unit = model.units.get(model.outputs[output], "")
    axis.set(
        title="Error against horizon", xlabel="steps ahead", ylabel=label("RMSE", unit), ylim=0
    )
    axis.legend()


def _draw_correlations(axis: Axes, drivers: dict[int, str], found: Validation, output: int) -> None:
    lags, chance = 1 + np.arange(len(found.correlations)), 2 / np.sqrt(found.samples)
    axis.axhspan(-chance, chance, color="grey", alpha=0.2, linewidth=0)
    for i, (driver, name) in enumerate(({-1: "its own past"} | drivers).items()):
        values = found.correlations[:, 1 + driver, output]
        axis.plot(lags, values, color=colour(i + 2), label=f"with {name}")
    axis.set(title="Correlation of one-step errors", xlabel="lag (grey: chance)", ylim=(-0.6, 0.9))
    axis.legend()


def _draw_gain(
    axis: Axes, model: ModelContents, found: Validation, driver: int, output: int
) -> None:
    dynamics, system = model.dynamics, model.dynamics.system
    drivers, outputs = system.drivers, system.outputs
    levels = np.linspace(drivers.low[driver], drivers.high[driver], 41)
    held = np.where(np.arange(len(drivers)) == driver, levels[:, None], drivers.centre)
    settled = np.array([dynamics.steady_outputs(*system.split(row)) for row in drivers.scale(held)])
    if found.runs:
        seen_drivers, seen_outputs = np.hsplit(found.runs.training_rows, [len(drivers)])
        seen = drivers.unscale(seen_drivers)[:, driver], outputs.unscale(seen_outputs)[:, output]
        axis.plot(*seen, ".", color="grey", alpha=0.4, markersize=3, label="training data")
    low, high = outputs.range[:, output]
    axis.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
    text = "steady state" if (np.abs(settled[:, output]) < 5).any() else "no steady state"
    axis.plot(levels, outputs.unscale(settled)[:, output], color=colour(0), label=text)
    title = "Gain, and where the data lie" if found.runs else "Gain"
    axis.set(title=title, xlabel=model.label(drivers.names[driver]))
    axis.set_ylabel(model.label(model.outputs[output]))
    axis.legend()
