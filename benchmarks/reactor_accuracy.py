"""Free-run error on fresh data: the median and the worst over ten seeds of the whole test.

Name methods to run only those. All of them take about an hour.
"""

import argparse

import numpy as np
from narx_peers import PEERS, WARMUP, error, peer_run

from mpcrbf import excite, identify
from mpcrbf.plants import CoolantCSTR, VanDeVusse

METHODS = ("mpcrbf", "jax-sysid", *PEERS)


def errors(plant, seed, method):
    training = excite(plant(), 4000, hold=plant().hold, seed=2 * seed)
    # Models start from noisy measurements, and are scored against the true outputs.
    measured, true = (
        excite(p, 2000, hold=p.hold, seed=2 * seed + 1) for p in (plant(), plant(noise=0))
    )
    if method == "mpcrbf":
        return error(identify(training).simulate(measured, WARMUP), true)
    return error(peer_run(method, [training], measured), true)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=METHODS, help=", ".join(METHODS))
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    for method in options.methods:
        for plant in (CoolantCSTR, VanDeVusse):
            found = np.array([errors(plant, seed, method) for seed in range(options.seeds)])
            for signal, column in zip(plant.outputs, found.T, strict=True):
                figures = f"median {np.median(column):.4f}  worst {column.max():.4f}"
                print(f"{method:18}{plant.__name__:12} {signal.name:4}{figures}", flush=True)


if __name__ == "__main__":
    main()
