"""do-mpc on the same learned model and problem as one of our controllers."""

import time
import warnings

import casadi as ca
import numpy as np

from mpcrbf import Controller, Plant
from mpcrbf.estimation.filter import KalmanFilter

with warnings.catch_warnings(action="ignore"):
    import do_mpc


class DoMPC(Controller):
    """It gets scaled equations, a warm start, and our state estimate, whose time is not counted."""

    def __init__(self, ours):
        self.system = system = ours.model.dynamics.system
        self.inputs, self.outputs, self.times = ours.inputs, ours.outputs, []
        settings, equations, theta = ours.settings, system.equations, ca.DM(system.theta)
        model = do_mpc.model.Model("discrete")
        x = model.set_variable("_x", "x", (equations.step.size1_in(0), 1))
        u = model.set_variable("_u", "u", (len(self.inputs), 1))
        b, target = (model.set_variable("_p", name, (len(self.outputs), 1)) for name in "br")
        model.set_rhs("x", equations.step(x, u, [], b, theta))
        weights = [*settings["weights"].values()] * system.outputs.spread**2
        errors = equations.output(x, [], theta) - target
        model.set_expression("cost", ca.dot(ca.DM(weights), errors**2))
        model.setup()
        self.mpc = mpc = do_mpc.controller.MPC(model)
        mpc.settings.n_horizon, mpc.settings.t_step = settings["horizon"], system.dt
        mpc.settings.store_lagr_multiplier = False
        mpc.settings.supress_ipopt_output()
        mpc.set_objective(mterm=model.aux["cost"], lterm=model.aux["cost"])
        mpc.set_rterm(u=[*settings["move_weights"].values()] * system.inputs.spread**2)
        mpc.bounds["lower", "_u", "u"] = system.inputs.scale(system.inputs.low)
        mpc.bounds["upper", "_u", "u"] = system.inputs.scale(system.inputs.high)
        self.parameters = mpc.get_p_template(1)
        mpc.set_p_fun(lambda _: self.parameters)
        mpc.setup()

    def __deepcopy__(self, memo):
        return self

    def reset(self, y, u):
        self.estimator, self.times = KalmanFilter(self.system), []
        self.estimator.sample.y[:], self.estimator.sample.u[:] = y, u
        self.estimator.reset(at_rest=True)
        self.mpc.reset_history()
        self.mpc.x0, self.mpc.u0 = self.estimator.state.x.copy(), self.system.inputs.scale(u)
        self.mpc.set_initial_guess()

    def step(self, y, setpoint, **_):
        estimator, system = self.estimator, self.system
        estimator.sample.y[:] = y
        estimator.update(learn=False)
        target = system.outputs.scale(np.array([setpoint[name] for name in self.outputs]))
        self.parameters["_p", 0] = np.concatenate([estimator.state.b, target])
        started = time.perf_counter()
        u = self.mpc.make_step(estimator.state.x[:, None])
        self.times.append(time.perf_counter() - started)
        estimator.sample.u[:] = system.inputs.unscale(u.ravel())
        return estimator.sample.u.copy()


class Simulated(Plant):
    """One of our plants, integrated by do-mpc's simulator."""

    def __init__(self, plant):
        vars(self).update(
            {name: getattr(plant, name) for name in ("dt", "inputs", "outputs", "parameters")}
        )
        super().__init__()
        self.plant, model = plant, do_mpc.model.Model("continuous")
        x = model.set_variable("_x", "x", (len(plant.states), 1))
        u = model.set_variable("_u", "u", (len(plant.inputs), 1))
        model.set_rhs("x", plant.rate_function(x, u, plant.nominal_parameters))
        model.setup()
        self.simulator = do_mpc.simulator.Simulator(model)
        self.simulator.set_param(t_step=plant.dt, abstol=1e-9, reltol=1e-9)
        self.simulator.setup()
        self.seen = [[s.name for s in plant.states].index(s.name) for s in plant.outputs]

    def start(self):
        self.simulator.reset_history()
        self.simulator.x0 = (start := self.plant.start())[0]
        return start

    def step(self, x, u, p):
        x = self.simulator.make_step(u[:, None]).ravel()
        return x, x[self.seen]
