"""Why a record cannot support control, and which test would help."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..core.types import Array
from ..models.model import Model
from ..models.review import ChannelReview
from ..models.validation import Validation
from .findings import Findings
from .training_data import TrainingData

ONE_SINE = 0.97
"""Of an input's variance. A square wave has 0.81 in its first harmonic, and a triangle 0.99."""
SINGULAR = 1.45
"""Empirical. It passes 1, since an output's gains err together, which changes no direction."""
NO_BETTER = 0.9
"""Forecast errors this large, in spreads, explain under a fifth of an output's variance."""


def objections_to(model: Model, findings: Findings) -> Iterator[str]:
    data = findings.data
    if model.dynamics.stable and findings.unstable:
        yield "The data show an unstable plant. Leave out `stable=True`."
    if not data.hybrid:  # which has its physics to go by
        yield from _one_sine(data)
        # A network may switch between gains, of which a channel shows only the mean.
        single = [block for block in model.dynamics.narx.blocks if len(block.basis) == 1]
        yield from _unknown_signs(
            data, model.review.channels, [i for block in single for i in block.outputs]
        )
    if findings.ladder.feedback:
        yield from _hidden_by_feedback(data, model.review.channels)
    else:  # a controller's whole aim is to keep its outputs near a constant
        yield from _no_better_than_a_constant(data, model.validation)


def _one_sine(data: TrainingData) -> Iterator[str]:
    """It shows the response at one frequency, which any gain and dead time can match."""
    for i, name in enumerate(data.inputs.names):
        tests = [u[~np.isnan(u)] for u in (v[:, i] for _, v in data.measured)]
        sines = np.array(
            [_strongest_sine(u) for u in tests if len(u) > 8 and np.ptp(u) > 0]
        ).reshape(-1, 2)
        shares, periods = sines.T
        if len(sines) and shares.min() > ONE_SINE and periods.max() < 1.1 * periods.min():
            yield (
                f"{name} is a single sine wave, which cannot show a gain or a dead time. Test it "
                "with steps of several lengths."
            )


def _unknown_signs(
    data: TrainingData, channels: Sequence[ChannelReview], outputs: Sequence[int]
) -> Iterator[str]:
    for output in outputs:
        own = [c for c in channels if c.output == output and c.driver < len(data.inputs)]
        name = data.outputs.names[output]
        if not own:
            yield (
                f"No input moves {name} by more than its noise. Make larger and longer moves, or "
                "leave it out."
            )
        elif not any(channel.sign_is_known or channel.turns_back for channel in own):
            inputs = " or ".join(data.inputs.names[channel.driver] for channel in own)
            yield (
                f"The gain from {inputs} to {name} is of unknown sign. Make larger steps, and hold "
                f"them until {name} settles."
            )


def _hidden_by_feedback(data: TrainingData, channels: Sequence[ChannelReview]) -> Iterator[str]:
    """Interacting loops can leave the gain matrix G singular within its intervals. To first order,
    errors e change its determinant by the share sum(e * inverse(G)')."""
    gains, half_widths = np.zeros((2, len(data.outputs), len(data.inputs)))
    for each in channels:
        if each.driver < len(data.inputs) and np.isfinite(each.gain).all():
            gains[each.output, each.driver] = each.gain[0]
            half_widths[each.output, each.driver] = np.ptp(each.gain) / 2
    if min(gains.shape) > 1 and np.linalg.norm(half_widths * np.linalg.pinv(gains).T) > SINGULAR:
        yield (
            "The loops interact, and hide how to move one output without the others. Step each "
            "input in manual, or add a dither to each."
        )


def _no_better_than_a_constant(data: TrainingData, validation: Validation) -> Iterator[str]:
    """The filter's load can follow any drift for a step or two, so the longest forecasts count."""
    errors = np.fmin(validation.errors, np.fmax.reduce(validation.horizon_errors))
    for name in np.array(data.outputs.names)[errors > NO_BETTER]:
        yield (
            f"On held-out data, {name} is forecast little better than by a constant. Look for a "
            "missing input or disturbance, or make larger moves."
        )


def _strongest_sine(u: Array) -> tuple[float, float]:
    """Its share of the variance, and its period. It goes round at least twice."""
    u, size = u - u.mean(), 16 * len(u)
    cycles = (32 + np.abs(np.fft.rfft(u, size))[32:].argmax()) / size
    phases = 2 * np.pi * cycles * np.arange(len(u))
    waves = np.column_stack([np.ones(len(u)), np.sin(phases), np.cos(phases)])
    return float(1 - np.var(u - waves @ np.linalg.lstsq(waves, u)[0]) / np.var(u)), float(
        1 / cycles
    )
