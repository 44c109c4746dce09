"""Plants for the benchmarks that are not in the library."""

from math import ceil, exp

import control
import numpy as np

from mpcrbf import EquationPlant, Signal
from mpcrbf.plants import GainScheduled


def delay_line(name, depth, nominal=0.0):
    """States that hold the last `depth` values of a signal, newest first."""
    return [Signal(f"{name}_{age}", nominal=nominal) for age in range(1, depth + 1)]


def past(v, name, age):
    """A signal's value `age` samples ago, from its delay line."""
    return getattr(v, f"{name}_{age}" if age else name)


def shifted(v, name, depth):
    """A delay line, one sample on."""
    return [past(v, name, age) for age in range(depth)]


class BoilerDrum(EquationPlant):
    """An integrating level that shrinks with cold feedwater and swells with the steam drawn.

    flow  = feed / (8 s + 1)
    level = 0.01 (flow - steam) / s - 0.45 flow / (20 s + 1) + 0.5 steam / (15 s + 1)
    """

    dt, time_unit = 5.0, "s"
    states = tuple(Signal(name, nominal=50) for name in ("mass", "flow", "shrink", "swell"))
    inputs = (Signal("feed", "t/h", 50, limits=(30, 70)),)
    outputs = (Signal("level", "%", noise=0.15),)
    parameters = (Signal("steam", "t/h", 50, limits=(40, 60)),)

    def derivatives(self, v):
        return [
            0.01 * (v.flow - v.steam),
            (v.feed - v.flow) / 8,
            (v.flow - v.shrink) / 20,
            (v.steam - v.swell) / 15,
        ]

    def measure(self, v):
        return [v.mass - 0.45 * (v.shrink - 50) + 0.5 * (v.swell - 50)]


def sampled_lag(gain, tau, theta, dt):
    """K exp(-theta s) / (tau s + 1) behind a zero-order hold, as (a, b0, b1, n) in

    x[k+1] = a x[k] + b0 u[k-n] + b1 u[k-n-1]
    """
    whole, part = divmod(theta / dt, 1)
    pole, rest = exp(-dt / tau), exp(-(1 - part) * dt / tau)
    return pole, gain * (1 - rest), gain * (rest - pole), int(whole)


class ShellColumn(EquationPlant):
    """The Shell heavy-oil fractionator (Prett and Morari, 1987), in deviations.

    Each channel is K exp(-theta s) / (tau s + 1). The outputs are the top and side end points and
    the bottom reflux temperature. `channels` is [K, tau, theta], each by output and then by u1, u2,
    u3, d1, d2. Without `duties`, the two disturbances are left out.
    """

    CHANNELS = np.array(
        [
            [
                [4.05, 1.77, 5.88, 1.20, 1.44],
                [5.39, 5.72, 6.90, 1.52, 1.83],
                [4.38, 4.42, 7.20, 1.14, 1.26],
            ],
            [[50, 60, 50, 45, 40], [50, 60, 40, 25, 20], [33, 44, 19, 27, 32]],
            [[27, 28, 27, 27, 27], [18, 14, 15, 15, 15], [20, 22, 0, 0, 0]],
        ]
    )
    dt, time_unit = 4.0, "min"
    inputs = tuple(Signal(name, limits=(-0.5, 0.5)) for name in ("u1", "u2", "u3"))
    outputs = tuple(Signal(name, noise=0.02) for name in ("y1", "y2", "y7"))

    def __init__(self, channels=CHANNELS, duties=False, **settings):
        if duties:
            self.parameters = tuple(Signal(name, limits=(-0.5, 0.5)) for name in ("d1", "d2"))
        self.drivers = [signal.name for signal in (*self.inputs, *self.parameters)]
        self.lags = {
            (output.name, driver): sampled_lag(*channels[:, i, j], self.dt)
            for i, output in enumerate(self.outputs)
            for j, driver in enumerate(self.drivers)
        }
        self.delay = ceil(channels[2].max() / self.dt)
        self.states = [Signal(f"{y}_{u}") for y, u in self.lags]
        for driver in self.drivers:
            self.states += delay_line(driver, self.delay)
        super().__init__(**settings)

    def update(self, v):
        after = []
        for (y, u), (pole, first, second, age) in self.lags.items():
            late = second * past(v, u, age + 1) if second else 0
            after.append(pole * getattr(v, f"{y}_{u}") + first * past(v, u, age) + late)
        return after + [value for u in self.drivers for value in shifted(v, u, self.delay)]

    def measure(self, v):
        return [sum(getattr(v, f"{y.name}_{u}") for u in self.drivers) for y in self.outputs]


