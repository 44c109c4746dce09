"""The terms of an experiment: all that could make a worse controller look as good as before.

Each term is a line of text, so that a baseline is easy to review and a change is easy to name.
"""

import contextlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from ..core.checks import rate_interval, stated_interval
from ..core.plant import Plant, PlantError
from ..core.signals import names_of
from ..core.types import Array
from ..models.equation_plant import EquationPlant
from ..simulation.scenario import Scenario

Terms = dict[str, str]
StatedLimits = dict[str, tuple[float, float]]
LISTED_CHANGES = 40
"""A schedule with more is described by its statistics."""
PROBES, PROBE_SAMPLES = {"small": 0.02, "large": -0.2}, (3, 12)
"""Steps of all inputs, as shares of their ranges, and when the response is noted."""
NUMBER = re.compile(r"(?<![\w.])(-?\d+\.?\d*(?:e[-+]\d+)?)")
SAME = 1e-6
"""Numbers this close, as a share, differ by no more than another machine's rounding."""


def terms_of(scenario: Scenario) -> Terms:
    """What differs from one reading of it to the next, as a random schedule does, is not pinned."""
    first, second = (
        dict(
            [
                *_plant(scenario.plant),
                *_responses(scenario),
                *_events(scenario),
                *_economics(scenario),
            ]
        )
        for _ in range(2)
    )
    pinned = {name: text if second.get(name) == text else "random" for name, text in first.items()}
    return scored_by(scenario) | pinned


def scored_by(scenario: Scenario) -> Terms:
    """The run's length and the output limits."""
    limits = zip(scenario.yardstick.tracked, scenario.yardstick.output_limits.T, strict=True)
    terms = {f"limit of {name}": _span(*limit) for name, limit in limits}
    return {"number of samples": str(scenario.samples), **terms}


def changed_terms(before: Terms, now: Terms) -> list[str]:
    return [
        _changed(name, before.get(name, "absent"), now.get(name, "absent"))
        for name in before | now
        if not _same(before.get(name, ""), now.get(name, ""))
    ]


def bounds_of(scenario: Scenario) -> StatedLimits:
    """The limits that each controller was told to keep. Tighter ones hide nothing."""
    kinds = {"limit": ("limits", stated_interval), "rate limit": ("rate_limits", rate_interval)}
    bounds = {
        f"{kind} of {signal} in {controller}": read(limit, signal)
        for kind, (setting, read) in kinds.items()
        for controller, own in scenario.by_controller(setting).items()
        for signal, limit in own.items()
    }
    return {name: pair for name, pair in bounds.items() if np.isfinite(pair).any()}


def loosened_bounds(before: StatedLimits, now: StatedLimits) -> list[str]:
    problems = []
    for name, (low, high) in before.items():
        new_low, new_high = now.get(name, (-math.inf, math.inf))
        wider = (min(low, new_low), max(high, new_high))
        if not np.allclose(wider, (low, high), rtol=1e-9, atol=0):
            shown = _span(new_low, new_high) if name in now else "absent"
            problems.append(_changed(name, _span(low, high), shown))
    return problems


def _plant(plant: Plant) -> Iterator[tuple[str, str]]:
    yield "sample time", _listed([plant.dt])
    for signal in plant.inputs:
        yield f"plant's range of {signal.name}", _span(*signal.limits)
    for signal in (*plant.inputs, *plant.parameters):
        yield f"nominal {signal.name}", _listed([signal.nominal])
    for signal in plant.outputs:
        yield f"noise of {signal.name}", _listed([signal.noise])
    if plant.measured:
        yield "set of measured disturbances", ", ".join(sorted(plant.measured))
    if not isinstance(plant, EquationPlant):
        yield "plant", type(plant).__name__


