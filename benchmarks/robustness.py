"""Adaptation and tightened limits on three reactors: `python robustness.py [seeds] [study ...]`."""

import sys
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from field_records import random_steps, wander

from mpcrbf import Plant, Scenario, excite, identify
from mpcrbf.controllers import MPC
from mpcrbf.plants import CoolantCSTR, PHNeutralisation, VanDeVusse

HOLD, LAPS = 40, 8
LOADS = {
    "periodic": lambda rng, n: np.sin(2 * np.pi * np.arange(n) / rng.uniform(6, 60)),
    "coloured": lambda rng, n: 0.6 * wander(rng, n, rng.uniform(0.8, 0.99)),
    "step": lambda rng, n: random_steps(rng, n, (-1, 1), (30, 300)),
}


@dataclass
class Case:
    plant: Plant
    tour: dict
    drift: dict
    third: dict
    limit: dict
    beyond: dict
    load: dict

    def scenario(self, controllers, laps=LAPS, **more):
        """Laps of the tour's setpoints, each held for 40 samples."""
        steps = laps * len(next(iter(self.tour.values())))
        times = np.arange(steps) * HOLD * self.plant.dt
        setpoints = {n: dict(zip(times, v * laps, strict=True)) for n, v in self.tour.items()}
        return Scenario(self.plant, controllers, setpoints, steps * HOLD * self.plant.dt, **more)


CASES = {
    "CSTR": Case(
        CoolantCSTR(),
        tour={"CA": [0.115, 0.085, 0.105, 0.08]},
        drift={"k0": 0.85 * 7.2e10},
        third={"qc": (97, 103.7)},
        limit={"CA": (None, 0.11)},
        beyond={"CA": 0.12},
        load={"T0": 1.5},
    ),
    "van de Vusse": Case(
        VanDeVusse(),
        tour={"cB": [0.95, 0.75, 0.9, 0.7], "T": [112, 106, 110, 108]},
        drift={"activity": 0.85},
        third={"F": (8, 18.7), "Q": (-3000, 0)},
        limit={"T": (None, 111)},
        beyond={"cB": 1.0, "T": 113},
        load={"T0": 2.0},
    ),
    "pH": Case(
        PHNeutralisation(),
        tour={"pH": [6, 8, 9.5, 7]},
        drift={"q2": 0.55 * 0.6, "q1": 16.6 * 0.95},
        third={"q3": (12, 16)},
        limit={"pH": (None, 8)},
        beyond={"pH": 8.5},
        load={"q1": 0.5},
    ),
}


def late_ratios(scenario, seeds, laps=2):
    """Each controller's cost over the last laps, over the last controller's: a row a seed."""
    for controller in scenario.controllers.values():
        controller.compile()

    def late(name, seed):
        results = scenario.replace(controllers={name: scenario.controllers[name]}).run(seed)
        return np.inf if results.failures else results.costs(name)[-laps * 4 * HOLD :].sum()

    *names, last = scenario.controllers
    # The oracle never sees the noise, so one run serves every seed.
    yardsticks = [late(last, seed) for seed in range(1 if last == "oracle" else seeds)]
    return (
        np.array([[late(name, seed) for seed in range(seeds)] for name in names]).T
        / np.c_[yardsticks]
    )


def report(title, names, ratios):
    for name, column in zip(names, ratios.T, strict=True):
        median, high, worst = np.quantile(column, [0.5, 0.95, 1], method="inverted_cdf")
        print(f"  {title}, {name}: median {median:.3f}, 95% {high:.3f}, worst {worst:.3f}")


def drift(case, model, seeds):
    fixed = MPC(model)
    both = {"adaptive": fixed.replace(adapt=True), "fixed": fixed}
    changes = {name: {2.5 * HOLD * case.plant.dt: value} for name, value in case.drift.items()}
    oracle = {"oracle": MPC(case.plant, **fixed.settings)}
    report(
        "after a drift, over the oracle",
        both,
        late_ratios(case.scenario(both | oracle, disturbances=changes), seeds),
    )
    report(
        "no drift, whole run, over fixed",
        ["adaptive"],
        late_ratios(case.scenario(both), seeds, LAPS),
    )


