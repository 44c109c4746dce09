"""The chosen model's channels as an engineer checks them: gains, dead times and step responses."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ..core.types import Array
from ..models.review import ChannelReview
from .candidate import Candidate, onsets

ENDS = np.array([0.0, -1.96, 1.96])
"""An estimate and its 95% interval, in deviations."""
DRAWN_POINTS, FIRST_STEPS, MOST_STEPS = 120, 100, 20_000
SETTLED = 0.05
"""A response has settled within this share of its peak."""
LARGEST_GROWTH = 5.0
"""An unstable response is drawn until it changes this many times as fast as it began."""


def channel_reviews(candidate: Candidate) -> Iterator[ChannelReview]:
    block = candidate.block
    if not block.drivers:
        return
    with np.errstate(over="ignore", invalid="ignore"):
        responses, settling, shown = _followed(candidate)
    errors = candidate.response_errors(shown)
    dead_times = candidate.dead_times(responses[:shown], _deviation(errors)[:shown])
    turns_back = candidate.turns_back(shown)
    samples = np.unique(np.linspace(0, shown, DRAWN_POINTS).astype(int))
    for i, j in product(range(len(block.outputs)), range(len(block.drivers))):
        response, own_errors = responses[:, i, j], errors[:, :, i, j]
        band = _with_interval(response[:shown], own_errors[:, :shown])
        if settles := bool(np.isfinite(settling[i, j])):
            gain = _with_interval(response[-1], own_errors[:, -1])
        elif candidate.stable:
            at = min(_ramp_start(response[:-1]), shown - 2)
            gain = _with_interval(np.diff(response)[at], np.diff(own_errors)[:, at])
        else:
            gain = np.full(3, np.nan)
        # A slow pole can leave a gain's size in doubt but not its sign, which shows on the way.
        never_returns = np.abs(band[0]).max() <= (1 + SETTLED) * abs(band[0, -1])
        evidence = band[1:] if never_returns else band[1:, -1:]
        known = bool((evidence * band[0, -1] > 0).all(axis=0).any() or gain[1:].prod() > 0)
        if known and gain[0]:
            gain[1:] = np.sort(gain[0] * np.exp((gain[1:] / gain[0] - 1).clip(-10, 10)))
        yield ChannelReview(
            output=block.outputs[i],
            driver=block.drivers[j],
            gain=gain,
            dead_time=dead_times[:, i, j].astype(float),
            settling=float(settling[i, j]) if settles else None,
            sign_is_known=known,
            turns_back=bool(turns_back[i, j]),
            samples=samples.astype(float),
            response=np.pad(band, ((0, 0), (1, 0)))[:, samples].round(7),
        )


def _followed(candidate: Candidate) -> tuple[Array, Array, int]:
    """Its step responses; their settling times, which are infinite if they outlast the record; and
    how many steps show them all."""
    record = min(max(len(y) for y, _ in candidate.records), MOST_STEPS)
    depth = candidate.block.window.depth
    steps = depth + FIRST_STEPS
    while True:
        responses = candidate.step_responses(steps)
        if not candidate.stable:
            changes = np.abs(np.diff(responses[:-1], axis=0, prepend=0)).max(axis=(1, 2))
            grown = ~(changes < LARGEST_GROWTH * changes[: depth + 1].max())
            if grown.any():
                return responses, np.full(responses.shape[1:], np.inf), int(grown.argmax()) + 2
        away = np.abs(responses - responses[-1]) > SETTLED * np.abs(responses[:-1]).max(axis=0)
        settling = (away * (2 + np.arange(steps + 1))[:, None, None]).max(axis=0)
        if settling.max() < steps / 2 or steps >= 2 * record:
            break
        steps = min(4 * steps, 2 * record)
    settles = settling < record
    longest = np.where(settles, settling, onsets(responses[:-1]) + record / 20).max()
    return responses, np.where(settles, settling, np.inf), min(int(1.5 * longest) + 10, steps)


def _ramp_start(response: Array) -> int:
    """The step from which only the slowest mode is left, so that the slope fades at one rate."""
    slopes = np.diff(response)
    fading = np.diff(slopes) / (np.abs(slopes[1:]) + 1e-300)
    unlike_the_end = np.abs(fading - fading[-1]) > 0.5 / len(response)
    waiting = slopes[1:] == 0
    return 1 + int(np.flatnonzero(unlike_the_end | waiting).max(initial=0))


def _with_interval(estimate: Array, errors: Array) -> Array:
    return np.asarray(estimate + np.multiply.outer(ENDS, _deviation(errors)))


def _deviation(errors: Array) -> Array:
    return np.asarray(np.linalg.norm(errors, axis=0))
