"""The field trials' plants, each with its working ranges and the PI that runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import field_curved_plants as curved
import field_plants as own
import numpy as np

from mpcrbf import plants

MOVE_WEIGHT = 0.1
"""The cost of a move of half an input's range. An error of half a setpoint range costs 1."""


class Loop(NamedTuple):
    """One input and the output that a detuned PI controls with it.

    u = gain (e + sum(e) / reset), with `reset` in samples.
    """

    input: str
    limits: tuple[float, float]
    output: str
    setpoints: tuple[float, float]
    gain: float
    reset: float


@dataclass(frozen=True, eq=False)
class Case:
    """A plant. Every combination of its setpoints is reachable within the inputs' limits.

    `settling` is in samples: to within 5% of a typical step, or of the PI's loop for an integrator.
    """

    name: str
    make: Callable
    settling: int
    loops: list[Loop]
    integrating: bool = False

    @property
    def limits(self):
        return {loop.input: loop.limits for loop in self.loops}

    @property
    def setpoints(self):
        return {loop.output: loop.setpoints for loop in self.loops}

    @property
    def weights(self):
        return {name: _half(ends) ** -2 for name, ends in self.setpoints.items()}

    @property
    def move_weights(self):
        return {name: MOVE_WEIGHT * _half(ends) ** -2 for name, ends in self.limits.items()}

    @property
    def size(self):
        return f"{len(self.limits)}x{len(self.setpoints)}"

    @cache  # noqa: B019 - cases last as long as the program
    def plant(self, noise=0.0):
        """At rest in the middle of its inputs' ranges. `noise` is in half setpoint ranges."""
        return self.make(
            noise={name: noise * _half(ends) for name, ends in self.setpoints.items()},
            limits=self.limits,
            **{name: float(np.mean(ends)) for name, ends in self.limits.items()},
        )


def _half(ends):
    return (ends[1] - ends[0]) / 2


DEVELOPMENT = [
    Case("coolant", plants.CoolantCSTR, 25, [Loop("qc", (90, 107), "CA", (0.066, 0.108), 40, 2)]),
    Case(
        "vandevusse",
        plants.VanDeVusse,
        40,
        [
            Loop("F", (18, 35), "cB", (0.83, 0.93), -20, 5),
            Loop("Q", (-7000, -2000), "T", (105.5, 109.5), 600, 12),
        ],
    ),
    Case("ph", plants.PHNeutralisation, 16, [Loop("q3", (12, 19), "pH", (6.2, 9.2), 0.8, 5)]),
    Case(
        "cone", partial(plants.ConicalTank, dt=5), 50, [Loop("q", (110, 190), "h", (16, 36), 3, 10)]
    ),
    Case(
        "fourtanks",
        plants.QuadrupleTank,
        50,
        [
            Loop("v1", (2.2, 3.8), "y1", (5.7, 6.7), 0.7, 13),
            Loop("v2", (2.2, 3.8), "y2", (5.9, 6.9), 0.7, 18),
        ],
    ),
    Case(
        "woodberry",
        plants.WoodBerry,
        55,
        [
            Loop("R", (-0.5, 0.5), "xD", (-1.3, 1.3), 0.2, 12),
            Loop("S", (-0.5, 0.5), "xB", (-1.3, 1.3), -0.05, 16),
        ],
    ),
    Case("economou", plants.EconomouCSTR, 24, [Loop("Ti", (380, 430), "CB", (0.36, 0.49), 200, 8)]),
    Case(
        "drum",
        own.BoilerDrum,
        50,
        [Loop("feed", (40, 60), "level", (43, 57), 0.8, 100)],
        integrating=True,
    ),
    Case(
        "shell",
        own.ShellColumn,
        45,
        [
            Loop("u1", (-0.5, 0.5), "y1", (-0.2, 0.2), 0.1, 13),
            Loop("u2", (-0.5, 0.5), "y2", (-0.2, 0.2), 0.12, 15),
            Loop("u3", (-0.5, 0.5), "y7", (-0.2, 0.2), 0.12, 5),
        ],
    ),
    Case("oscillator", own.Oscillator, 80, [Loop("u", (-1, 1), "y", (-0.7, 0.7), 0.03, 1)]),
    Case("pipe", own.LongPipe, 60, [Loop("valve", (30, 80), "y", (14, 44), 0.2, 12)]),
    Case("twoscales", own.TwoTimeScales, 115, [Loop("u", (-1, 1), "y", (-0.6, 0.6), 0.6, 8)]),
    Case("coil", curved.FiredCoil, 32, [Loop("flow", (0.25, 1.25), "T10", (35, 62), -0.005, 10)]),
    Case("plug", curved.PlugFlowReactor, 26, [Loop("flow", (0.5, 2), "c16", (20, 46), 0.012, 8)]),
    Case("weir", curved.WeirTank, 45, [Loop("feed", (0.6, 1.8), "h", (0.65, 1.17), 0.6, 12)]),
    Case("kettle", curved.Kettle, 45, [Loop("power", (55, 125), "reading", (86, 104), 1, 14)]),
    Case("chemostat", curved.Chemostat, 30, [Loop("D", (0.1, 0.36), "S", (0.8, 3.4), 0.03, 4)]),
    Case("titration", curved.Titration, 30, [Loop("base", (-1, 1), "pH", (5, 9.4), 0.08, 8)]),
]

# Run these for a final score only, so that no choice is fitted to them.
SET_ASIDE = [
    Case(
        "isothermal",
        plants.IsothermalVanDeVusse,
        24,
        [Loop("F", (0.25, 0.85), "cB", (0.87, 1.18), 0.6, 8)],
    ),
    Case("scheduled", own.scheduled_lag, 40, [Loop("u", (-0.8, 0.8), "y", (-0.3, 1.2), 0.5, 8)]),
    Case(
        "fourtanks-zero",
        partial(plants.QuadrupleTank, minimum_phase=False),
        75,
        [
            Loop("v1", (2.2, 3.8), "y2", (5.6, 6.2), 0.25, 30),
            Loop("v2", (2.2, 3.8), "y1", (5.35, 5.95), 0.25, 25),
        ],
    ),
    Case("exothermic", plants.ExothermicCSTR, 26, [Loop("Tc", (278, 298), "T", (305, 318), 1, 8)]),
    Case("tube", own.SteamHeatedTube, 32, [Loop("flow", (0.6, 1.4), "T8", (71, 91), -0.012, 12)]),
    Case(
        "blender",
        own.Blender,
        36,
        [
            Loop("rich", (0.5, 1.5), "assay", (31, 42), 0.025, 10),
            Loop("lean", (1.3, 2.7), "F", (2.6, 3.4), 0.3, 3),
        ],
    ),
    Case(
        "solar", curved.SolarCollector, 50, [Loop("flow", (0.25, 1), "T6", (125, 150), -0.008, 16)]
    ),
    Case("relief", curved.ReliefHeader, 42, [Loop("speed", (3, 10), "p", (4.2, 6.5), 0.7, 13)]),
    Case("ethanol", curved.EthanolFermenter, 40, [Loop("feed", (6, 20), "P", (9, 18), 0.6, 14)]),
    Case("heatcool", curved.HeatAndCool, 45, [Loop("duty", (-1, 1), "T", (-0.6, 0.6), 0.8, 12)]),
]

CASES = {case.name: case for case in DEVELOPMENT + SET_ASIDE}
