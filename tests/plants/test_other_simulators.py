import runpy
import shutil
import sys
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from mpcrbf import PlantError, Scenario, check, excite, identify, run_trials
from mpcrbf.controllers import MPC, PID
from mpcrbf.plants import CoolantCSTR, from_fmu, from_gymnasium, from_model

build_fmu = runpy.run_path(str(Path(__file__).with_name("fmu_builder.py")))["build_fmu"]
REACTOR = CoolantCSTR()
NOISE = {"CA": REACTOR.outputs[0].noise}


@pytest.fixture(scope="module", params=[2, 3])
def fmu(request, tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    alone = 'canBeInstantiatedOnlyOncePerProcess="true"' * (request.param == 3)
    return build_fmu(REACTOR, tmp_path_factory.mktemp("an fmu"), request.param, ["CA0"], alone)


def test_an_fmu_has_its_files_signals_and_follows_the_same_equations(fmu):
    plant = from_fmu(fmu, noise=NOISE)
    assert (plant.inputs, plant.dt, plant.units) == (REACTOR.inputs, REACTOR.dt, REACTOR.units)
    test = {"samples": 200, "limits": {"qc": (92, 108)}, "hold": (3, 20)}
    np.testing.assert_allclose(excite(plant, **test).y, excite(REACTOR, **test).y, rtol=1e-6)
    loop = (
        {"pid": PID(REACTOR, kp={"qc": 50}, ki={"qc": 200}, kd={"qc": 0})},
        {"CA": 0.09},
        6,
        {"T0": {2: 351}},
    )
    theirs, ours = (Scenario(each, *loop).run()["pid"].y for each in (plant, REACTOR))
    np.testing.assert_allclose(theirs, ours, rtol=1e-6)


def test_an_fmus_variables_can_be_chosen_and_a_fixed_one_only_set_at_the_start(fmu):
    plant = from_fmu(fmu, outputs=["T", "CA"], CA0=1.02)
    (x, y), u, p = plant.start(), plant.nominal_input, plant.nominal_parameters
    np.testing.assert_allclose(y[::-1], REACTOR.start()[0])
    np.testing.assert_allclose(plant.step(x, u, p)[1][::-1], REACTOR.step(y[::-1], u, p)[0], 1e-6)
    with pytest.raises(ValueError, match="'CA0' be set only at the start"):
        plant.step(x, u, REACTOR.nominal_parameters)
    with pytest.raises(PlantError, match=r"DoStep failed"):
        plant.step(x, np.array([np.nan]), p)
    with pytest.raises(ValueError, match="Unknown FMU input 'T'"):
        from_fmu(fmu, inputs="T")
    with pytest.raises(TypeError, match="inside another simulator"):
        plant.to_control()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda name, text: (name, text.replace(b"CoSimulation", b"ModelExchange")), "not for co-"),
        (lambda name, text: (name.replace("binaries", "other"), text), "no binary for"),
        (lambda name, text: (name, text[:50]), "cannot be read as an FMU"),
    ],
)
def test_an_fmu_that_cannot_run_says_why(fmu, tmp_path, change, message):
    with zipfile.ZipFile(fmu) as good, zipfile.ZipFile(tmp_path / "bad.fmu", "w") as bad:
        for name in good.namelist():
            bad.writestr(*change(name, good.read(name)))
    with pytest.raises(ValueError, match=message):
        from_fmu(tmp_path / "bad.fmu")


def heater(limit=np.inf):
    class Heater(gymnasium.Env):
        action_space = gymnasium.spaces.Box(0, 2, (1,))
        observation_space = gymnasium.spaces.Box(-9, 9, (2,), np.float64)
        dt = 0.5

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.heat = 1.0
            return self.observe(), {}

        def step(self, action):
            assert self.action_space.contains(action)
            self.heat += 0.2 * (float(action[0]) - self.heat)
            return self.observe(), 0.0, self.heat > limit, False, {}

        def observe(self):
            return np.array([0, self.heat + 0.005 * self.np_random.normal()])

    env = gymnasium.wrappers.TimeLimit(Heater(), 10)
    return from_gymnasium(gymnasium.wrappers.RecordEpisodeStatistics(env), "power", [None, "T"])


