"""What another MPC needs to solve the same problem as one of ours."""

import time

import casadi as ca
import numpy as np
from mpcrbf.controllers.mpc.weights import PENALTY

from mpcrbf import Controller
from mpcrbf.estimation.filter import KalmanFilter


class Peer(Controller):
    """It gets scaled equations, a warm start, and our state estimate, whose time is not counted."""

    def __init__(self, ours):
        self.system = system = ours.model.dynamics.system
        self.inputs, self.outputs, self.times = ours.inputs, ours.outputs, []
        settings, self.theta = ours.settings, ca.DM(system.theta)
        self.horizon = settings["horizon"]
        self.weights = [*settings["weights"].values()] * system.outputs.spread**2
        self.move_weights = [*settings["move_weights"].values()] * system.inputs.spread**2
        self.penalty = PENALTY * self.weights.max()
        highs = [settings["limits"].get(name, (None, np.inf))[1] for name in self.outputs]
        self.highs, self.range = (
            system.outputs.scale(np.array(highs)),
            system.inputs.scale(system.inputs.range),
        )
        self.limited = np.flatnonzero(np.isfinite(self.highs)).tolist()

    def __deepcopy__(self, memo):
        return self

    def reset(self, y, u):
        self.estimator, self.times = KalmanFilter(self.system), []
        sample, self.procedures = self.estimator.sample, self.estimator.on_its_own()
        sample.y[:], sample.u[:], sample.at_rest.value = y, u, 1
        self.procedures["reset"].run()
        self.start(self.estimator.state.x.copy(), self.system.inputs.scale(u))

    def step(self, y, setpoint):
        estimator, system = self.estimator, self.system
        estimator.sample.y[:] = y
        self.procedures["update"].run()
        target = system.outputs.scale(np.array([setpoint[name] for name in self.outputs]))
        solve = self.posed(estimator.state.x, estimator.state.b, target)
        started = time.perf_counter()
        u = solve()
        self.times.append(time.perf_counter() - started)
        estimator.sample.u[:] = system.inputs.unscale(u.ravel().clip(*self.range))
        return estimator.sample.u.copy()
