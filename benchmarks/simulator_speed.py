"""A sample of each kind of plant in `excite`, beside its own simulator's loop where it has one."""

import runpy
import tempfile
from functools import partial
from pathlib import Path

import control
import fmpy
import gymnasium
import numpy as np
from timing import best, require, show

from mpcrbf import excite
from mpcrbf.plants import CoolantCSTR, from_control, from_fmu, from_gymnasium

SAMPLES = 5000
BUILDER = Path(__file__).parents[1] / "tests" / "plants" / "fmu_builder.py"


def per_sample(action):
    return best(action, 3) / SAMPLES


def fmu(folder):
    plant = from_fmu(path := runpy.run_path(str(BUILDER))["build_fmu"](CoolantCSTR(), folder, 2))
    ours = partial(excite, plant, SAMPLES, limits={"qc": (100, 100)})
    settings = {"output_interval": plant.dt, "start_values": {"qc": 100}, "validate": False}
    theirs = partial(fmpy.simulate_fmu, path, stop_time=SAMPLES * plant.dt, **settings)
    require(np.allclose(ours().y[:, 0], theirs()["CA"][:SAMPLES]), "FMU")
    show("An FMU, beside FMPy's simulate_fmu", per_sample(ours), per_sample(theirs))


def environment():
    ours = partial(excite, from_gymnasium("Pendulum-v1"), SAMPLES)
    actions, env = ours().u.astype("float32"), gymnasium.make("Pendulum-v1")

    def theirs():
        return [env.reset(seed=0)[0], *(env.step(action)[0] for action in actions[:-1])]

    require(np.allclose(ours().y, theirs()), "Gymnasium")
    show("A Gymnasium environment, beside a bare loop", per_sample(ours), per_sample(theirs))


def dead_times():
    for samples in (0, 20.5, 1000.5):
        lag = control.tf(2, [10, 1], inputs="u", outputs="y")
        plant = from_control(lag, dt=1, limits={"u": (-1, 1)}, dead_times={"u": samples})
        show(
            f"A lag with a dead time of {samples} samples",
            per_sample(partial(excite, plant, SAMPLES)),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        fmu(Path(scratch))
    environment()
    dead_times()
