"""Field trials: identify from a test as plants allow it, then control with the model.

Each model is scored three ways:

    tracking      the cost of setpoint steps, over that of MPC with the true equations and state
    regulation    the cost of loads, over a yardstick's: see field_regulation.py
    quick         its free-run error, in spreads, on inputs that move as a controller's may

Every controller has the case's weights and input limits, and the rest is by default.

    cost = sum of weight * (true output - setpoint)^2 + move_weight * move^2
"""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from functools import cache
from itertools import product
from unittest.mock import patch

import field_regulation as regulation
import numpy as np
from field_cases import CASES, DEVELOPMENT, SET_ASIDE
from field_records import QUICK_STRETCH, TESTS, quick_record, record

from mpcrbf import ControllerError, Scenario, identify
from mpcrbf.controllers import MPC

LEVELS = (0.85, 0.3, 0.0, 0.6, 1.0, 0.15, 0.45)
"""The scored setpoints, as shares of their range. Each is held for one settling time."""
LEAD_IN = 5
"""Samples at rest before the first step."""
FORECASTS = (1, 15)
WARMUP = 50
FRESH = 1_000_000
"""Added to a seed for the record on which intervals are checked."""


def setpoints(case):
    """The scored setpoints by output, with a value for each sample."""
    plant, table = case.plant(), {}
    for i, (signal, rest) in enumerate(zip(plant.outputs, plant.start()[1], strict=True)):
        low, high = case.setpoints[signal.name]
        levels = low + (high - low) * np.roll(LEVELS, 2 * i)  # outputs move in different ways
        table[signal.name] = np.r_[np.full(LEAD_IN, rest), np.repeat(levels, case.settling)]
    return table


def controller(case, subject, **settings):
    """MPC on a model or a plant, with the case's weights and limits."""
    weights = {"weights": case.weights, "move_weights": case.move_weights}
    return MPC(subject, limits=case.limits, **weights, **settings)


def closed_loop(case, mpc, noise):
    """The true outputs and the inputs, given the sensors' noise at each sample."""
    plant, targets = case.plant(), setpoints(case)
    step, parameters = plant.stepper(), plant.nominal_parameters
    outputs, inputs = np.empty_like(noise), np.empty((len(noise), len(plant.inputs)))
    x, y = plant.start()
    mpc.reset(y + noise[0], plant.nominal_input)
    for k in range(len(noise)):
        outputs[k] = y
        inputs[k] = mpc.step(y + noise[k], {name: row[k] for name, row in targets.items()})
        x, y = step(x, inputs[k], parameters)
    return outputs, inputs


def oracle_loop(case):
    """The same with the true equations and state, and a horizon of two settling times."""
    plant, targets = case.plant(), setpoints(case)
    oracle = controller(case, plant, horizon=2 * case.settling)
    times = plant.dt * np.arange(_samples(case))
    schedules = {name: dict(zip(times, row, strict=True)) for name, row in targets.items()}
    results = Scenario(plant, {"oracle": oracle}, schedules, len(times) * plant.dt).run()
    if results.failures:
        raise RuntimeError(f"The oracle failed on {case.name}: {results.failures['oracle']}")
    return results["oracle"].y, results["oracle"].u


def cost(case, y, u):
    plant = case.plant()
    errors = y - np.column_stack([*setpoints(case).values()])
    moves = np.diff(u, axis=0, prepend=[plant.nominal_input])
    weights = [case.weights[signal.name] for signal in plant.outputs]
    move_weights = [case.move_weights[signal.name] for signal in plant.inputs]
    return float(np.sum(weights * errors**2) + np.sum(move_weights * moves**2))


@cache
def oracle_cost(case):
    with _interpreted():
        return cost(case, *oracle_loop(case))


def score(case, model, test, seed):
    """The cost over the oracle's, and why it is infinite if it is.

    The loop runs twice, with the noise and with its negative. That cancels the part of the cost
    that is linear in the noise, which is luck and would move a score by a percent or two.
    """
    best, deviations = oracle_cost(case), [s.noise for s in case.plant(TESTS[test].noise).outputs]
    noise = np.random.default_rng(seed).normal(0, deviations, (_samples(case), len(deviations)))
    try:
        with _interpreted():
            runs = [closed_loop(case, controller(case, model), sign * noise) for sign in (1, -1)]
    except Exception as error:
        return np.inf, described(error)
    return float(np.mean([cost(case, *run) for run in runs])) / best, ""


def cost_ratio(case, model, test, seed):
    """The cost with that test's sensor noise, over the oracle's; infinite if MPC fails."""
    return score(case, model, test, seed)[0]


def regulation_ratios(case, model, seed):
    """Ours and the best PI's, over the yardstick's. Ours is infinite if MPC fails."""
    with _interpreted():
        best, pi = regulation.yardstick_cost(case, seed), regulation.best_pi_cost(case, seed)
        try:
            return regulation.mpc_cost(case, model, seed) / best, pi / best
        except (ValueError, ControllerError):
            return np.inf, pi / best


def quick_error(case, model, seed):
    fresh = quick_record(case, seed)
    errors = (model.simulate(fresh, QUICK_STRETCH) - fresh.y)[QUICK_STRETCH:]
    return float(np.max(np.sqrt(np.mean(errors**2, axis=0)) / model.dynamics.outputs.spread))


