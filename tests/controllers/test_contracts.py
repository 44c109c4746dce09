"""What the parts promise each other: the buffers' roles, and the dynamics protocol."""

import copy

import numpy as np
import pytest

from mpcrbf import Scenario, excite, identify
from mpcrbf.codegen.buffers import Role
from mpcrbf.controllers import MPC, PID, Inversion, NetworkController, ScheduledPID
from mpcrbf.models.dynamics import Dynamics
from mpcrbf.plants import CoolantCSTR, WoodBerry

LIMITS = {"limits": {"CA": (None, 0.115), "qc": (85, 115)}, "rate_limits": {"qc": 3}}
CONTROLLERS = {
    "mpc": lambda model, data: MPC(model),
    "adaptive mpc": lambda model, data: MPC(model, adapt=True, **LIMITS),
    "ipopt": lambda model, data: MPC(model, 5, solver="ipopt", **LIMITS),
    "equations": lambda model, data: MPC(CoolantCSTR(), **LIMITS),
    "inversion": lambda model, data: Inversion(model, adapt=True, **LIMITS),
    "pid": lambda model, data: PID(model),
    "scheduled pid": lambda model, data: ScheduledPID(model),
    "network": lambda model, data: NetworkController(data),
}


def vectors(controller, role):
    return [buffers.vectors[role] for buffers in controller._supervisor.buffers]


@pytest.mark.parametrize("kind", CONTROLLERS)
def test_only_state_is_carried_between_steps_and_no_step_writes_a_parameter(
    cstr_model, cstr_data, kind
):
    """Before every step, a twin that has never run is given the state, and NaN for scratch."""
    plant, controller = CoolantCSTR(), CONTROLLERS[kind](cstr_model, cstr_data)
    unused, (x, y) = copy.deepcopy(controller), plant.start()
    controller.reset(y, plant.nominal_input)
    for k in range(36):
        twin, setpoint = copy.deepcopy(unused), {"CA": 0.14 if k < 20 else 0.05}
        for theirs, ours in zip(twin.memory(), controller.memory(), strict=True):
            theirs[:] = ours
        for scratch in vectors(twin, Role.SCRATCH):
            scratch[:] = np.nan
        reading, parameters = y * (np.nan if k == 12 else 1), vectors(controller, Role.PARAMETER)
        before, u = np.concatenate(parameters), controller.step(reading, setpoint)
        np.testing.assert_allclose(twin.step(reading, setpoint), u, rtol=1e-9)
        assert twin.status == controller.status
        assert k in (0, 20) or np.array_equal(before, np.concatenate(parameters), equal_nan=True)
        x, y = plant.step(x, u, plant.nominal_parameters)


def test_settings_are_frozen_and_keep_no_reference_to_the_callers_mappings(cstr_model):
    rates = {"qc": 1.0}
    mpc = MPC(cstr_model, rate_limits=rates)
    rates["qc"] = mpc.settings["rate_limits"]["qc"] = 9.0
    assert mpc.replace().settings["rate_limits"] == {"qc": 1.0}
    with pytest.raises(AttributeError):
        mpc._settings.horizon = 3


def test_any_dynamics_that_gives_a_system_serves_mpc_and_pid(cstr_model):
    class Opaque(Dynamics):
        system = cstr_model.dynamics.system

    controllers = {"mpc": MPC(Opaque(), limits={"CA": (None, 0.12)}), "pid": PID(Opaque())}
    scores = Scenario(CoolantCSTR(), controllers, {"CA": 0.09}, 20).run().scores
    assert max(own["offset"] for own in scores.values()) < 2.5e-4
    with pytest.raises(TypeError, match="Online learning needs"):
        MPC(Opaque(), adapt=True)


def test_a_hybrid_model_keeps_the_dead_time_of_its_physics():
    plant = WoodBerry()
    hybrid = identify(excite(plant, 200), lags=1, populations=1, delays=0, physics=plant)
    assert MPC(hybrid).settings["horizon"] == MPC(plant).settings["horizon"] == 20 + 7
