"""Trials on one core and on two, and tuning beside a fine grid."""

import time
from functools import partial

import numpy as np
from timing import best, show, show_memory, tour

from mpcrbf import excite, identify, run_trials, tune
from mpcrbf.controllers import MPC
from mpcrbf.plants import CoolantCSTR


def main():
    plant = CoolantCSTR()
    (mpc := MPC(identify(excite(plant, 4000)))).compile()
    scenario = tour(plant, {"CA": (0.075, 0.12)})(mpc)
    times = (best(partial(run_trials, scenario, 1000, workers=n), 1) for n in (2, 1))
    show("1,000 trials on two cores, beside one", *times)
    short = scenario.replace(duration=3)
    for trials in (500, 5000):
        show_memory(f"{trials:,} short trials", partial(run_trials, short, trials, workers=2))

    def with_move_weight(weight):
        return scenario.replace(controllers={"c": mpc.replace(move_weights={"qc": weight})})

    started = time.perf_counter()
    tuning = tune(
        with_move_weight(50), ranges=mpc.tuning_ranges() | {"terminal_weight": (0.1, 100)}
    )
    show(f"tune, {len(tuning.candidates)} candidates on 5 seeds", time.perf_counter() - started)
    grid = (run_trials(with_move_weight(w), 10, seed=5) for w in np.geomspace(1e-7, 1, 50))
    finest = min(trials.metrics["iae"].mean() for trials in grid)
    print(f"  its IAE over a fine grid's: {tuning.after['iae'] / finest:.3f}")


if __name__ == "__main__":
    main()
