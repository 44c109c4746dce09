import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mpcrbf import EMRBF, Scenario, load_controller
from mpcrbf.controllers import (
    MPC,
    PID,
    Inversion,
    LinearMPC,
    NetworkController,
    ScheduledPID,
    Uncertainty,
)
from mpcrbf.plants import CoolantCSTR

SAMPLES = Path(__file__).parents[1] / "samples" / "controller-1"
LIMITS = {"limits": {"CA": (None, 0.115), "qc": (-np.inf, 110)}, "rate_limits": {"qc": 2}}
DERIVED = {"made": lambda v: 100 * (1 - v.CA), "twice": lambda v: 2 * v.qc}
KINDS = {
    "adaptive mpc": lambda m, data: MPC(
        m, adapt=True, uncertainty=Uncertainty(load={"CA": 1e-4}), **LIMITS
    ),
    "linear mpc": lambda m, data: LinearMPC(
        m, weights=pd.Series({"CA": 9e3}), blocking=range(1, 4)
    ),
    "inversion": lambda m, data: Inversion(m, **LIMITS),
    "pid": lambda m, data: PID(m, at=np.array([100.0])),
    "scheduled pid": lambda m, data: ScheduledPID(m),
    "network": lambda m, data: NetworkController(data, network=EMRBF(3)),
}


def run(controller, samples):
    return Scenario(CoolantCSTR(), {"c": controller}, {"CA": 0.118}, samples / 10).run()["c"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "controller.json"


@pytest.mark.parametrize("kind", KINDS)
def test_a_resumed_run_equals_the_unbroken_one(kind, cstr_model, cstr_data, path):
    controller = KINDS[kind](cstr_model, cstr_data)
    whole, stopped = run(controller, 40), run(controller, 8).controller
    stopped.save(path)
    resumed = load_controller(path)
    assert (type(resumed), resumed.status) == (type(stopped), stopped.status)
    moves = [resumed.step(y, {"CA": 0.118}) for y in whole.measured[8:]]
    np.testing.assert_allclose(moves, whole.u[8:], rtol=1e-12)
    np.testing.assert_allclose(run(resumed.replace(), 40).u, whole.u, rtol=1e-12)
    assert path.stat().st_size < 500_000


def test_adjusted_settings_the_plan_and_signals_out_of_service_are_kept(cstr_model, path):
    mpc = run(MPC(cstr_model, horizon=9), 8).controller
    mpc.adjust(limits={"qc": (None, 104)})
    mpc.take_out("CA")
    mpc.save(path)
    loaded = load_controller(path)
    assert loaded.settings == mpc.settings
    assert loaded.status.out_of_service == ("CA",)
    np.testing.assert_array_equal(loaded.plan, mpc.plan)
    loaded.reset([0.1], [80])  # a side that was left out still stretches to hold the start
    assert loaded.step([0.1], {}) == pytest.approx([80], abs=1)


def test_code_must_be_passed_again_and_be_the_same(path):
    plant, code = CoolantCSTR(), {"derived": DERIVED, "on_failure": lambda status: [100]}
    mpc = MPC(plant, 5, oracle=False, prices={"twice": 1, "made": -300}, **code)
    mpc.reset([0.1], [103])
    mpc.save(path)
    other = {"derived": DERIVED | {"twice": lambda v: 3 * v.qc}}
    for arguments, message in [
        (code, r"physics=\.\.\..*CoolantCSTR"),
        ({"physics": plant, "derived": DERIVED}, "had on_failure"),
        ({"physics": plant} | code | other, r"\['twice'\] are not as they were"),
        ({"physics": CoolantCSTR(T0=351)} | code, r"'CA'.* are not as they were"),
        ({"physics": plant, "horizon": 3} | code, "Unknown keyword 'horizon'"),
    ]:
        with pytest.raises(ValueError, match=message):
            load_controller(path, **arguments)
    loaded = load_controller(path, plant, derived=dict(reversed(DERIVED.items())), on_failure=None)
    assert loaded.step([0.1], {}) == mpc.step([0.1], {})


def test_a_loaded_network_has_no_data_to_learn_from(cstr_data, path):
    NetworkController(cstr_data).save(path)
    assert repr(float(cstr_data.y[100, 0])) not in path.read_text()
    with pytest.raises(ValueError, match="Make a new one from the data"):
        load_controller(path).replace(lags=3)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d["state"]["numbers"].update(u=["nan"]), "state has been altered"),
        (lambda d: d["settings"].update(horizon=7), "state does not fit"),
        (lambda d: d["settings"].update(move_weights={"qc": -1}), "move_weights.*at least 0"),
        (lambda d: d["settings"].update(on_failure="os.system"), "holds no functions"),
        (lambda d: d.update(controller="os.system"), "Pass that class"),
        (lambda d: d.update(version=3), "newer mpcrbf"),
        (lambda d: d.pop("subject"), "damaged"),
        (lambda d: d.update(d["subject"]["model"]), "not a controller file"),
    ],
)
def test_a_damaged_file_is_refused(cstr_model, path, damage, message):
    MPC(cstr_model).save(path)
    damage(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        load_controller(path)


@pytest.mark.parametrize("name", ["mpc", "inversion", "pid", "scheduled-pid", "network", "spares"])
def test_files_of_version_1_carry_on_as_they_did(name):
    answers = json.loads((SAMPLES / "answers.json").read_text())[name]
    controller = load_controller(SAMPLES / f"{name}.json")
    setpoint = answers.get("setpoint", {"CA": 0.118})
    moves = [controller.step(y, setpoint) for y in answers["readings"]]
    np.testing.assert_allclose(moves, answers["moves"], rtol=1e-6)
