"""Free-run error on fresh data: the median and the worst over ten seeds of the whole test.

`--peers` also fits the usual NARX regressors to each seed's record, which takes about an hour.
"""

import argparse
import time

import numpy as np
from narx_peers import PEERS, WARMUP, error, peer_run

from mpcrbf import excite, identify
from mpcrbf.plants import CoolantCSTR, VanDeVusse


def trial(plant, seed, peers):
    """Seconds to identify, and each method's error by output."""
    training = excite(plant(), 4000, seed=2 * seed)
    # Models start from noisy measurements, and are scored against the true outputs.
    measured, true = (excite(p, 2000, seed=2 * seed + 1) for p in (plant(), plant(noise=0)))
    started = time.perf_counter()
    model = identify(training)
    seconds = time.perf_counter() - started
    runs = {name: peer_run(name, [training], measured) for name in peers}
    runs = {"mpcrbf": model.simulate(measured, WARMUP), **runs}
    return seconds, {name: error(run, true) for name, run in runs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    peers = list(PEERS) if options.peers else []
    for plant in (CoolantCSTR, VanDeVusse):
        trials = [trial(plant, seed, peers) for seed in range(options.seeds)]
        seconds = np.median([seconds for seconds, _ in trials])
        outputs = ", ".join(signal.name for signal in plant.outputs)
        print(f"{plant.__name__} ({outputs}): identified in {seconds:.1f} s")
        medians = {}
        for name in ("mpcrbf", *peers):
            errors = np.array([by_method[name] for _, by_method in trials])
            medians[name] = np.median(errors, axis=0)
            print(f"  {name:18}median {_listed(medians[name])}  worst {_listed(errors.max(0))}")
        if peers:
            ratios = medians["mpcrbf"] / np.min([medians[name] for name in peers], axis=0)
            print("  ours / best peer ", *(f"{ratio:.2f}" for ratio in ratios))


def _listed(errors):
    return " ".join(f"{e:.4f}" for e in errors)


if __name__ == "__main__":
    main()