def _responses(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """To steps of the inputs and the disturbances. They stand for the equations, which have no text
    to compare."""
    plant = scenario.plant
    u = plant.nominal_input
    p = plant.nominal_parameters
    spans = np.ptp(plant.input_limits, axis=0)
    spans = np.where(np.isfinite(spans), spans, np.abs(u) + 1)
    steps = {
        f"{size} step": ((u + share * spans).clip(*plant.input_limits), p)
        for size, share in PROBES.items()
    }
    loads = scenario.conditions(plant, np.random.default_rng(0)).parameters
    for i, name in enumerate(names_of(plant.parameters)):
        if name in scenario.disturbances:
            furthest = loads[np.abs(loads[:, i] - p[i]).argmax(), i]
            steps[f"step of {name}"] = u, np.where(np.arange(len(p)) == i, furthest, p)
    for title, step in steps.items():
        with contextlib.suppress(PlantError):
            for signal, y in zip(plant.outputs, _response(plant, *step).T, strict=True):
                yield f"response of {signal.name} to a {title}", _listed(y)


def _response(plant: Plant, u: Array, p: Array) -> Array:
    x, step, rows = plant.start()[0], plant.stepper(), []
    for _ in range(plant.delay + PROBE_SAMPLES[-1]):
        x, y = step(x, u.copy(), p.copy())
        rows.append(np.array(y, dtype=float))
    return np.asarray(np.array(rows)[plant.delay + np.array(PROBE_SAMPLES) - 1].round(12))


def _events(scenario: Scenario) -> Iterator[tuple[str, str]]:
    plant = scenario.plant
    conditions = scenario.conditions(plant, np.random.default_rng(0))
    setpoints = scenario.yardstick.setpoints(conditions).T
    for name, values in zip(scenario.yardstick.tracked, setpoints, strict=True):
        if name in scenario.setpoints:
            yield f"setpoint of {name}", _schedule(values, plant.dt)
    for name, sides in conditions.limits.items():
        for word, values in zip(("low", "high"), sides, strict=True):
            if (known := np.flatnonzero(~np.isnan(values))).size:
                first = f"after {known[0] * plant.dt:.8g}: "
                yield f"{word} limit of {name}", first + _schedule(values[known[0] :], plant.dt)
    for signal, values in zip(plant.parameters, conditions.parameters.T, strict=True):
        if signal.name in scenario.disturbances:
            yield f"disturbance {signal.name}", _schedule(values, plant.dt)
    for name, spread in scenario.uncertain.items():
        yield f"uncertainty of {name}", _listed(np.ravel(spread))
    for signal, limit in zip(plant.inputs, scenario.yardstick.input_limits.T, strict=True):
        if np.isfinite(limit).any():
            yield f"limit of {signal.name}", _span(*limit)
    if faults := sorted(_fault(vars(fault)) for fault in scenario.faults):
        yield "list of faults", "; ".join(faults)


def _economics(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """A formula has no text to compare either, so its values near the start stand for it."""
    plant, yardstick = scenario.plant, scenario.yardstick
    for name, price in zip(yardstick.tracked + yardstick.inputs, yardstick.prices, strict=True):
        if price:
            yield f"price of {name}", _listed([price])
    rng = np.random.default_rng(0)
    nominal = (plant.nominal_input, plant.start()[1], plant.nominal_parameters)
    probes = (at + (np.abs(at) + 1) * rng.uniform(0, 0.1, (2, len(at))) for at in nominal)
    for name, values in zip(
        yardstick.derived.names, yardstick.derived.along(*probes).T, strict=True
    ):
        yield f"formula of {name}, at two points,", _listed(values)


def _fault(fields: Mapping[str, object]) -> str:
    return " ".join(f"{name} {value}" for name, value in fields.items() if value is not None)


def _schedule(values: Array, dt: float) -> str:
    changes = [0, *(1 + np.flatnonzero(np.diff(values))).tolist()]
    if len(changes) <= LISTED_CHANGES:
        return ", ".join(f"{values[k]:.8g} from {k * dt:.8g}" for k in changes)
    moves = np.abs(np.diff(values))
    middle = np.average(np.arange(len(moves)) * dt, weights=moves)
    return (
        f"{_span(values.min(), values.max())}, with a deviation of {values.std():.8g}, a travel "
        f"of {moves.sum():.8g} centred on time {middle:.8g}, and moves of up to {moves.max():.8g}"
    )


def _same(before: str, now: str) -> bool:
    old, new = NUMBER.split(before), NUMBER.split(now)
    if old[::2] != new[::2]:
        return False
    pairs = zip(map(float, old[1::2]), map(float, new[1::2]), strict=True)
    return all(math.isclose(a, b, rel_tol=SAME, abs_tol=1e-11) for a, b in pairs)


def _changed(name: str, before: str, now: str) -> str:
    return f"The {name} was {before} and is {now}. If meant, update the baseline."


def _span(low: float, high: float) -> str:
    return f"{low:.8g} to {high:.8g}"


def _listed(values: Iterable[float]) -> str:
    return ", ".join(f"{value:.8g}" for value in values)
