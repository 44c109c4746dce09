"""The Wood-Berry distillation column (1973)."""

from mpcrbf.core.signals import Signal

from .lagged import LaggedResponses


class WoodBerry(LaggedResponses):
    """Top and bottom compositions from reflux R, steam S and feed F, all as deviations."""

    time_unit = "min"
    inputs = tuple(Signal(name, "lb/min", limits=(-0.5, 0.5)) for name in "RS")
    outputs = (Signal("xD", "%", noise=0.05), Signal("xB", "%", noise=0.05))
    parameters = (Signal("F", "lb/min", limits=(-0.5, 0.5)),)
    hold = (2, 40)
    responses = (
        ("xD", "R", 12.8, 16.7, 1.0),
        ("xD", "S", -18.9, 21.0, 3.0),
        ("xD", "F", 3.8, 14.9, 8.1),
        ("xB", "R", 6.6, 10.9, 7.0),
        ("xB", "S", -19.4, 14.4, 3.0),
        ("xB", "F", 4.9, 13.2, 3.4),
    )
