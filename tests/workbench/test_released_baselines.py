"""Baselines that 0.2.0 recorded, in format version 2, still open and still pass."""

from pathlib import Path

import numpy as np
import pytest

from mpcrbf import Fault, Ramp, Scenario, check, load_model
from mpcrbf.controllers import MPC, PID, Inversion
from mpcrbf.plants import CoolantCSTR

SAMPLES = Path(__file__).parents[1] / "samples"


def tracking(model):
    limits = {"limits": {"qc": (92, None)}, "rate_limits": {"qc": 3}}
    return Scenario(
        CoolantCSTR(),
        {"mpc": MPC(model, 8, **limits), "inversion": Inversion(model), "pid": PID(model)},
        {"CA": {0.5: 0.11, 2: 0.09}},
        4,
        disturbances={"T0": lambda t: 350 + np.sin(t), "Tc0": Ramp({1: 350, 2: 351})},
        faults=[Fault("missing", 3)],
        uncertain={"k0": 0.01},
    )


def economic(model):
    mpc = MPC(model, 8, prices={"made": -1}, derived={"made": lambda v: 100 * (1 - v.CA)})
    return Scenario(CoolantCSTR(), {"mpc": mpc}, {}, 4, limits={"CA": ({0: 0.09, 2: 0.08}, None)})


@pytest.mark.parametrize("experiment", [tracking, economic])
def test_a_version_2_baseline_still_passes_and_can_still_fail(experiment):
    scenario = experiment(load_model(SAMPLES / "model-2" / "with-readings.json"))
    path = SAMPLES / "baseline-2" / f"{experiment.__name__}.json"
    assert check(scenario, path, workers=1).passed
    assert not check(scenario.replace(duration=3.5), path, workers=1).passed