class Oscillator(EquationPlant):
    """A mass on a spring, with a period of 21 samples:  y'' + 2 zeta w y' + w^2 y = w^2 u."""

    FREQUENCY, DAMPING = 0.3, 0.12
    states = (Signal("y"), Signal("speed"))
    inputs = (Signal("u"),)
    outputs = (Signal("y"),)

    def derivatives(self, v):
        w = self.FREQUENCY
        return [v.speed, w**2 * (v.u - v.y) - 2 * self.DAMPING * w * v.speed]


class LongPipe(EquationPlant):
    """An equal-percentage valve, whose gain varies fivefold from 30% to 80%, far upstream.

    y = exp(-25 s) / (12 s + 1) flow,   flow = 100 * 25^(valve / 100 - 1)
    """

    delay = 25
    states = (Signal("y", nominal=25), *delay_line("valve", delay, 55))
    inputs = (Signal("valve", "%", 55),)
    outputs = (Signal("y", "%"),)

    def update(self, v):
        flow = 100 * 25 ** (past(v, "valve", self.delay) / 100 - 1)
        return [flow + exp(-1 / 12) * (v.y - flow), *shifted(v, "valve", self.delay)]


class TwoTimeScales(EquationPlant):
    """Air warms at once and the walls follow:  y = (1 / (2.5 s + 1) + 1 / (50 s + 1)) u / 2."""

    states = (Signal("fast"), Signal("slow"))
    inputs = (Signal("u"),)
    outputs = (Signal("y"),)

    def derivatives(self, v):
        return [(v.u - v.fast) / 2.5, (v.u - v.slow) / 50]

    def measure(self, v):
        return [0.5 * (v.fast + v.slow)]


class SteamHeatedTube(EquationPlant):
    """Eight cells in series. The flow sets both the gain and the time of passage.

    dT_i/dt = flow (T_(i-1) - T_i) / 3 + (120 - T_i) / 25,   T_0 = 20
    """

    time_unit = "s"
    states = tuple(Signal(f"T{i}", "°C", 30 + 6 * i) for i in range(1, 9))
    inputs = (Signal("flow", "L/s", 1),)
    outputs = (Signal("T8", "°C"),)

    def derivatives(self, v):
        cells = [20, *(getattr(v, state.name) for state in self.states)]
        return [v.flow * (cells[i - 1] - cells[i]) / 3 + (120 - cells[i]) / 25 for i in range(1, 9)]


class Blender(EquationPlant):
    """Two streams mix in a tank. The flow answers at once; the analyser is six samples late.

    2 dF/dt  = rich + lean - F
    30 dc/dt = rich (90 - c) + lean (10 - c),   assay(t) = c(t - 6)
    """

    delay = 6
    states = (Signal("F", "L/s", 3), Signal("c", "%", 37), *delay_line("c", delay, 37))
    inputs = (Signal("rich", "L/s", 1), Signal("lean", "L/s", 2))
    outputs = (Signal("assay", "%"), Signal("F", "L/s"))

    def update(self, v):
        return [v.F, v.c, *shifted(v, "c", self.delay)]

    def derivatives(self, v):
        mixing = (v.rich * (90 - v.c) + v.lean * (10 - v.c)) / 30
        return [(v.rich + v.lean - v.F) / 2, mixing, *[0] * self.delay]

    def measure(self, v):
        return [past(v, "c", self.delay), v.F]


def scheduled_lag(**settings):
    """The bundled scenario's plant: a lag whose gain and time constant grow with its output."""
    lags = {
        level: control.tf(gain, [tau, 1], inputs="u", outputs="y")
        for level, gain, tau in ((-0.5, 0.5, 2), (0, 1, 3), (2, 3, 6))
    }
    return GainScheduled(lags, by="y", dt=0.5, **settings)
