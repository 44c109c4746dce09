"""The quadratic programme that is left when a limit is met: the shortest w within the limits."""

import daqp
import numpy as np

from mpcrbf.core.types import Array, Mask

from .solver_buffers import SolverBuffers

ACTIVE, LOWER, SOFT = 1, 2, 8  # DAQP's flags for a constraint
WARM_FLAGS = np.array([0, ACTIVE, ACTIVE + LOWER], dtype=np.intc)
"""By the sign of a constraint's last multiplier."""
SOFTNESS = 100.0
"""DAQP needs a quadratic term beside each linear penalty. It is this many times smaller."""


class LeastDistanceQP:
    """`limited` marks which of a step's inputs, moves and outputs have any limit at all."""

    def __init__(self, buffers: SolverBuffers, penalties: Array, limited: Mask) -> None:
        horizon, self._inputs = buffers.w.shape
        self._columns, self._w = np.flatnonzero(limited).tolist(), buffers.w.reshape(-1)
        self._rows = np.flatnonzero(np.tile(limited, horizon))
        self._slopes = buffers.slopes
        self._below, self._above, self._multipliers = (
            rows.reshape(-1)
            for rows in (buffers.room_below, buffers.room_above, buffers.multipliers)
        )
        self._by_step = np.zeros((horizon, len(self._columns), len(self._w)))
        self._matrix = self._by_step.reshape(-1, len(self._w))
        # DAQP minimises |w|^2 / 2, half of our cost, so its penalties are half of ours.
        penalties = np.append(np.zeros(2 * self._inputs), penalties / 2)
        self._penalties = np.tile(penalties[limited], horizon)
        self._cold = np.where(self._penalties > 0, SOFT, 0).astype(np.intc)
        self._solver: daqp.Model | None = None

    def solve(self) -> bool:
        """From the last active set, or else from none. The answer goes to "w"."""
        for slot, column in enumerate(self._columns):
            rows = self._by_step[:, slot]
            rows[:] = self._slopes[:, column if column < self._inputs else column - self._inputs]
            if self._inputs <= column < 2 * self._inputs:
                rows[1:] -= self._slopes[:-1, column - self._inputs]
        solver = self._solver = self._solver or self._new_solver()
        bounds = {"bupper": self._above[self._rows], "blower": self._below[self._rows]}
        warm = self._cold + WARM_FLAGS[np.sign(self._multipliers[self._rows]).astype(int)]
        for flags in (warm, self._cold):
            if solver.update(A=self._matrix, sense=flags, **bounds) >= 0:
                w, cost, flag, details = solver.solve()
                if flag > 0 and cost < np.inf:
                    self._w[:], self._multipliers[self._rows] = w, details["lam"]
                    return True
        self._solver = None
        return False

    def _new_solver(self) -> daqp.Model:
        solver, size, room = daqp.Model(), len(self._w), np.full(len(self._rows), np.inf)
        solver.setup(
            np.eye(size), np.zeros(size), np.ones_like(self._matrix), room, -room, self._cold.copy()
        )
        solver.settings = {"primal_tol": 1e-9, "iter_limit": 50 * len(room) + 100}
        softness = SOFTNESS / np.maximum(self._penalties, 1)
        solver.soft_weights(
            rho_l=softness, rho_u=softness, w_l=self._penalties, w_u=self._penalties
        )
        return solver
