"""Closed-loop cost of the fast solver over IPOPT's, on random problems that are hard to solve.

Each has one to three loops, a bent gain, and tight limits on inputs, rates and outputs.
"""

import sys

import numpy as np
from casadi import tanh

from mpcrbf import EquationPlant, Scenario, Signal
from mpcrbf.controllers import MPC

KINDS = "feasible", "infeasible limits", "unstable", "blocking"
SAMPLES, VIOLATION_COST = 40, 100


class RandomPlant(EquationPlant):
    def __init__(self, rng, radius):
        states, inputs, outputs = rng.integers(2, 6), *rng.integers(1, 4, 2)
        self.a = rng.normal(size=(states, states))
        self.a *= radius / np.abs(np.linalg.eigvals(self.a)).max()
        self.b, self.c = rng.normal(size=(states, inputs)), rng.normal(size=(outputs, states))
        self.states = [Signal(f"x{i}") for i in range(states)]
        self.inputs = [Signal(f"u{i}", limits=(-1, 1)) for i in range(inputs)]
        self.outputs = [Signal(f"y{i}", noise=0.01) for i in range(outputs)]
        self.hold = (2, 8)
        super().__init__()

    def update(self, v):
        drive = [v[s.name] + 0.3 * tanh(v[s.name]) ** 2 for s in self.inputs]
        return _product(np.hstack([self.a, self.b]), [v[s.name] for s in self.states] + drive)

    def measure(self, v):
        return _product(self.c, [v[s.name] for s in self.states])


def _product(matrix, values):
    return [sum(float(m) * value for m, value in zip(row, values, strict=True)) for row in matrix]


def problem(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    plant = RandomPlant(
        rng, rng.uniform(1.02, 1.15) if kind == "unstable" else rng.uniform(0.5, 0.95)
    )
    spread = np.array([*MPC(plant).settings["weights"].values()]) ** -0.5
    reach = spread * (0.2 if kind == "unstable" else 1)
    limits = {
        s.name: (-0.6 * size, 0.4 * size) for s, size in zip(plant.outputs, reach, strict=True)
    }
    if kind == "infeasible limits":
        limits["y0"] = (4 * spread[0], None)
    settings = {
        "limits": limits,
        "rate_limits": {s.name: rng.uniform(0.1, 1) for s in plant.inputs},
    }
    settings |= {"blocking": [1, 2, 3, 4]} if kind == "blocking" else {}
    mpc = MPC(plant, int(rng.integers(10, 31)), **settings)
    setpoints = {
        s.name: dict(zip((0, SAMPLES // 2), size * rng.uniform(-1, 1, 2), strict=True))
        for s, size in zip(plant.outputs, reach, strict=True)
    }
    return Scenario(plant, {"fast": mpc, "ipopt": mpc.replace(solver="ipopt")}, setpoints, SAMPLES)


def compare(kind, seed):
    """The ratio of costs, with violations in them, and how many steps did not converge."""
    results = problem(kind, seed).run()
    yardstick, costs = results.yardstick, {}
    for name, run in results.runs.items():
        violation = np.abs(run.y - run.y.clip(*yardstick.output_limits)) @ yardstick.weights**0.5
        costs[name] = results.scores[name]["cost"] + VIOLATION_COST * violation.sum()
    troubled = sum(s.unconverged or s.fallback or s.solve_failed for s in results["fast"].statuses)
    return costs["fast"] / costs["ipopt"], troubled


if __name__ == "__main__":
    first, last = map(int, sys.argv[1:3]) if sys.argv[1:] else (0, 25)
    print("| Problems | Median | Worst | Within 1% | Steps that did not converge |")
    print("|---|--:|--:|--:|--:|")
    for kind in sys.argv[3:] or KINDS:
        ratios, troubled = np.transpose([compare(kind, seed) for seed in range(first, last)])
        within = f"{(ratios < 1.01).sum()} of {len(ratios)}"
        steps = f"{troubled.sum():.0f} of {SAMPLES * len(ratios)}"
        print(
            f"| {kind} | {np.median(ratios):.4f} | {ratios.max():.4f} | {within} | {steps} |",
            flush=True,
        )
