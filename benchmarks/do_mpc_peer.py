"""do-mpc on the same learned model and problem as one of our controllers."""

import warnings

import casadi as ca
import numpy as np
from peer_controller import Peer

from mpcrbf import Plant

with warnings.catch_warnings(action="ignore"):
    import do_mpc


class DoMPC(Peer):
    def __init__(self, ours):
        super().__init__(ours)
        equations, model = self.system.equations, do_mpc.model.Model("discrete")
        x = model.set_variable("_x", "x", (equations.states, 1))
        u = model.set_variable("_u", "u", (len(self.inputs), 1))
        b, target = (model.set_variable("_p", name, (len(self.outputs), 1)) for name in "br")
        model.set_rhs("x", equations.step(x, u, [], b, self.theta))
        y = model.set_expression("y", equations.output(x, [], self.theta))
        model.set_expression("cost", ca.dot(ca.DM(self.weights), (y - target) ** 2))
        model.setup()
        self.mpc = mpc = do_mpc.controller.MPC(model)
        mpc.settings.n_horizon, mpc.settings.t_step = self.horizon, self.system.dt
        mpc.settings.store_lagr_multiplier = False
        mpc.settings.supress_ipopt_output()
        mpc.set_objective(mterm=model.aux["cost"], lterm=model.aux["cost"])
        mpc.set_rterm(u=self.move_weights)
        mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = self.range
        for i in self.limited:
            soft = {"soft_constraint": True, "penalty_term_cons": self.penalty}
            mpc.set_nl_cons(f"high {i}", model.aux["y"][i], ub=self.highs[i], **soft)
        self.parameters = mpc.get_p_template(1)
        mpc.set_p_fun(lambda _: self.parameters)
        mpc.setup()

    def start(self, x, u):
        self.mpc.reset_history()
        self.mpc.x0, self.mpc.u0 = x, u
        self.mpc.set_initial_guess()

    def posed(self, x, b, target):
        self.parameters["_p", 0] = np.concatenate([b, target])
        return lambda: self.mpc.make_step(x[:, None])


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
        model.set_rhs("x", plant.equations.rate(x, u, plant.nominal_parameters))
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
