"""The four kinds of plant test, as plants allow them."""

import zlib
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from mpcrbf import Dataset


class Test(NamedTuple):
    """`noise` is a share of half the setpoint range. `load` is a share of the deviation of a
    full-range test input, range / sqrt(12). It adds to each input, unmeasured.
    """

    samples: int
    noise: float
    load: float = 0.0
    feedback: bool = False


TESTS = {
    "clean": Test(2000, 0.01),
    "short": Test(400, 0.03),
    "drifting": Test(1500, 0.03, load=0.25),
    "feedback": Test(1500, 0.02, load=0.15, feedback=True),
}


def record(case, test, seed):
    """What a logger would keep of the named test on this case's plant."""
    kind = TESTS[test]
    plant = case.plant(kind.noise)
    rng = np.random.default_rng([zlib.crc32(f"{case.name} {test}".encode()), seed])
    choose = _pi_loops if kind.feedback else _level_steps if case.integrating else _open_steps
    decide = choose(case, plant, kind.samples, rng)

    # The load is first order, with a time constant of two settling times.
    spans = np.array([np.ptp(case.limits[signal.name]) for signal in plant.inputs])
    load = wander(rng, (kind.samples, len(spans)), np.exp(-0.5 / case.settling))
    load *= kind.load * spans / np.sqrt(12)
    noise = rng.normal(size=(kind.samples, len(plant.outputs))) * [s.noise for s in plant.outputs]

    u, measured = np.empty_like(load), np.empty_like(noise)
    step, parameters = plant.stepper(), plant.nominal_parameters
    x, y = plant.start()
    for k in range(kind.samples):
        measured[k] = y + noise[k]
        u[k] = decide(k, measured[k])
        x, y = step(x, u[k] + load[k], parameters)
    names = _names(plant.inputs), _names(plant.outputs)
    return Dataset(u, measured, plant.dt, *names, time_unit=plant.time_unit)


def wander(rng, shape, pole):
    """d[k] = pole d[k-1] + sqrt(1 - pole^2) e[k], from rest. Its deviation tends to 1."""
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=shape), axis=0)


def random_steps(rng, samples, ends, holds):
    """Levels drawn evenly between `ends`, each held for a number of samples within `holds`."""
    lengths = rng.integers(*holds, size=samples // holds[0] + 1, endpoint=True)
    return np.repeat(rng.uniform(*ends, len(lengths)), lengths)[:samples]


def _steps(case, ranges, samples, rng):
    """A column for each range, with holds of a tenth to one settling time."""
    holds = max(1, round(case.settling / 10)), case.settling
    return np.column_stack([random_steps(rng, samples, ends, holds) for ends in ranges])


def _open_steps(case, plant, samples, rng):
    steps = _steps(case, [case.limits[name] for name in _names(plant.inputs)], samples, rng)
    return lambda k, y: steps[k]


def _level_steps(case, plant, samples, rng):
    """Steps on an integrator, as an operator makes them.

    Times and sizes are random. If the level reads outside its setpoint range when a step is due,
    the step goes to the side of the balance flow that brings it back.
    """
    (loop,) = case.loops
    balance = np.mean(loop.limits)
    offsets = _steps(case, [loop.limits], samples, rng)[:, 0] - balance
    held = 0.0

    def decide(k, y):
        nonlocal held
        if k == 0 or offsets[k] != offsets[k - 1]:
            back = np.sign(loop.gain * (np.clip(y[0], *loop.setpoints) - y[0]))
            held = back * abs(offsets[k]) if back else offsets[k]
        return balance + held

    return decide


def _pi_loops(case, plant, samples, rng):
    """The case's PI loops follow random setpoint steps, with no dither.

    The velocity form cannot wind up:  u[k] = clip(u[k-1] + gain (e[k] - e[k-1] + e[k] / reset)).
    """
    by_input = {loop.input: loop for loop in case.loops}
    loops = [by_input[name] for name in _names(plant.inputs)]
    paired = [_names(plant.outputs).index(loop.output) for loop in loops]
    setpoints = _steps(case, [loop.setpoints for loop in loops], samples, rng)
    gain, reset, low, high = np.transpose([(p.gain, p.reset, *p.limits) for p in loops])
    u, last_error = plant.nominal_input, 0.0

    def decide(k, y):
        nonlocal u, last_error
        error = setpoints[k] - y[paired]
        u = np.clip(u + gain * (error - last_error + error / reset), low, high)
        last_error = error
        return u

    return decide


def _names(signals):
    return [signal.name for signal in signals]
