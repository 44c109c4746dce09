import numpy as np
import pytest

from mpcrbf import Controller, Scenario, run_trials, tune


class Proportional(Controller):
    interrupt_after = np.inf

    def __init__(self, gain):
        self.gain = gain

    @property
    def settings(self):
        return {"gain": self.gain}

    def reset(self, y, u):
        Proportional.interrupt_after -= 1
        if Proportional.interrupt_after == 0:
            raise KeyboardInterrupt

    def step(self, y, setpoint, **_):
        return self.gain * (setpoint["y1"] - y)


@pytest.fixture
def integrator(linear_plant):
    """y+ = y + u / 2, for which a gain of 2 is deadbeat and travels 4 in all."""
    return Scenario(linear_plant(1, 0.5), {"p": Proportional(0.05)}, {"y1": 1}, 30)


def test_it_finds_the_deadbeat_gain_of_a_users_own_controller(integrator):
    tuning = tune(integrator, candidates=60, seeds=1)
    assert tuning.settings["gain"] == pytest.approx(2, rel=0.01)
    assert tuning.after["iae"] < 1.02 < 10 < tuning.before["iae"]
    assert f"gain={tuning.settings['gain']}" in repr(tuning)
    assert not set(tuning.fresh_seeds) & set(tuning.searched_seeds)
    assert len(tuning.candidates) <= 60


def test_a_requirement_binds(integrator):
    tuning = tune(integrator, requirements={"travel": 1}, candidates=60, seeds=1)
    assert 0.48 < tuning.controller.gain <= 0.501
    assert not tuning.unmet


def test_an_impossible_requirement_is_reported(integrator):
    assert tune(integrator, requirements={"iae": 0.5}, candidates=10, seeds=1).unmet


def test_ctrl_c_keeps_the_best_so_far(integrator, monkeypatch):
    monkeypatch.setattr(Proportional, "interrupt_after", 12)
    tuning = tune(integrator, seeds=1)
    assert tuning.interrupted
    assert len(tuning.candidates) < 12
    assert tuning.after["iae"] < tuning.before["iae"]


def test_from_a_detuned_mpc_it_gets_within_five_percent_of_a_grid(scenario, tmp_path):
    def with_weight(weight):
        mpc = scenario.controllers["mpc"].replace(move_weights={"qc": weight}, limits=None)
        return scenario.replace(controllers={"mpc": mpc})

    tuning = tune(with_weight(50), candidates=24, seeds=2, workers=1)
    grid = [
        run_trials(with_weight(w), 10, seed=2, workers=1).metrics["iae"].mean()
        for w in np.geomspace(1e-6, 1e-2, 5)
    ]
    assert tuning.after["iae"] < 1.05 * min(grid)
    assert tuning.plot(tmp_path / "tuning.png").axes[0].get_xlabel() == "input travel"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"controller": "lqr"}, "Known: 'mpc', 'pid'"),
        ({"metric": "speed"}, "Known: 'cost'"),
        ({"ranges": {"gain": (1, 2)}}, "'move_weights.qc'"),
    ],
)
def test_a_wrong_name_lists_the_right_ones(scenario, arguments, message):
    with pytest.raises(ValueError, match=message):
        tune(scenario, **arguments)
