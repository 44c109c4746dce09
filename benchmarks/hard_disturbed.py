"""Hard records with a wandering load: under feedback, from a short test, through poor sensors."""

from itertools import product
from typing import NamedTuple

import numpy as np
from field_plants import BoilerDrum, ShellColumn, sampled_lag
from hard_tools import PI, Channel, attempt, close_loop, drift, held_levels, line, only_run, verdict
from scipy.optimize import least_squares
from scipy.signal import lfilter

from mpcrbf import Dataset, Scenario, identify
from mpcrbf.controllers import MPC


def drum():
    """Drum level logged under a PI. Target: IAE within 1.25 of MPC on the true model."""
    for load, seed in product((0.25, 0.5, 1.0, 1.5), range(2)):
        yield line(f"load {load:g} t/h, seed {seed}", _drum_trial, load, seed)


def drum_record(load, seed, samples=2000):
    """Setpoint steps and a dither of 3 t/h, while the unmeasured steam wanders by `load` t/h."""
    plant, rng = BoilerDrum(), np.random.default_rng(seed)
    steam = 50 + drift(rng, (samples, 1), 0.99, 0.141 * load)
    feed, level = np.empty((2, samples))
    pi, step, (x, y) = PI(0.8, 100, (-np.inf, np.inf)), plant.stepper(), plant.start()
    pi.reset(y, plant.nominal_input)
    setpoint = 50.0
    for k in range(samples):
        if k % 100 == 20:
            setpoint = rng.uniform(43, 57)
        if k % 10 == 0:
            dither = rng.choice([-3, 3])
        level[k] = y[0] + rng.normal(0, plant.outputs[0].noise)
        feed[k] = np.clip(pi.step([level[k]], {"level": setpoint})[0] + dither, 30, 70)
        x, y = step(x, feed[k : k + 1], steam[k])
    return Dataset(feed, level, plant.dt, ["feed"], ["level"])


def _drum_trial(load, seed):
    """The true model gets the learned controller's weights, so that only the models differ."""
    plant, limits = BoilerDrum(), {"feed": (30, 70)}

    def run(mpc):
        steps = {"level": {0: 50, 100: 54}}
        return only_run(Scenario(plant, {"mpc": mpc}, steps, 4000, {"steam": {1500: 56}}).run())

    mpc = MPC(identify(drum_record(load, seed)), limits=limits)
    weights = {name: mpc.settings[name] for name in ("weights", "move_weights")}
    ours, true = run(mpc), run(MPC(plant, limits=limits, oracle=False, **weights))
    ratio = ours["iae"] / true["iae"]
    return (
        f"IAE {ours['iae']:.0f}, travel {ours['travel']:.0f}; true model {true['iae']:.0f}, "
        f"{true['travel']:.0f}; ratio {ratio:.2f}, {verdict(ratio <= 1.25)}"
    )


SHELL_INPUTS, SHELL_DUTIES = ("u1", "u2", "u3"), ("d1", "d2")
FIT_SETTINGS = {
    "oracle": False,
    "horizon": 20,
    "weights": {"y1": 8.3, "y2": 8.1},
    "move_weights": dict.fromkeys(SHELL_INPUTS, 15),
}
"""The weights are about those that a learned model gets by default from these records."""


def shell():
    """The Shell column from 600 samples. Target: median IAE no worse than a first-order fit's."""
    ours, fitted = [], []
    for seed in range(3):
        data = shell_record(seed)
        learned, failure = attempt(lambda data=data: _shell_loop(identify(data)))
        simple = _shell_loop(_column(first_order_fit(data)), **FIT_SETTINGS)
        ours.append(np.inf if failure else learned[0])
        fitted.append(simple[0])
        text = failure or "IAE {:.0f}, travel {:.1f}".format(*learned)
        yield f"seed {seed}: {text}; first-order fit {simple[0]:.0f}, {simple[1]:.1f}"
    ours, fitted = np.median(ours), np.median(fitted)
    yield f"median IAE {ours:.0f}; first-order fit {fitted:.0f}; {verdict(ours <= fitted)}"


def _column(channels=ShellColumn.CHANNELS):
    return ShellColumn(channels, duties=True, measured=SHELL_DUTIES)


def shell_record(seed, samples=600):
    """Small steps of one input at a time. The duties wander, measured, and the outputs drift."""
    plant, rng = _column(), np.random.default_rng(seed)
    u, start, turn = np.zeros((samples, 3)), 10, 0
    while start < samples:
        hold, column = rng.integers(10, 35), u[:, turn % 3]
        side = np.sign(column[start - 1]) or rng.choice([-1, 1])
        column[start:] = -side * rng.uniform(0.05, 0.12)
        start, turn = start + hold, turn + 1
    duties = drift(rng, (samples, 2), 0.95, 0.03)
    y = drift(rng, (samples, 3), 0.99, 0.01) + rng.normal(0, 0.02, (samples, 3))
    for i in range(3):
        y[:, i] += _lags_response(plant.CHANNELS[:, i], np.hstack([u, duties]))
    outputs = [signal.name for signal in plant.outputs]
    return Dataset(u, y, plant.dt, SHELL_INPUTS, outputs, d=duties, disturbances=SHELL_DUTIES)


def _lags_response(channels, drivers):
    """One output: the sum over drivers of K exp(-theta s) / (tau s + 1), from [K, tau, theta]."""
    total = 0.0
    for channel, driver in zip(channels.T, drivers.T, strict=True):
        pole, first, second, age = sampled_lag(*channel, ShellColumn.dt)
        total = total + lfilter([*[0] * (age + 1), first, second], [1, -pole], driver)
    return total


