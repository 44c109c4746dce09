import control
import numpy as np
import pytest

from mpcrbf import EquationPlant, Scenario, Signal, excite, identify, plants
from mpcrbf.controllers import PID, Inversion


def learned(plant, **settings):
    return identify(excite(plant, 1500), **{"lags": 2, "populations": 1, "lead": False} | settings)


class Squared(EquationPlant):
    states, outputs = [Signal("y", nominal=0.25)], [Signal("y", noise=0.003)]
    inputs = (Signal("u", nominal=0.5, limits=(-1, 1)),)

    def update(self, v):
        return [0.6 * v.y + 0.4 * v.u**2]


def test_where_two_inputs_give_one_output_picking_tracks_and_the_mean_does_not():
    model = learned(Squared(), lags=1, populations=6)
    both = {pick: Inversion(model, pick=pick) for pick in ("best", "mean")}
    results = Scenario(Squared(), both, {"y": {0: 0.1, 30: 0.6}}, 90).run()
    assert results.scores["best"]["offset"] < 0.003
    assert results.scores["mean"]["offset"] > 0.1
    assert np.ptp(results["best"].u[-40:]) < 0.05


def test_it_does_not_ring_on_the_coolant_reactor(cstr_model):
    run = Scenario(
        plants.CoolantCSTR(noise=0), {"c": Inversion(cstr_model)}, {"CA": 0.105}, 4
    ).run()["c"]
    moves = np.diff(run.u[:, 0])
    large = moves[np.abs(moves) > 0.05]
    assert (large[1:] * large[:-1] < 0).sum() <= 2
    assert run.y[-1] == pytest.approx(0.105, abs=1e-4)


def test_it_waits_out_a_dead_time():
    system = control.tf([0.2], [1, -0.8, *[0] * 9], 1, inputs="u", outputs="y")
    plant = plants.from_control(system, limits={"u": (-2, 2)}, noise=0.005)
    results = Scenario(
        plant, {"c": Inversion(learned(plant))}, {"y": 0.5}, 120, {"load": {50: 0.2}}
    ).run()
    assert results.scores["c"]["overshoot"] < 5
    assert results.scores["c"]["offset"] < 0.01


def test_it_controls_two_loops_with_unequal_dead_times():
    plant = plants.WoodBerry()
    run = Scenario(
        plant, {"c": Inversion(learned(plant, lags=None))}, {"xD": 1, "xB": -1}, 150
    ).run()["c"]
    assert run.y[-20:].mean(axis=0) == pytest.approx([1, -1], abs=0.05)


def test_it_refuses_an_inverse_response_where_there_is_one():
    inversion = Inversion(learned(plants.IsothermalVanDeVusse(), populations=4))
    inversion.reset([1.117], [595 / 207])
    with pytest.raises(ValueError, match=r"inverse response here.*Use MPC"):
        inversion.reset([1.117], [4 / 7])


def test_it_refuses_an_unstable_transmission_zero():
    with pytest.raises(ValueError, match=r"inverse response.*Use MPC"):
        Inversion(learned(plants.QuadrupleTank(minimum_phase=False)))


def test_it_refuses_an_unstable_plant(linear_plant):
    plant = linear_plant(1.05, 0.1, limits=(-5, 5), noise=0.005)
    model = identify(
        excite(plant, 800, controller=PID(plant), limits={"y1": (-1, 1)}), 1, 1, stable=False
    )
    with pytest.raises(ValueError, match=r"unstable.*Use MPC"):
        Inversion(model)


def test_replace_works_out_again_what_followed_from_a_changed_setting(cstr_model):
    assert (
        Inversion(cstr_model).replace(lookahead=6).settings
        == Inversion(cstr_model, lookahead=6).settings
    )
    plant = plants.EconomouCSTR()
    assert PID(plant).replace(at=[470]).settings["ki"]["Ti"] < 0 < PID(plant).settings["ki"]["Ti"]
