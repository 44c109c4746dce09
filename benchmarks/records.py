"""The public records, under default settings: free run on the test part after 50 outputs.

Errors are RMSE over the test output's deviation, averaged over outputs; for the tanks, in volts.
`--peers` also fits the four usual regressors to each record, which takes several minutes.
"""

import sys
import time
from pathlib import Path

from narx_peers import PEERS, WARMUP, error, peer_run

from mpcrbf import identify, read_data
from mpcrbf.reporting.tables import text_table

FOLDER = Path(__file__).parents[2] / "shared" / "data"


def split(name, inputs, outputs, rows):
    data = read_data(FOLDER / name, inputs, outputs)
    return [data[:rows]], data[rows:]


def tanks():
    training, test = (
        read_data(FOLDER / "cascaded_tanks.csv", [f"u{p}"], [f"y{p}"], dt=4) for p in ("Est", "Val")
    )
    return [training], test


def heater():
    names = ("step", "sine_a", "sine_b")
    *training, test = (read_data(FOLDER / f"tclab_{n}.csv", ["Q1"], ["T1"], "Time") for n in names)
    return training, test


RECORDS = {
    "cascaded tanks": (tanks, 0.39),
    "DaISy CSTR": (lambda: split("daisy_cstr.dat", [1], [2], 5000), 0.009),
    "heat exchanger": (lambda: split("daisy_exchanger.dat", [1], [2], 3000), 0.035),
    "evaporator": (lambda: split("daisy_evaporator.dat", [0, 1, 2], [3, 4, 5], 3300), 0.42),
    "heater board": (heater, "ARX"),
    "gas furnace": (lambda: split("gas_furnace.csv", [0], [1], 148), "ARX"),
    "two heaters": (lambda: split("tclab_two_heaters.txt", [1, 2], [3, 4], 140), "none"),
}

if __name__ == "__main__" and FOLDER.is_dir():
    peers, rows = list(PEERS) if "--peers" in sys.argv else ["ARX"], []
    for name, (load, target) in RECORDS.items():
        training, test = load()
        unit = test.y.std() if load is tanks else 1
        started = time.perf_counter()
        model = identify(training)
        seconds = time.perf_counter() - started
        runs = [model.simulate(test, WARMUP), *(peer_run(peer, training, test) for peer in peers)]
        errors = (f"{error(run, test).mean() * unit:.4f}" for run in runs)
        rows.append([name, str(target), *errors, str(model.populations), f"{seconds:.1f}"])
    print(text_table(["record", "target", "mpcrbf", *peers, "populations", "seconds"], rows))