def first_order_fit(data):
    """[K, tau, theta] of each channel: least squares on (1 - 0.8 q^-1) (y - model), two starts."""
    drivers = np.hstack([data.u, data.d])
    width = drivers.shape[1]
    bounds = np.repeat([[-20, 4, 0], [20, 200, 31.9]], width, axis=1)

    def residual(flat, y):
        return lfilter([1, -0.8], [1], y - _lags_response(flat.reshape(3, width), drivers))

    def fit(y):
        starts = (np.repeat([2.0, 40, theta], width) for theta in (6, 22))
        fits = (least_squares(residual, start, bounds=bounds, args=(y,)) for start in starts)
        return min(fits, key=lambda result: result.cost).x.reshape(3, width)

    return np.stack([fit(y) for y in data.y.T], axis=1)


def _shell_loop(model, **settings):
    """IAE of the two end points, and travel, as both duties swing across their whole range."""
    limits = dict.fromkeys([*SHELL_INPUTS, "y1"], (-0.5, 0.5)) | {"y7": (-0.5, None)}
    mpc = MPC(model, limits=limits, rate_limits=dict.fromkeys(SHELL_INPUTS, 0.2), **settings)
    swings = {name: {40: 0.5, 400: -0.5} for name in SHELL_DUTIES}
    results = Scenario(_column(), {"mpc": mpc}, {"y1": 0, "y2": 0}, 800, swings).run()
    only_run(results)
    run = results["mpc"]
    return ShellColumn.dt * np.abs(run.y[:, :2]).sum(), np.abs(np.diff(run.u, axis=0)).sum()


class Sensor(NamedTuple):
    """First-order noise, then rounding. `ideal` is the IAE and travel of MPC with the true plant
    and noise model, as measured once on the same four seeds; it is not computed here.
    """

    deviation: float
    pole: float
    resolution: float
    ideal: tuple[float, float]

    def upsets(self, rng, samples):
        """A slow load of deviation 3 on the input, and this sensor's noise."""
        return [
            drift(rng, samples, pole, deviation * np.sqrt(1 - pole**2))
            for pole, deviation in ((0.998, 3), (self.pole, self.deviation))
        ]

    def rounded(self, y):
        return self.resolution * np.round(y / self.resolution)


EXCHANGER = Channel.of(1, 30, 8, delay=6)
VALVE = (30, 70)


def white_noise():
    """A drifting exchanger, white noise. Target: IAE below the best PI's, with calm moves."""
    return _sensor_trials(Sensor(0.45, 0.0, 0.25, ideal=(602, 640)))


def coloured_noise():
    """The same with coloured noise."""
    return _sensor_trials(Sensor(0.45, 0.8, 0.25, ideal=(768, 715)))


def coarse_sensor():
    """The same with a quiet sensor that reads whole degrees."""
    return _sensor_trials(Sensor(0.05, 0.0, 1.0, ideal=(690, 696)))


def exchanger_record(sensor, seed, samples=2000):
    rng = np.random.default_rng(seed)
    u = held_levels(rng, samples, VALVE, (10, 120))
    load, noise = sensor.upsets(rng, samples)
    y = sensor.rounded(50 + EXCHANGER.response(u - 50 + load) + noise)
    return Dataset(u, y, 1.0, ["u"], ["T"])


def _exchanger_loop(controller, sensor, seed, samples=1500):
    """IAE and travel over two setpoint steps and a load step, on top of the drift."""
    k = np.arange(samples)
    load, noise = sensor.upsets(np.random.default_rng(100 + seed), samples)
    run = close_loop(
        controller,
        {"T": EXCHANGER},
        setpoint=50.0 + 5 * (k > 100) - 8 * (k > 600),
        sensor=lambda k, y: sensor.rounded(y[k] + noise[k]),
        rest=(50.0, 50.0),
        load=load + 5 * (k > 1000),
    )
    return run.iae, run.travel


def _best_pi(sensor):
    """The least IAE, on a seed of its own, of a grid of PIs with peak sensitivity up to 1.7."""
    back = np.exp(-1j * np.geomspace(1e-3, 3.09, 400))  # q^-1 on the unit circle
    plant = EXCHANGER.numerator * back ** (EXCHANGER.delay + 1)
    plant /= np.polyval(EXCHANGER.denominator[::-1], back)
    robust = [
        PI(gain, reset, VALVE)
        for gain, reset in product(np.linspace(0.6, 2.2, 9), (20, 25, 30, 35, 40, 50))
        if np.abs(1 + plant * gain * (1 + 1 / (reset * (1 - back)))).min() >= 1 / 1.7
    ]
    return min(robust, key=lambda pi: _exchanger_loop(pi, sensor, seed=9)[0])


def _sensor_trials(sensor):
    def learned(seed):
        return _exchanger_loop(MPC(identify(exchanger_record(sensor, seed))), sensor, seed)

    pi, ours, theirs = _best_pi(sensor), [], []
    for seed in range(4):
        scores, failure = attempt(learned, seed)
        ours.append(scores or (np.inf, np.inf))
        theirs.append(_exchanger_loop(pi, sensor, seed))
        text = failure or "IAE {:.0f}, travel {:.0f}".format(*scores)
        yield f"seed {seed}: {text}; best PI {theirs[-1][0]:.0f}, {theirs[-1][1]:.0f}"
    (iae, travel), (pi_iae, pi_travel) = np.mean(ours, axis=0), np.mean(theirs, axis=0)
    most = 1.5 * sensor.ideal[1]
    yield (
        f"mean: IAE {iae:.0f}, travel {travel:.0f}; best PI {pi_iae:.0f}, {pi_travel:.0f}; "
        f"true noise model {sensor.ideal[0]}, {sensor.ideal[1]}"
    )
    yield f"IAE below the PI's: {verdict(iae < pi_iae)}"
    yield f"travel within {most:.0f}: {verdict(travel <= most)}"
