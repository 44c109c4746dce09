"""The kinds of plant test, as plants allow them."""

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
    "quiet": Test(1500, 0.02),
    "loaded": Test(1500, 0.02, load=0.25),
    "feedback": Test(1500, 0.02, load=0.15, feedback=True),
}
QUICK_STRETCH = 50


def record(case, test, seed):
    """What a logger would keep of the named test on this case's plant."""
    kind = TESTS[test]
    plant = case.plant(kind.noise)
    rng = np.random.default_rng([zlib.crc32(f"{case.name} {test}".encode()), seed])
    choose = _under_feedback if kind.feedback else _level_steps if case.integrating else _open_steps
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


def _under_feedback(case, plant, samples, rng):
    """The case's PI loops follow random setpoint steps, with no dither."""
    by_input = {loop.input: loop for loop in case.loops}
    loops = [by_input[name] for name in _names(plant.inputs)]
    order = [[loop.output for loop in loops].index(name) for name in _names(plant.outputs)]
    setpoints = _steps(case, [loop.setpoints for loop in loops], samples, rng)[:, order]
    decide = pi_loops(case)
    return lambda k, y: decide(y, setpoints[k])


def pi_loops(case, gain_factor=1.0, reset_factor=1.0):
    """(readings, setpoints) -> inputs. The velocity form cannot wind up:

    u[k] = clip(u[k-1] + gain (e[k] - e[k-1] + e[k] / reset))
    """
    plant, by_input = case.plant(), {loop.input: loop for loop in case.loops}
    loops = [by_input[name] for name in _names(plant.inputs)]
    paired = [_names(plant.outputs).index(loop.output) for loop in loops]
    gain, reset, low, high = np.transpose([(p.gain, p.reset, *p.limits) for p in loops])
    gain, reset = gain_factor * gain, reset_factor * reset
    u, last_error = plant.nominal_input, 0.0

    def decide(y, setpoints):
        nonlocal u, last_error
        error = (setpoints - y)[paired]
        u = np.clip(u + gain * (error - last_error + error / reset), low, high)
        last_error = error
        return u

    return decide


def quick_record(case, seed, samples=600):
    """Inputs as a controller may move them: over the full range, held for 1 to 4 samples, and in
    every other stretch alternating between two levels. It has no noise."""
    plant, rng = case.plant(), np.random.default_rng(seed)
    columns = []
    for ends in (case.limits[name] for name in _names(plant.inputs)):
        held = random_steps(rng, samples, ends, (1, 4))
        pairs = rng.uniform(*ends, (samples // QUICK_STRETCH, 2))
        alternating = np.tile(pairs, QUICK_STRETCH // 2).ravel()
        columns.append(np.where(np.arange(samples) // QUICK_STRETCH % 2, alternating, held))
    u = np.column_stack(columns)
    u[:QUICK_STRETCH] = plant.nominal_input
    step, (x, y), outputs = plant.stepper(), plant.start(), []
    for row in u:
        outputs.append(y.copy())
        x, y = step(x, row, plant.nominal_parameters)
    return Dataset(u, outputs, plant.dt, _names(plant.inputs), _names(plant.outputs))


def _names(signals):
    return [signal.name for signal in signals]
