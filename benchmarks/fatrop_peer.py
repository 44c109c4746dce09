"""CasADi's fatrop, with compiled functions, on the same learned model and problem as ours."""

import contextlib
import tempfile

import casadi as ca
import numpy as np
from peer_controller import Peer

from mpcrbf.codegen.kernel import Kernel

OPTIONS = {
    "structure_detection": "auto",
    "print_time": False,
    "fatrop": {"print_level": 0, "tol": 1e-4, "mu_init": 1e-2},
    "jit": True,
    "jit_cleanup": False,
    "jit_options": {"flags": ["-O2"], "verbose": False, "cleanup": False},
}


class Fatrop(Peer):
    """Each stage's variables are its state, its input, and the slacks of that state's outputs."""

    def __init__(self, ours):
        super().__init__(ours)
        equations, stage = self.system.equations, self._stage()
        n, inputs, slacks = equations.states, equations.inputs, len(self.limited)
        given = ca.MX.sym("given", n + 2 * equations.outputs)
        variables = [ca.MX.sym("stage", n + inputs + slacks) for _ in range(self.horizon + 1)]
        cost, rows, equalities = 0, [], []
        for now, later in zip(variables, [*variables[1:], None], strict=True):
            own, after, excess = stage(now, given[n:])
            gaps = [] if later is None else [later[:n] - after]
            gaps += [now[:n] - given[:n]] if now is variables[0] else []
            cost, rows = cost + own, [*rows, *gaps, excess]
            equalities += [True] * n * len(gaps) + [False] * slacks
        nlp = {"x": ca.vcat(variables), "p": given, "f": cost, "g": ca.vcat(rows)}
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            solver = ca.nlpsol("peer", "fatrop", nlp, OPTIONS | {"equality": equalities})
        lowest, highest = (
            np.tile([*[end] * n, *side, *[slack] * slacks], self.horizon + 1)
            for end, side, slack in zip((-np.inf, np.inf), self.range, (0, np.inf), strict=True)
        )
        arguments = [np.zeros(solver.numel_in(i)) for i in range(solver.n_in())]
        arguments[2:5] = lowest, highest, np.where(equalities, 0, -np.inf)
        results = [np.zeros(solver.numel_out(i)) for i in range(solver.n_out())]
        self.kernel = Kernel(solver, arguments, results)
        self.guess, self.plan = (v[0].reshape(self.horizon + 1, -1) for v in (arguments, results))

    def _stage(self):
        equations = self.system.equations
        x, u, d, b, _ = equations.symbols()
        slack, target = ca.SX.sym("slack", len(self.limited)), ca.SX.sym("target", b.numel())
        y, move = equations.output(x, d, self.theta), u - x[-u.numel() :]
        cost = ca.dot(self.weights, (y - target) ** 2) + ca.dot(self.move_weights, move**2)
        excess = ca.vertcat(ca.SX(0, 1), *(y[i] - self.highs[i] for i in self.limited)) - slack
        results = [
            cost + self.penalty * ca.sum1(slack),
            equations.step(x, u, d, b, self.theta),
            excess,
        ]
        return ca.Function("stage", [ca.vertcat(x, u, slack), ca.vertcat(b, target)], results)

    def start(self, x, u):
        self.plan[:] = [*x, *u, *[0] * len(self.limited)]

    def posed(self, x, b, target):
        self.guess[:] = np.vstack([self.plan[1:], self.plan[-1]])
        self.kernel.arguments[1][:] = np.concatenate([x, b, target])

        def solve():
            self.kernel.run()
            return self.plan[0, len(x) : len(x) + len(self.inputs)]

        return solve
