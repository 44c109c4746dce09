"""For scarce data: average several small networks, and distil their average into one.

A short record fits many networks equally well, and they disagree on new inputs. Their average errs
less than a typical one, and the distilled model keeps the control step as cheap as before.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np
from scipy.stats import trim_mean

from ..core.types import Array
from ..data.window import held
from .neighbours import DRIVER_LAGS, with_window
from .segments import Scaled, Segments
from .training import LONG, SMOOTH, Candidate, Design, Trainer

TRAINING_SET_ROWS, SETTLING_ROWS = 4000, 100
DISTILLED_POPULATIONS = 8


def member_designs(design: Design, free: set[str], rows: int) -> Iterator[Design]:
    """Variations on a design, without end."""
    windows = [design]
    if "lags" in free:
        longer = {
            name: tuple(n + 1 for n in getattr(design.window, name))
            for name in ("output_lags", "driver_lags")
        }
        windows += [with_window(design, **longer)]
        windows += [with_window(design, filters=(16.0,))] * (
            rows > 200 and not design.window.filters
        )
    for draw in count(1):
        widening = SMOOTH if draw % 2 else SMOOTH / 10
        yield replace(windows[draw % 3 % len(windows)], widening=widening, draw=draw)


def linear_designs(design: Design, free: set[str]) -> Iterator[Design]:
    """Other orders and segment lengths. Short segments are misled less by slow disturbances."""
    outputs, drivers = len(design.window.output_lags), len(design.window.delays)
    windows = [design]
    for lags in (2, 3, 4, 6) if "lags" in free else ():
        windows.append(
            with_window(
                design, output_lags=(lags,) * outputs, driver_lags=(lags,) * drivers, filters=()
            )
        )
    for other in dict.fromkeys(windows):
        yield from (replace(other, length=length) for length in (LONG // 4, LONG // 2, LONG))


def distilled(trainer: Trainer, members: list[Candidate], iterations: int) -> Candidate | None:
    """None if the distilled model fits the real data much worse than the members do."""
    typical = np.median([member.score for member in members])
    members = [member for member in members if member.score <= 1.5 * typical]
    training_sets: list[Scaled] = []
    rng = np.random.default_rng(trainer.seed)
    for drivers in _drivers(trainer):
        runs = [_response(trainer, member, drivers) for member in members]
        # Without the sensor's noise, the distilled model would learn lags that amplify it.
        y = rng.normal(trim_mean(runs, 0.2), np.sqrt(members[0].fit.sensor_variance))
        training_sets.append((y[SETTLING_ROWS:], drivers[SETTLING_ROWS:]))
    design = _covering([member.design for member in members])
    if not len(segments := trainer.segments(design)):
        return None
    distilled_model = (
        replace(trainer, records=training_sets).train(design, iterations).fit.on(segments)
    )
    if distilled_model.error > 2 * typical:
        return None
    return Candidate(
        design,
        distilled_model,
        members[0].design,
        float(np.quantile([m.score for m in members], 0.25)),
    )


def _covering(designs: list[Design]) -> Design:
    windows, first = [design.window for design in designs], designs[0]
    size = max(first.populations, DISTILLED_POPULATIONS) if first.populations > 1 else 1
    delays = np.min([w.delays for w in windows], axis=0)
    oldest = np.max([np.add(w.delays, w.driver_lags) for w in windows], axis=0)
    return with_window(
        replace(first, populations=size, widening=SMOOTH),
        output_lags=max(w.output_lags for w in windows),
        driver_lags=tuple(np.minimum(oldest - delays, DRIVER_LAGS[-1]).tolist()),
        delays=tuple(delays.tolist()),
        filters=max((w.filters for w in windows), key=len),
    )


def _drivers(trainer: Trainer) -> list[Array]:
    """The recorded drivers, then backwards, mirrored, and both: new tests over the same range."""
    recorded = [np.nan_to_num(held(v)) for _, v in trainer.records]
    low, high = np.vstack(recorded).min(axis=0), np.vstack(recorded).max(axis=0)
    tests = [*recorded, *(v[::-1] for v in recorded), *(np.clip(-v, low, high) for v in recorded)]
    tests += [v[::-1] for v in tests[-len(recorded) :]]
    starts = np.cumsum([0, *map(len, tests)])
    chosen = [v for v, start in zip(tests, starts, strict=False) if start < TRAINING_SET_ROWS]
    return [np.vstack([np.tile(v[:1], (SETTLING_ROWS, 1)), v]) for v in chosen]


def _response(trainer: Trainer, member: Candidate, drivers: Array) -> Array:
    fit, y = member.fit, np.zeros((len(drivers), member.fit.weights.shape[1]))
    aligned = replace(trainer, records=[(y, drivers)]).aligned(member.design.lead)
    whole = replace(Segments.cut(aligned, member.design.window, len(y)), reach=fit.segments.reach)
    run = whole.run(fit.basis, fit.weights, whole.y[:, : whole.depth])[0]
    y[-len(run) :] = run
    return y
