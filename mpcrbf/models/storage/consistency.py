"""What the parts of a model must agree on. A file that was edited or damaged may not."""

import numpy as np

from ...core.checks import require_distinct
from ...core.scaling import SignalGroup
from ...core.system import Noise
from ...data.window import Window
from ...networks.mixture import Mixture
from ..block import Block
from ..calibration import LEVELS
from ..contents import ModelContents
from ..narx import Narx
from .codecs import require

DEEPEST_WINDOW = 2000
"""In samples: twice the longest dead time that `identify` seeks."""


def require_consistent(model: ModelContents) -> None:
    dynamics, narx = model.dynamics, model.dynamics.narx
    targets, drivers = dynamics.network_signals
    require_distinct(model.outputs + model.inputs + model.disturbances)
    for group in (dynamics.inputs, dynamics.outputs, dynamics.disturbances, targets):
        _signals(group)
    require(dynamics.dt > 0, "dt is not positive")
    require(narx.inputs == len(model.inputs), "the network has other inputs")
    _narx(narx, len(targets), len(drivers))
    _mixture(dynamics.mixture, narx.window.size + len(targets))
    _noise(dynamics.noise, len(targets))
    steps, *rest = dynamics.calibration.ratios.shape
    require(steps and rest == [len(LEVELS), len(targets)], "the calibration has the wrong shape")
    require(np.isfinite(dynamics.system.theta).all(), "its numbers overflow")
    _reviews(model)
    if baseline := model.baseline:
        same = (baseline.inputs, baseline.outputs) == (model.inputs, model.outputs)
        require(same and baseline.dt == model.dt, "its linear model is of another plant")
        require_consistent(baseline)


def _signals(group: SignalGroup) -> None:
    names = list(group.names)
    arrays = (group.centre, group.spread, group.low, group.high)
    require(all(a.shape == (len(names),) for a in arrays), f"{names} lack a centre or a range")
    slack = 1e-6 * group.spread
    inside = (group.low - slack <= group.centre) & (group.centre <= group.high + slack)
    require(inside.all(), f"the mean of one of {names} is outside its range")
    # No standard deviation exceeds the range. A constant signal is given a spread of 1.
    spans = np.where(group.high > group.low, group.high - group.low, 1)
    require((group.spread <= spans).all(), f"the spread of one of {names} exceeds its range")


def _window(window: Window, outputs: int, drivers: int) -> None:
    sizes = len(window.output_lags), len(window.driver_lags), len(window.delays)
    require(sizes == (outputs, drivers, drivers), "a window has other signals")
    counts = (*window.output_lags, *window.driver_lags, *window.delays)
    require(all(0 <= n <= DEEPEST_WINDOW for n in counts), "a lag or a dead time is out of range")
    require(all(tau >= 1 for own in window.filters for tau in own), "a filter is unstable")


def _narx(narx: Narx, outputs: int, drivers: int) -> None:
    _window(narx.window, outputs, drivers)
    covered = sorted(output for block in narx.blocks for output in block.outputs)
    require(covered == list(range(outputs)), "an output has no network, or two")
    for block in narx.blocks:
        require(set(block.drivers) <= set(range(drivers)), "a network reads an unknown signal")
        _block(block)
    size = narx.window.size
    require(narx.low.shape == narx.high.shape == (size,), "the training range has the wrong shape")
    require((narx.low <= narx.high).all(), "the training range is empty")
    require(narx.offset.shape == (outputs,), "the offset has the wrong shape")
    require(narx.density.rare < narx.density.typical, "rare windows are denser than typical ones")
    _mixture(narx.density.mixture, size)


def _block(block: Block) -> None:
    outputs, size = len(block.outputs), block.window.size
    _window(block.window, outputs, len(block.drivers))
    terms = block.basis.features(np.zeros((1, size))).shape[1]
    shapes = [a.shape for a in (block.weights, block.backbone, block.low, block.high)]
    require(shapes == [(terms, outputs), (size, outputs), (size,), (size,)], "weights are missing")
    require((block.low <= block.high).all(), "a network's range is empty")
    require(block.moments.shape == (size + 1, size + 1), "a network's moments are missing")
    if block.regions is not None:
        require(block.regions.shape == (len(block.basis), size + 1, 2), "a population is missing")
    if modes := block.modes:
        shapes = [a.shape for a in (modes.transition, modes.gains, modes.effect)]
        expected = [(len(modes), len(modes)), (len(modes), len(block.drivers)), (len(modes),)]
        require(shapes == expected and outputs == 1 and block.linear, "hidden states are missing")
        require(modes.slowest_pole < 1, "a hidden state is unstable")
    require(len(block.curves) == outputs + len(block.drivers), "a curve is missing")
    for signal, curve in enumerate(block.curves):
        if curve:
            ordered = curve.knots.shape == curve.slopes.shape and (np.diff(curve.knots) > 0).all()
            require(ordered, "a curve's knots are out of order")
            require(signal >= outputs or (curve.slopes > 0).all(), "an output's curve turns back")


def _mixture(mixture: Mixture, size: int) -> None:
    shapes = mixture.means.shape, mixture.covariances.shape
    expected = (len(mixture), size), (len(mixture), size, size)
    require(shapes == expected, "a mixture has the wrong shape")
    require((np.linalg.eigvalsh(mixture.covariances) > 0).all(), "a covariance is not positive")


def _noise(noise: Noise, outputs: int) -> None:
    require({a.shape for a in vars(noise).values()} == {(outputs,)}, "an output has no noise")
    stable = (noise.load_pole <= 1) & (noise.colour_pole < 1)
    require(stable.all(), "a disturbance's pole is unstable")
    require((noise.interval >= 1).all(), "a sensor is read more than once a sample")


def _reviews(model: ModelContents) -> None:
    found, outputs = model.validation, len(model.outputs)
    arrays = [found.errors, found.linear_errors, found.horizon_errors, found.correlations]
    arrays += [found.runs.y, found.runs.run, found.runs.linear_run] if found.runs else []
    require({a.shape[-1] for a in arrays} == {outputs}, "the validation has other outputs")
    drivers = len(model.inputs + model.disturbances)
    for channel in model.review.channels:
        known = 0 <= channel.output < outputs and 0 <= channel.driver < drivers
        require(known, "a channel joins unknown signals")
        shapes = channel.gain.shape, channel.dead_time.shape, channel.response.shape
        require(shapes == ((3,), (3,), (3, len(channel.samples))), "a channel lacks an interval")