def coverage(case, model, test, seed):
    """The share of a fresh record within the 95% intervals, for each of `FORECASTS`."""
    fresh = record(case, test, FRESH + seed)
    forecasts = (model.predict(fresh, steps) for steps in FORECASTS)
    return tuple(((f.lower <= fresh.y) & (fresh.y <= f.upper))[WARMUP:].mean() for f in forecasts)


def _samples(case):
    return LEAD_IN + len(LEVELS) * case.settling


def _interpreted():
    """These runs end before a compiler would, and its jobs would slow the timed `identify`."""
    return patch.dict(os.environ, MPCRBF_COMPILE="0")


def described(error):
    return " ".join(f"{type(error).__name__}: {error}".split())


@dataclass
class Trial:
    plant: str
    test: str
    seed: int
    ratio: float = np.inf
    regulation: float = np.inf
    pi: float = np.nan
    quick: float = np.nan
    seconds: float = np.nan
    populations: int = 0
    coverage: tuple[float, ...] = (np.nan,) * len(FORECASTS)
    message: str = ""

    def __str__(self):
        covered = " ".join(f"{share:6.1%}" for share in self.coverage)
        return (
            f"{self.plant:15}{self.test:9} seed {self.seed}  tracking {self.ratio:7.3f}  "
            f"regulation {self.regulation:6.2f} (PI {self.pi:5.2f})  quick {self.quick:5.2f}  "
            f"{self.seconds:5.1f} s  populations {self.populations:2}  covers {covered}  "
            f"{self.message}"
        ).rstrip()


def run_trial(plant, test, seed):
    case, trial = CASES[plant], Trial(plant, test, seed)
    data = record(case, test, seed)
    try:
        started = time.perf_counter()
        model = identify(data)
        trial.seconds, trial.populations = time.perf_counter() - started, model.populations
        trial.ratio, trial.message = score(case, model, test, seed)
        trial.regulation, trial.pi = regulation_ratios(case, model, seed)
        trial.quick = quick_error(case, model, seed)
        trial.coverage = coverage(case, model, test, seed)
    except Exception as error:
        trial.message = trial.message or described(error)
    return trial


def run_all(choices, jobs):
    """A `Trial` for each (plant, test, seed), as it finishes."""
    if jobs == 1:
        yield from (run_trial(*choice) for choice in choices)
        return
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        for future in as_completed([pool.submit(run_trial, *choice) for choice in choices]):
            yield future.result()


def summary(trials):
    """Lines on cost, coverage and time. A failure counts as an infinite cost."""
    groups = {test: [t for t in trials if t.test == test] for test in TESTS}
    groups = {test: group for test, group in groups.items() if group}
    field = [t for t in trials if t.test != "clean"]
    yield "Tracking over the oracle's"
    for name, group in (groups | ({"all but clean": field} if field else {})).items():
        ratios = np.array([t.ratio for t in group])
        finite = ratios[np.isfinite(ratios)]
        yield (
            f"  {name:14}{len(group):4} cases  median {np.median(ratios):.3f}  "
            f"within 1.1: {np.mean(ratios <= 1.1):4.0%}  above 1.3: {np.sum(ratios > 1.3):2}  "
            f"worst that ran {max(finite, default=np.nan):.3f}  failures {np.sum(ratios == np.inf)}"
        )
    yield "Regulation over the yardstick's: median (range); then the error on quick inputs"
    for test, group in groups.items():
        ratios = np.array([t.regulation for t in group])
        yield (
            f"  {test:14}{_spread(ratios, '.2f')}  above 3: {np.sum(ratios > 3):2}  "
            f"the PI wins {sum(t.pi < t.regulation for t in group):2}   "
            f"{_spread([t.quick for t in group], '.2f')}"
        )
    yield "Coverage of 95% intervals: median (range)"
    for test, group in groups.items():
        shares = np.transpose([t.coverage for t in group])
        cells = (f"{n} ahead {_spread(s, '.1%')}" for n, s in zip(FORECASTS, shares, strict=True))
        yield f"  {test:14}" + "   ".join(cells)
    yield "Seconds to identify: median (range)"
    for size in sorted({CASES[t.plant].size for t in trials}):
        seconds = [t.seconds for t in trials if CASES[t.plant].size == size]
        yield f"  {size:14}{_spread(seconds, '.1f')}"


def _spread(values, form):
    known = [value for value in values if np.isfinite(value)] or [np.nan]
    return f"{np.median(known):{form}} ({min(known):{form}} to {max(known):{form}})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plants", nargs="+", choices=CASES, help="by default, the whole set")
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=list(TESTS))
    parser.add_argument("--seeds", type=int, default=3, help="how many, counting from 0")
    parser.add_argument("--set-aside", action="store_true", help="those kept for the final score")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    options = parser.parse_args()
    aside = [case.name for case in SET_ASIDE]
    plants = options.plants or (aside if options.set_aside else [c.name for c in DEVELOPMENT])
    if not options.set_aside and (kept := [name for name in plants if name in aside]):
        parser.error(f"{', '.join(kept)}: kept for the final score. Give --set-aside.")
    if min(options.seeds, options.jobs) < 1:
        parser.error("--seeds and --jobs must be at least 1.")
    trials = []
    for trial in run_all(product(plants, options.tests, range(options.seeds)), options.jobs):
        print(trial, flush=True)
        trials.append(trial)
    print("", *summary(trials), sep="\n")


if __name__ == "__main__":
    main()