def third(case, model, seeds):
    narrow = identify(excite(case.plant, 4000, limits=case.third))
    settings = MPC(model).settings
    both = {
        "adaptive": MPC(narrow, **settings).replace(adapt=True),
        "fixed": MPC(narrow, **settings),
    }
    oracle = {"oracle": MPC(case.plant, **settings)}
    report(
        "from a third of the range, over the oracle",
        both,
        late_ratios(case.scenario(both | oracle), seeds),
    )


def limits(case, model, seeds):
    ((name, (_, high)),) = case.limit.items()
    at = model.outputs.index(name)
    controllers = {
        str(c): MPC(model, limits=case.limit, confidence=c, adapt=True) for c in (0.95, 0.99, None)
    }
    scenario = Scenario(case.plant, controllers, case.beyond, 300 * case.plant.dt)
    runs = [scenario.run(seed).runs for seed in range(seeds)]
    for confidence in controllers:
        # A run may start beyond the limit, so its first 20 steps do not count as violations.
        start = 20 * (case.plant.start()[1][at] > high)
        y = np.array([run[confidence].y[start:, at] for run in runs])
        back_off = (high - np.median(y)) / case.plant.outputs[at].noise
        print(f"  at {confidence}: {(y > high).mean():.2%} violate, back-off {back_off:.1f} sigma")


def loads(case, model, seeds):
    """Unmeasured loads on an unchanged plant, at a constant setpoint and on the tour."""
    fixed = MPC(model)
    both = {"adaptive": fixed.replace(adapt=True), "fixed": fixed}
    for controller in both.values():
        controller.compile()
    tour = case.scenario(both)
    constant = tour.replace(setpoints={name: np.mean(v) for name, v in case.tour.items()})
    for (where, scenario), kind in product({"at rest": constant, "on tour": tour}.items(), LOADS):
        rows = []
        for seed in range(seeds):
            ((name, size),), rng = case.load.items(), np.random.default_rng(seed)
            nominal = next(p.nominal for p in case.plant.parameters if p.name == name)
            values = nominal + size * rng.uniform(0.3, 1) * LOADS[kind](rng, scenario.samples)
            times = case.plant.dt * np.arange(scenario.samples)
            results = scenario.replace(
                disturbances={name: dict(zip(times, values, strict=True))}
            ).run(seed)
            costs = [results.scores[each]["cost"] for each in both]
            u = results["fixed"].u.mean(axis=0)
            before, after = (
                steady_gain(m, u) for m in (model, results.controllers["adaptive"].model)
            )
            rows.append(
                [costs[0] / costs[1], np.linalg.norm(after - before) / np.linalg.norm(before)]
            )
        report(f"{kind} load {where}", ["cost over fixed", "change of gain"], np.array(rows))


def steady_gain(model, u):
    """In spreads, over half a spread of each input either way, without the load of the moment."""
    narx = replace(model.dynamics.narx, offset=0 * model.dynamics.narx.offset)
    model = replace(model, dynamics=replace(model.dynamics, narx=narx))
    inputs, outputs = model.dynamics.inputs, model.dynamics.outputs
    steps = np.diag(inputs.spread / 2)
    return (
        np.array([model.steady_state(u + s) - model.steady_state(u - s) for s in steps])
        / outputs.spread
    )


def rest(case, model, _):
    first = {name: values[0] for name, values in case.tour.items()}
    second = {name: values[1] for name, values in case.tour.items()}
    costs = []
    for steps in (100, 100_000):
        setpoints = {name: {0: first[name], steps * case.plant.dt: second[name]} for name in first}
        scenario = Scenario(
            case.plant, {"mpc": MPC(model, adapt=True)}, setpoints, (steps + HOLD) * case.plant.dt
        )
        costs.append(scenario.run().costs("mpc")[-HOLD:].sum())
    print(f"  a step after 100,000 at rest, over one after 100: {costs[1] / costs[0]:.3f}")


if __name__ == "__main__":
    for title, case in CASES.items():
        print(title)
        model = identify(excite(case.plant, 4000))
        for study in (drift, third, loads, limits, rest):
            if study.__name__ in (sys.argv[2:] or [study.__name__]):
                study(case, model, int(sys.argv[1]) if len(sys.argv) > 1 else 100)
