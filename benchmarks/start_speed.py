"""The waits before a first move: imports, identification, and saving, loading and exporting."""

import pickle
import tempfile
import time
from functools import partial
from pathlib import Path

from timing import best, command_line, python, show

from mpcrbf import excite, identify, load_controller
from mpcrbf.controllers import MPC
from mpcrbf.plants import CoolantCSTR, VanDeVusse

FIRST_MOVE = """
import sys, mpcrbf
mpc = mpcrbf.load_controller(sys.argv[1])
outputs = mpc.model.dynamics.outputs
mpc.step(outputs.centre, {outputs.names[0]: outputs.high[0]})
"""


def from_data_to_c(plant, size, folder):
    started, data = time.perf_counter(), excite(plant, 4000)
    mpc, path = MPC(identify(data), adapt=True), folder / "mpc.json"
    show(f"identify, {size}, 4,000 rows, and build an adaptive MPC", time.perf_counter() - started)
    mpc.reset(data.y[0], plant.nominal_input)
    pickled = pickle.dumps(mpc)
    show("  save, beside pickle", best(partial(mpc.save, path)), best(partial(pickle.dumps, mpc)))
    show(
        "  load, likewise",
        best(partial(load_controller, path)),
        best(partial(pickle.loads, pickled)),
    )
    show(
        "  a new process loads it and makes a move",
        best(partial(python, "-c", FIRST_MOVE, path, MPCRBF_COMPILE="0"), 2),
    )
    show("  export_c", best(partial(mpc.export_c, folder), 1))
    show("  mpcrbf export", best(partial(command_line, "export", path, "--out", folder), 1))


if __name__ == "__main__":
    usual = best(partial(python, "-c", "import numpy, casadi"))
    show(
        "import mpcrbf, beside numpy and casadi",
        best(partial(python, "-c", "import mpcrbf")),
        usual,
    )
    show("mpcrbf --help, likewise", best(partial(command_line, "--help")), usual)
    with tempfile.TemporaryDirectory() as scratch:
        from_data_to_c(CoolantCSTR(), "1x1", Path(scratch))
        from_data_to_c(VanDeVusse(), "2x2", Path(scratch))