def test_an_environment_is_seeded_by_the_run_and_outlasts_its_time_limit():
    first, again, other = (excite(heater(), 50, seed=seed) for seed in (0, 0, 1))
    assert (first.inputs, first.outputs, first.dt) == (("power",), ("T",), 0.5)
    assert (first.y == again.y).all()
    assert first.y[0] != other.y[0]
    np.testing.assert_allclose(first.y[1:], 0.8 * first.y[:-1] + 0.2 * first.u[:-1], atol=0.03)


def test_a_registered_environment_gives_its_own_trajectory():
    data, env = (
        excite(from_gymnasium("Pendulum-v1", seed=2), 30, seed=3),
        gymnasium.make("Pendulum-v1"),
    )
    theirs = [env.reset(seed=5)[0], *(env.step(u.astype("float32"))[0] for u in data.u[:-1])]
    np.testing.assert_array_equal(data.y, theirs)
    with pytest.raises(TypeError, match="action space must be a Box"):
        from_gymnasium("CartPole-v1")


@pytest.fixture(scope="module")
def heater_mpc():
    return MPC(identify(excite(heater(), 300), lags=1, populations=1, delays=0))


def test_an_episodes_end_ends_the_run_and_keeps_its_last_observation(heater_mpc):
    run = Scenario(heater(limit=1.3), {"mpc": heater_mpc}, {"T": 1.6}, 20).run()["mpc"]
    assert f"episode was terminated after {len(run.y) - 1} steps" in run.failure
    assert run.y[-1] > 1.29 > run.y[-2]


def same_on_workers_and_checked(scenario, baseline):
    here, spread = (run_trials(scenario, 3, workers=n).metrics["iae"] for n in (1, 2))
    assert here.tolist() == spread.tolist()
    assert len(set(here)) == 3
    check(scenario, baseline, update=True, seeds=3)
    assert check(scenario, baseline).passed


def test_an_environment_works_in_parallel_trials_and_check(heater_mpc, tmp_path):
    same_on_workers_and_checked(
        Scenario(heater(), {"mpc": heater_mpc}, {"T": 1.5}, 15), tmp_path / "b.json"
    )


def test_an_fmu_works_in_parallel_trials_and_check(fmu, tmp_path):
    pid = PID(REACTOR, kp={"qc": 50}, ki={"qc": 200}, kd={"qc": 0})
    scenario = Scenario(
        from_fmu(fmu, noise=NOISE), {"pid": pid}, {"CA": 0.09}, 3, uncertain={"CA0": 0.01}
    )
    same_on_workers_and_checked(scenario, tmp_path / "b.json")


@pytest.mark.parametrize(("module", "make"), [("fmpy", from_fmu), ("gymnasium", from_gymnasium)])
def test_a_missing_extra_gives_the_install_command(monkeypatch, module, make):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=f"pip install {module}"):
        make("plant")


def test_a_model_as_a_plant_runs_as_the_model_does(cstr_model):
    plant = from_model(cstr_model, qc=100, noise=0)
    assert plant.start()[1] == pytest.approx(cstr_model.steady_state([100]))
    data = excite(plant, 200)
    np.testing.assert_allclose(cstr_model.simulate(data, 50)[100:], data.y[100:], rtol=1e-4)
    mean, other = cstr_model.dynamics.inputs.centre[0], {"qc gain": 0.5, "qc load": 2, "qc": 96}
    expected = cstr_model.steady_state([mean + 0.5 * (96 - mean) + 2])
    assert plant.replace(**other).start()[1] == pytest.approx(expected)
    assert from_model(cstr_model).outputs[0].noise == pytest.approx(NOISE["CA"], rel=0.1)
