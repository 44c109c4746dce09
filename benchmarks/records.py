"""The public records, under default settings: free run on the test part after 50 outputs.

Errors are RMSE over the test output's deviation, averaged over outputs; for the tanks, in volts.
The house's short test part gets 12 outputs, and its deviation is that of the rows after them.
`--peers` also fits jax-sysid and the four usual regressors to each record, which takes a while.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from hard_tools import PUBLIC_RECORDS, attempt
from narx_peers import PEERS, WARMUP, error, peer_run

from mpcrbf import identify, read_data


class Record(NamedTuple):
    """`load(folder)` gives the training records and the test.

    `unit(y)` turns an error over the deviation of the test outputs y into the record's own measure.
    """

    load: Callable
    warmup: int = WARMUP
    unit: Callable = lambda y: 1.0


def split(name, inputs, outputs, rows, **settings):
    def load(folder):
        data = read_data(folder / name, inputs, outputs, **settings)
        return [data[:rows]], data[rows:]

    return load


def tanks(folder):
    training, test = (
        read_data(folder / "cascaded_tanks.csv", [f"u{p}"], [f"y{p}"], dt=4) for p in ("Est", "Val")
    )
    return [training], test


def heater(folder):
    names = ("step", "sine_a", "sine_b")
    *training, test = (read_data(folder / f"tclab_{n}.csv", ["Q1"], ["T1"], "Time") for n in names)
    return training, test


def debutanizer(folder):
    data = read_data(folder / "debutanizer.txt", list(range(7)), [7])
    return [data[:1197]], data[1197:]


house = split(
    "armadillo_house.csv", ["P_hea"], ["T_int"], 160, time="Time", disturbances=["T_ext", "I_sol"]
)

RECORDS = {
    "tanks": Record(tanks, unit=np.std),
    "cstr": Record(split("daisy_cstr.dat", [1], [2], 5000)),
    "exchanger": Record(split("daisy_exchanger.dat", [1], [2], 3000)),
    "evaporator": Record(split("daisy_evaporator.dat", [0, 1, 2], [3, 4, 5], 3300)),
    "house": Record(house, warmup=12, unit=lambda y: y.std() / y[12:].std()),
    "debutanizer": Record(debutanizer),
    "heater": Record(heater),
    "furnace": Record(split("gas_furnace.csv", [0], [1], 148)),
    "two_heaters": Record(split("tclab_two_heaters.txt", [1, 2], [3, 4], 140)),
}


def compared(record, folder, peers):
    """Our error beside the peers' errors."""
    training, test = record.load(folder)

    def scored(run):
        return error(run, test, record.warmup).mean() * record.unit(test.y)

    theirs = {peer: scored(peer_run(peer, training, test, warmup=record.warmup)) for peer in peers}

    def ours():
        started = time.perf_counter()
        model = identify(training)
        seconds = time.perf_counter() - started
        figure = scored(model.simulate(test, record.warmup))
        return f"{figure:.4f} {seconds:5.1f} s  populations {model.populations:2}"

    text, failure = attempt(ours)
    others = "".join(f"  {peer} {figure:.4f}" for peer, figure in theirs.items())
    return f"mpcrbf {text or failure}{others}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(RECORDS)}")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--data", type=Path, default=PUBLIC_RECORDS, help="the records' folder")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in RECORDS]:
        parser.error(f"No record is named {unknown[0]!r}. Choose from {', '.join(RECORDS)}.")
    if not options.data.is_dir():
        print(f"The records are not in {options.data}. Give their folder with --data.")
        return
    peers = [*PEERS, "jax-sysid"] if options.peers else ["ARX"]
    for name in options.names or RECORDS:
        print(f"{name:12}", compared(RECORDS[name], options.data, peers), flush=True)


if __name__ == "__main__":
    main()
