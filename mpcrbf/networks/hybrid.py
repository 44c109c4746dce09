"""A first-principles function with a network for its mismatch."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.types import Array
from .network import Network, table


class Hybrid:
    """y = physics(x) + network(x). `physics` takes x as given, and returns a y for each row."""

    def __init__(self, physics: Callable[[Array], ArrayLike], network: Network) -> None:
        self.physics, self.network = physics, network

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        self.network.fit(x, self._mismatch(x, y))
        return self

    def update(self, x: ArrayLike, y: ArrayLike, forgetting: float = 1.0) -> Self:
        self.network.update(x, self._mismatch(x, y), forgetting)
        return self

    def predict(self, x: ArrayLike) -> Array:
        learned = self.network.predict(x)
        return learned + self._known(x, learned.shape)

    def _mismatch(self, x: ArrayLike, y: ArrayLike) -> Array:
        table(x, "x")
        return table(y, "y").reshape(np.shape(y)) - self._known(x, np.shape(y))

    def _known(self, x: ArrayLike, shape: tuple[int, ...]) -> Array:
        known = table(self.physics(np.asarray(x, dtype=float)), "physics(x)")
        if known.size != np.prod(shape) or (min(known.shape) > 1 and known.shape != shape):
            raise ValueError(f"physics(x) has shape {known.shape}, but y has {shape}.")
        return known.reshape(shape)
