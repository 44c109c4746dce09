"""Strongly curved plants for the field trials: flow-through units, knees, fermenters, titration."""

import casadi as ca

from mpcrbf import EquationPlant, Signal


def cells(name, count, nominal):
    return tuple(Signal(f"{name}{i}", nominal=nominal) for i in range(1, count + 1))


def along(v, name, count):
    return [getattr(v, f"{name}{i}") for i in range(1, count + 1)]


def carried(flow, inlet, values):
    """What a flow, in cells a second, brings into each of a row of mixed cells."""
    return [flow * (before - own) for before, own in zip([inlet, *values], values, strict=False)]


class FiredCoil(EquationPlant):
    """A constant heat flux along a coil, so the outlet's rise goes as one over the flow.

    dT_i/dt = flow (T_(i-1) - T_i) + 2 - (T_i - 15) / 250,   T_0 = 15
    """

    states = cells("T", 10, 40)
    inputs = (Signal("flow", nominal=0.8),)
    outputs = (Signal("T10"),)

    def derivatives(self, v):
        coil = along(v, "T", 10)
        brought = carried(v.flow, 15, coil)
        return [rate + 2 - (own - 15) / 250 for rate, own in zip(brought, coil, strict=True)]


class PlugFlowReactor(EquationPlant):
    """First-order decay along a pipe. The flow sets both the conversion and the dead time.

    dc_i/dt = flow (c_(i-1) - c_i) - 0.08 c_i,   c_0 = 100
    """

    states = cells("c", 16, 50)
    inputs = (Signal("flow", nominal=1.2),)
    outputs = (Signal("c16"),)

    def derivatives(self, v):
        pipe = along(v, "c", 16)
        brought = carried(v.flow, 100, pipe)
        return [rate - 0.08 * own for rate, own in zip(brought, pipe, strict=True)]


class SolarCollector(EquationPlant):
    """Oil passes a wall that the sun heats, and that answers slowly.

    dT_i/dt = flow (T_(i-1) - T_i) + (W_i - T_i) / 4,   T_0 = 100
    dW_i/dt = 2 - (W_i - T_i) / 8 - (W_i - 20) / 400
    """

    states = (*cells("T", 6, 120), *cells("W", 6, 135))
    inputs = (Signal("flow", nominal=0.6),)
    outputs = (Signal("T6"),)

    def derivatives(self, v):
        oil, wall = along(v, "T", 6), along(v, "W", 6)
        rows = list(zip(carried(v.flow, 100, oil), oil, wall, strict=True))
        return [
            *(rate + (w - t) / 4 for rate, t, w in rows),
            *(2 - (w - t) / 8 - (w - 20) / 400 for _, t, w in rows),
        ]


class WeirTank(EquationPlant):
    """Above a level of 1 it spills over a weir, and the gain falls some fivefold.

    3 dq/dt = feed - q,   10 dh/dt = q - sqrt(h) - 6 max(h - 1, 0)^1.5
    """

    states = (Signal("q", nominal=1), Signal("h", nominal=1))
    inputs = (Signal("feed", nominal=1),)
    outputs = (Signal("h"),)

    def derivatives(self, v):
        over = ca.fmax(v.h - 1, 1e-12)
        return [(v.feed - v.q) / 3, (v.q - ca.sqrt(ca.fmax(v.h, 1e-6)) - 6 * over**1.5) / 10]


class Kettle(EquationPlant):
    """Past the boiling point, six sevenths of any more heat go into vapour.

    15 dT/dt = 20 + power - T - 6 max(T - 100, 0),   4 d(reading)/dt = T - reading
    """

    states = (Signal("T", nominal=95), Signal("reading", nominal=95))
    inputs = (Signal("power", nominal=80),)
    outputs = (Signal("reading"),)

    def derivatives(self, v):
        return [(20 + v.power - v.T - 6 * ca.fmax(v.T - 100, 0)) / 15, (v.T - v.reading) / 4]


class ReliefHeader(EquationPlant):
    """A gas header whose relief valve opens at 6 bar, behind a slow compressor.

    5 dq/dt = speed - q,   12 dp/dt = q - p - 4 max(p - 6, 0)
    """

    states = (Signal("q", nominal=5.5), Signal("p", nominal=5.5))
    inputs = (Signal("speed", nominal=5.5),)
    outputs = (Signal("p"),)
    dead_times = {"speed": 2}  # noqa: RUF012

    def derivatives(self, v):
        return [(v.speed - v.q) / 5, (v.q - v.p - 4 * ca.fmax(v.p - 6, 0)) / 12]


class Chemostat(EquationPlant):
    """Monod growth. The substrate left rises ever more steeply toward wash-out.

    mu = 0.5 S / (2 + S),   dX/dt = (mu - D) X,   dS/dt = D (20 - S) - 2.5 mu X
    """

    dt = 0.25
    states = (Signal("X", nominal=7), Signal("S", nominal=2))
    inputs = (Signal("D", nominal=0.25),)
    outputs = (Signal("S"),)

    def derivatives(self, v):
        growth = 0.5 * v.S / (2 + v.S)
        return [(growth - v.D) * v.X, v.D * (20 - v.S) - 2.5 * growth * v.X]


class EthanolFermenter(EquationPlant):
    """Growth that its own product inhibits, controlled by the feed's strength.

    mu = 0.48 (1 - P / 50) S / (1.2 + S + S^2 / 22),   D = 0.2
    dX/dt = (mu - D) X,   dS/dt = D (feed - S) - 2.5 mu X,   dP/dt = (2.2 mu + 0.2) X - D P
    """

    dt = 0.5
    states = (Signal("X", nominal=4.5), Signal("S", nominal=2), Signal("P", nominal=14))
    inputs = (Signal("feed", nominal=13),)
    outputs = (Signal("P"),)

    def derivatives(self, v):
        growth = 0.48 * (1 - v.P / 50) * v.S / (1.2 + v.S + v.S**2 / 22)
        return [
            (growth - 0.2) * v.X,
            0.2 * (v.feed - v.S) - 2.5 * growth * v.X,
            (2.2 * growth + 0.2) * v.X - 0.2 * v.P,
        ]


class Titration(EquationPlant):
    """A lightly buffered tank, and a slow electrode. The gain is ten times larger at neutral.

    8 dx/dt = base - x,   2 dpH/dt = 7 + asinh(10 x) - pH
    """

    states = (Signal("x"), Signal("pH", nominal=7))
    inputs = (Signal("base"),)
    outputs = (Signal("pH"),)

    def derivatives(self, v):
        return [(v.base - v.x) / 8, (7 + ca.asinh(10 * v.x) - v.pH) / 2]


class HeatAndCool(EquationPlant):
    """A jacket on a split range, which heats in 3 samples and cools in 10.

    dJ/dt = (duty - J) / (3 if duty > J else 10),   8 dT/dt = J - T
    """

    states = (Signal("J"), Signal("T"))
    inputs = (Signal("duty"),)
    outputs = (Signal("T"),)

    def derivatives(self, v):
        gap = v.duty - v.J
        return [gap / ca.if_else(gap > 0, 3, 10), (v.J - v.T) / 8]
