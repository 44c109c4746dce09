"""The EMRBF network of Ungar and De Veaux: a Gaussian mixture read as an RBF network."""

from typing import get_args

import numpy as np

from ..core.signals import count, number, position
from ..core.types import Array
from .basis import Gates
from .em import EM, Covariance
from .network import Network

MOST_POPULATIONS = 1000


class EMRBF(Network):
    """Fits a mixture to rows (x, y) by EM, and predicts E[y | x]."""

    def __init__(
        self,
        populations: int,
        covariance: Covariance = "full",
        max_iter: int = 100,
        tol: float = 1e-4,
        restarts: int = 1,
        seed: int = 0,
    ) -> None:
        position(covariance, get_args(Covariance), "covariance")
        self._asked = count(populations, "populations", 1, MOST_POPULATIONS)
        self.covariance = covariance
        self.max_iter, self.tol = count(max_iter, "max_iter"), number(tol, "tol", least=0)
        self.restarts, self.seed = count(restarts, "restarts"), count(seed, "seed", least=0)

    def _learn(self, x: Array, y: Array) -> None:
        z, rng = np.hstack([x, y]), np.random.default_rng(self.seed)
        em = EM(x.shape[1], self.covariance, self.max_iter, self.tol)
        fits = [em.run(z, em.start(z, self._asked, rng)) for _ in range(self.restarts)]
        mixture, history = max(fits, key=lambda fit: fit[1][-1])
        given, wanted = np.split(np.arange(z.shape[1]), [x.shape[1]])
        self.log_likelihood = np.array(history) - np.log([*self._x.spread, *self._y.spread]).sum()
        self._basis = Gates(mixture.marginal(given).coefficients(), len(given))
        self._weights = np.concatenate(mixture.regression(given, wanted)[0])
