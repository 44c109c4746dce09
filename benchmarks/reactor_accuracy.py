"""Free-run error on fresh data, beside the usual NARX regressors. About five minutes."""

import time

import numpy as np
from narx_peers import PEERS, WARMUP, error, peer_run

from mpcrbf import excite, identify
from mpcrbf.plants import CoolantCSTR, VanDeVusse

for plant in (CoolantCSTR, VanDeVusse):
    training = excite(plant(), 4000, seed=0)
    # Models start from noisy measurements, and are scored against the true outputs.
    measured, true = excite(plant(), 2000, seed=1), excite(plant(noise=0), 2000, seed=1)
    started = time.perf_counter()
    model = identify(training)
    print(f"{plant.__name__}: identified in {time.perf_counter() - started:.1f} s")
    ours = error(model.simulate(measured, WARMUP), true)
    peers = {name: error(peer_run(name, [training], measured), true) for name in PEERS}
    for name, errors in {"mpcrbf": ours, **peers}.items():
        print(f"  {name:18}", *(f"{e:.4f}" for e in errors))
    print("  ours / best peer  ", *(f"{r:.2f}  " for r in ours / np.min([*peers.values()], axis=0)))
