"""The Shell heavy-oil fractionator (Prett and Morari, 1987)."""

from mpcrbf.core.signals import Signal

from .lagged import LaggedResponses

DRIVERS = "u1", "u2", "u3", "d1", "d2"
ROWS = {
    "y1": ((4.05, 50, 27), (1.77, 60, 28), (5.88, 50, 27), (1.20, 45, 27), (1.44, 40, 27)),
    "y2": ((5.39, 50, 18), (5.72, 60, 14), (6.90, 40, 15), (1.52, 25, 15), (1.83, 20, 15)),
    "y7": ((4.38, 33, 20), (4.42, 44, 22), (7.20, 19, 0), (1.14, 27, 0), (1.26, 32, 0)),
}
"""Each output's response to each driver, with times in minutes."""


class ShellColumn(LaggedResponses):
    """The end points of the top and side draws, y1 and y2, and the bottoms reflux temperature y7.

    The inputs are the top draw u1, the side draw u2 and the bottoms reflux duty u3. The
    disturbances are the intermediate and upper reflux duties, d1 and d2.
    All are scaled deviations.
    """

    dt = 4.0
    time_unit = "min"
    inputs = tuple(Signal(name, limits=(-0.5, 0.5)) for name in DRIVERS[:3])
    outputs = tuple(Signal(name, noise=0.025) for name in ROWS)
    parameters = tuple(Signal(name, limits=(-0.5, 0.5)) for name in DRIVERS[3:])
    responses = tuple(
        (output, driver, *response)
        for output, row in ROWS.items()
        for driver, response in zip(DRIVERS, row, strict=True)
    )
