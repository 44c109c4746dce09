"""MPC's step beside do-mpc's and compiled fatrop's: `python step_speed.py [1x1] [2x2] [8x8]`.

Setpoints change every 30 samples, and the output limits bind about half of the time. Closed-loop
costs are compared before times. Each step's time is the least of three runs, on every side.
"""

import os
import sys

import control
import numpy as np
from do_mpc_peer import DoMPC, Simulated
from fatrop_peer import Fatrop
from timing import as_time, best, require, tour

from mpcrbf import excite, identify
from mpcrbf.controllers import MPC, PID, Inversion
from mpcrbf.plants import CoolantCSTR, VanDeVusse, from_control
from mpcrbf.reporting.tables import shown

SAMPLES, HOLD = 240, 30
HORIZONS = {
    "1x1": [(20, False), (20, True), (60, True), (120, True)],
    "2x2": [(20, False), (20, True), (60, True)],
    "8x8": [(60, True)],
}
"""Each with whether the outputs have limits."""


def eight_loops():
    """Coupled lags, each behind a saturating gain."""
    rng = np.random.default_rng(0)
    a = np.diag(rng.uniform(0.7, 0.9, 8))
    b = (np.eye(8) - a) @ (np.eye(8) + 0.15 * rng.normal(size=(8, 8)))
    system = control.nlsys(
        lambda t, x, u, p: a @ x + b @ np.tanh(u), None, states=8, inputs=8, dt=1
    )
    plant = from_control(system, limits={f"u[{i}]": (-1.5, 1.5) for i in range(8)}, noise=0.005)
    names = [signal.name for signal in plant.outputs]
    return plant, dict.fromkeys(names, (-0.4, 0.4)), dict.fromkeys(names, (None, 0.1))


CASES = {
    "1x1": lambda: (CoolantCSTR(), {"CA": (0.075, 0.12)}, {"CA": (None, 0.095)}),
    "2x2": lambda: (VanDeVusse(), {"cB": (0.75, 0.9), "T": (106, 112)}, {"T": (None, 108)}),
    "8x8": eight_loops,
}


def own_times(scenario):
    getattr(scenario.controllers["c"], "compile", bool)()
    return np.min([scenario.run()["c"].step_times for _ in range(3)], axis=0)


def peer_times(scenario, peer):
    both, times = scenario.replace(controllers={**scenario.controllers, "peer": peer}), []
    for _ in range(3):
        scores = both.run().scores
        times.append(peer.times)
    ratio = scores["c"]["cost"] / scores["peer"]["cost"]
    require(abs(ratio - 1) < 0.01, f"our cost is {ratio:.3f} of {type(peer).__name__}'s")
    return np.min(times, axis=0)


def figures(times):
    return np.array([times.mean(), times.max(), np.median(times)])


def show(title, ours, *peers):
    """The mean, the worst and the median step, and how many times as long each peer's is."""
    ratios = [", ".join(map(shown, figures(theirs) / figures(ours))) for theirs in peers]
    cells = [title, *map(as_time, figures(ours)), *ratios, *[""] * (2 - len(peers))]
    print("|", " | ".join(cells), "|", flush=True)


def measure(size):
    plant, ranges, limits = CASES[size]()
    large = size == "8x8"
    model, scenario = (
        identify(excite(plant, 4000)),
        tour(plant, ranges, 2 * HOLD if large else SAMPLES, HOLD),
    )
    for horizon, limited in HORIZONS[size]:
        own = limits if limited else None
        mpc = MPC(model, horizon, limits=own, confidence=None, wary=False)
        ours, peers = own_times(scenario(mpc)), [DoMPC(mpc), *([] if large else [Fatrop(mpc)])]
        title = f"{size}, horizon {horizon}{', at a limit' if own else ''}"
        show(title, ours, *(peer_times(scenario(mpc), peer) for peer in peers))
        if horizon == 20 and own:
            whole = [
                best(scenario(peers[0], Simulated(plant)).run, 1),
                best(lambda c=mpc: scenario(c).run().scores),
            ]
            cells = f"{as_time(whole[1])} | | | {shown(whole[0] / whole[1])} |"
            print(f"| its whole `Scenario.run` | {cells} |")
            os.environ["MPCRBF_COMPILE"] = "0"
            show("with no compiler", own_times(scenario(mpc)))
            del os.environ["MPCRBF_COMPILE"]
            show("with the default back-off", own_times(scenario(MPC(model, limits=own))))
            show("and adapting", own_times(scenario(MPC(model, limits=own, adapt=True))))
            show(
                "or with a price",
                own_times(scenario(MPC(model, limits=own, prices={model.inputs[0]: 1}))),
            )
    if large:
        show(
            "8x8, at limits, with the default settings",
            own_times(scenario(MPC(model, limits=limits))),
        )
    if size == "1x1":
        show("1x1, `Inversion`", own_times(scenario(Inversion(model))))
        show("1x1, `PID`", own_times(scenario(PID(model))))


if __name__ == "__main__":
    print("| Step | Mean | Worst | Median | do-mpc takes | fatrop takes |")
    print("|---|--:|--:|--:|--:|--:|")
    for size in sys.argv[1:] or CASES:
        measure(size)
