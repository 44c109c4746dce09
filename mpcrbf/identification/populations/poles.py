"""The poles of a linear ARX model."""

import numpy as np

from ...core.types import Array
from ...data.window import Window


def spectral_radius(window: Window, weights: Array) -> float:
    """The size of a linear model's slowest pole."""
    columns = window.layout()[: window.fed_back]
    companion = np.zeros((len(columns), len(columns)))
    for row, (signal, age, _) in enumerate(columns):
        if age:
            companion[row, row - 1] = 1.0
        else:
            companion[row] = weights[1 : len(columns) + 1, signal]
    return float(np.abs(np.linalg.eigvals(companion)).max())


def stabilised(window: Window, weights: Array, mean: Array) -> Array:
    """A linear model's weights, with any unstable poles drawn in to the unit circle."""
    columns, radius = window.layout()[: window.fed_back], spectral_radius(window, weights)
    if radius <= 1:
        return weights
    result = weights.copy()
    result[1 : len(columns) + 1] /= radius ** np.array([[age + 1] for _, age, _ in columns])
    result[0] += mean @ (weights - result)[1:]
    return result
