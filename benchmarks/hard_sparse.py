"""Hard records that say little, or say it late: single steps, a long dead time, a laboratory."""

from itertools import product

import numpy as np
from hard_tools import PI, Channel, close_loop, held_levels, line, relative_error, verdict

from mpcrbf import Dataset, identify, read_data
from mpcrbf.controllers import MPC

# The second file's closed loop has 17,000 steps, and can take minutes.
STEP_FILES = {
    "tclab_one_step.csv": (("Q1", "T1", "Time"), 50.0, 20.9, 0.70, 146, 19),
    "single_step.csv": (("CV", "PV"), 10.0, 15.5, 1.95, 2240, 670),
}
"""Columns, the step from 0, the output at rest, and a first-order fit: gain, lag and dead time."""


def single_steps():
    """One simulated step. Target: gain within 15%, and MPC reaches the setpoint."""
    timings = (1, 15), (5, 15), (10, 30), (20, 60), (40, 30), (100, 60)
    for (before, delay), seed in product(timings, range(2)):
        plant = Channel.of(2, 99.5, delay=delay)
        u = 10.0 * (np.arange(700) >= before)
        y = 20 + plant.response(u) + np.random.default_rng(seed).normal(0, 0.1, len(u))
        label = f"{before} rows before, dead time {delay}, seed {seed}"
        yield line(label, _step_trial, Dataset(u, y), plant, 10.0, 20.0, 1000)


def real_steps(folder):
    """One step in each of two real files. The same target; MPC runs on a first-order stand-in."""

    def trial(path, nth, columns, size, rest, gain, tau, delay):
        data, plant = read_data(path, *columns), Channel.of(gain, tau / nth, delay=delay // nth)
        kept = Dataset(data.u[::nth], data.y[::nth], data.dt * nth, data.inputs, data.outputs)
        return _step_trial(kept, plant, size, rest, 6 * (tau + delay) // nth)

    for name, facts in STEP_FILES.items():
        path = folder / name
        yield line(name, trial, path, 1, *facts) if path.is_file() else f"{name}: not in {folder}"
        if path.is_file() and (nth := facts[-1] // 20) > 1:
            yield line(
                f"{name}, one sample in {nth}, as its note advises", trial, path, nth, *facts
            )


def _step_trial(data, plant, size, rest, samples):
    """The input stepped from 0 to `size`. MPC is asked for half of that step's response."""
    model, true = identify(data), plant.numerator / plant.denominator.sum()
    gain = (model.steady_state([size]) - model.steady_state([0]))[0] / size
    found = f"gain {gain:+.2f}, true {true:+.2f}, {verdict(abs(gain / true - 1) <= 0.15)}"
    control = line("MPC", _reaches, model, plant, rest, true * size / 2, samples)
    return f"{found}; {control}"


def _reaches(model, plant, rest, change, samples):
    """Reached is within 5% of the change, throughout the last fifth of the run."""
    setpoint, channels = np.full(samples, rest + change), {model.outputs[0]: plant}
    run = close_loop(MPC(model), channels, setpoint, lambda k, y: y[k], rest=(0.0, rest))
    offset = np.abs(run.error[-samples // 5 :]).max() / abs(change)
    return f"ends within {offset:.1%} of the change, {verdict(offset <= 0.05)}"


def long_dead_time():
    """A clean first-order record with a dead time of 105 samples. Target: identified."""
    plant = Channel.of(2, 10, delay=105)

    def trial(samples, seed):
        rng = np.random.default_rng(seed)
        u, fresh = (held_levels(rng, n, (-1, 1), (10, 60)) for n in (samples, 3000))
        model = identify(Dataset(u, plant.response(u) + rng.normal(0, 0.01, len(u))))
        true = plant.response(fresh)
        run = model.simulate(Dataset(fresh, true), 300)[:, 0]
        error = relative_error(run, true, 300)
        gain = model.steady_state([0.5])[0] - model.steady_state([-0.5])[0]
        control = line("MPC", _reaches, model, plant, 0.0, 1.0, 1000)
        # A dead time that is one sample out gives an error above 0.04.
        return (
            f"gain {gain:+.2f}, true +2; free run {error:.3f}, {verdict(error < 0.03)}; {control}"
        )

    for samples, seed in product((600, 3000), range(2)):
        yield line(f"{samples} samples, seed {seed}", trial, samples, seed)


LAB_PLANT = {"q": Channel.of(2, 20, delay=3), "T": Channel.of(1, 5)}
LAB_EVERY, LAB_LATE, LAB_NOISE = 10, 5, np.array([0.02, 0.01])


def lab_output():
    """A quality q on every 10th sample, 5 late. Target: it trains and controls with no faults."""
    rng = np.random.default_rng(0)
    u = held_levels(rng, 4000, (-1, 1), (10, 60))
    temperature = LAB_PLANT["T"].response(u) + rng.normal(0, LAB_NOISE[1], len(u))
    quality = LAB_PLANT["q"].response(u) + rng.normal(0, LAB_NOISE[0], len(u))
    late = np.r_[np.zeros(LAB_LATE), quality[:-LAB_LATE]]
    sparse = np.where(np.arange(len(u)) % LAB_EVERY, np.nan, late)

    def trial(y, outputs, every):
        model = identify(Dataset(u, y, 1.0, ["u"], outputs))
        gain = model.steady_state([0.5])[0] - model.steady_state([-0.5])[0]
        control = line("MPC", lambda: _lab_loop(MPC(model), outputs, every))
        return f"gain {gain:+.2f}, true +2; {control}"

    yield line("lab alone", trial, sparse, ["q"], LAB_EVERY)
    yield line("lab and a fast T", trial, np.c_[sparse, temperature], ["q", "T"], LAB_EVERY)
    yield line("yardstick, q on every sample", trial, late, ["q"], 1)
    yield line("yardstick, PI on the lab", _lab_loop, PI(0.35, 20, (-1, 1)), ["q"], LAB_EVERY)


def _lab_loop(controller, outputs, every, samples=800):
    """A setpoint step, then a load step. Between results q reads NaN."""
    k, rng = np.arange(samples), np.random.default_rng(1)

    def sensor(k, y):
        reading = y[k] + rng.normal(0, LAB_NOISE[: len(outputs)])
        reading[0] += y[max(k - LAB_LATE, 0), 0] - y[k, 0] if k % every == 0 else np.nan
        return reading

    channels = {name: LAB_PLANT[name] for name in outputs}
    run = close_loop(controller, channels, 0.8 * (k > 20), sensor, load=0.3 * (k > 400))
    return f"IAE {run.iae:.1f}, travel {run.travel:.1f}, steps not ok {run.not_ok}"
