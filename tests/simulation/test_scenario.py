import numpy as np
import pytest

from mpcrbf import Controller, Scenario, excite
from mpcrbf.controllers import MPC
from mpcrbf.plants import CoolantCSTR


class Replay(Controller):
    def __init__(self, moves):
        self.moves = list(moves)

    def reset(self, y, u):
        self.k = -1

    def step(self, y, setpoint, **_):
        self.k += 1
        return [self.moves[min(self.k, len(self.moves) - 1)]]


def test_a_pulse_in_a_disturbance_shows_one_step_later(linear_plant):
    scenario = Scenario(linear_plant(0, 1, e=[1]), {"c": Replay([0])}, {}, 7, {"d": {3: 1, 4: 0}})
    frame = scenario.run().to_frame().loc["c"]
    assert frame["y1"].tolist() == [0, 0, 0, 0, 1, 0, 0]
    assert frame["d"].tolist() == [0, 0, 0, 1, 0, 0, 0]


def test_metrics_match_a_run_worked_by_hand(linear_plant):
    # y = 0, 0, 0, 1, 2.5, 2.06, 2.06, ... against a setpoint of 2 from t = 2.
    replay = Replay([0, 0, 1, 2.5, 2.06])
    scenario = Scenario(
        linear_plant(0, 1), {"c": replay}, {"y1": {2: 2}}, 10, limits={"y1": (None, 2.2)}
    )
    expected = {"iae": 3.8, "ise": 5.268, "overshoot": 25, "settling_time": 3, "offset": 0.06}
    expected |= {"travel": 2.94, "violations": 1, "failed_solves": 0}
    assert scenario.run().metrics.loc["c", list(expected)].to_dict() == pytest.approx(expected)


def test_a_start_off_the_setpoint_through_uncertain_parameters_is_not_a_step():
    plant = CoolantCSTR()
    hold = {"c": Replay(plant.nominal_input)}
    scenario = Scenario(plant, hold, {"CA": plant.start()[1][0]}, 2, uncertain={"T0": (351, 352)})
    scores = scenario.run().scores["c"]
    assert scores["offset"] > 0.001
    assert np.isnan([scores["overshoot"], scores["settling_time"]]).all()


def test_a_run_repeats_and_leaves_its_controllers_untouched(cstr_model):
    scenario = Scenario(
        CoolantCSTR(), {"a": MPC(cstr_model), "b": MPC(cstr_model)}, {"CA": 0.11}, 3
    )
    first, again, other = scenario.run(1), scenario.run(1), scenario.run(2)
    assert (first["a"].u == again["a"].u).all()
    assert (first["a"].u == first["b"].u).all()
    assert (first["a"].u != other["a"].u).any()
    assert first.controllers["a"] is not scenario.controllers["a"]


def test_a_non_finite_move_is_not_applied_and_ends_the_run(linear_plant):
    results = Scenario(linear_plant(0, 1), {"c": Replay([1, 1, np.nan])}, {"y1": 1}, 9).run()
    assert len(results["c"].u) == 2
    assert "gave up at t = 2" in repr(results)
    assert results.scores["c"]["cost"] == np.inf


def test_the_plot_shows_units_setpoints_and_limits_and_keeps_names_as_text(cstr_model, tmp_path):
    controllers = {r"_a $\bad$": MPC(cstr_model, limits={"CA": (None, 0.11)})}
    figure = Scenario(CoolantCSTR(), controllers, {"CA": 0.12}, 2).run().plot(tmp_path / "run.png")
    assert [axis.get_ylabel() for axis in figure.axes] == ["CA (mol/L)", "qc (L/min)"]
    assert {r"_a $\bad$", "setpoint", "limit"} <= {
        t.get_text().strip() for t in figure.legends[0].get_texts()
    }
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"setpoints": {"T": 1}}, "Unknown output 'T'. Known: 'CA'"),
        ({"disturbances": {"feed": 1}}, "Unknown parameter 'feed'"),
        ({"setpoints": {"CA": {60: 0.1}}}, "after the duration"),
        ({"duration": 1e12}, "more than 10,000,000 samples"),
        ({"plant": CoolantCSTR(dt=0.2)}, "steps by 0.1 but the plant by 0.2"),
    ],
)
def test_a_bad_scenario_is_refused_when_made(cstr_model, changes, message):
    with pytest.raises(ValueError, match=message):
        Scenario(CoolantCSTR(), {"mpc": MPC(cstr_model)}, {"CA": 0.1}, 2).replace(**changes)


@pytest.mark.parametrize("kind", ["steps", "prbs", "multisine"])
def test_excitation_is_seeded_and_fills_its_range(kind):
    data = excite(CoolantCSTR(), 1000, kind=kind, limits={"qc": (95, None)}, seed=3)
    assert (data.u.min(), data.u.max()) == pytest.approx((95, 110), abs=0.5)
    assert (
        data.y == excite(CoolantCSTR(), 1000, kind=kind, limits={"qc": (95, None)}, seed=3).y
    ).all()
    assert (len(np.unique(data.u)) == 2) == (kind == "prbs")


def test_excitation_logs_each_input_one_row_before_its_effect(linear_plant):
    data = excite(linear_plant(0, 1, e=[2]), 50)
    np.testing.assert_allclose(data.y[1:], data.u[:-1] + 2 * data.d[:-1])


def test_several_signals_with_other_names_are_never_wired_by_order(linear_plant):
    replay = Replay([0])
    replay.inputs = ("U2", "U1")
    with pytest.raises(ValueError, match="Unknown plant input 'U2'"):
        Scenario(linear_plant(0, [[1, 2]]), {"c": replay}, {}, 3)


def test_cost_does_not_depend_on_the_controllers_order(cstr_model):
    mpc = MPC(cstr_model, limits={"CA": (None, 0.105)})
    other = mpc.replace(weights={"CA": 1.0}, move_weights={"qc": 1.0}, limits={"CA": (None, 0.2)})
    pairs = [("a", mpc), ("b", other)]
    first, second = (
        Scenario(CoolantCSTR(), dict(pairs[::n]), {"CA": 0.11}, 2).run().scores for n in (1, -1)
    )
    for metric in ("cost", "violations"):
        assert [first[name][metric] for name in "ab"] == [second[name][metric] for name in "ab"]


class Greedy(Controller):
    """Asks for 200 twice, and notes what it is told was applied."""

    def reset(self, y, u):
        self.told = []

    def step(self, y, setpoint, *, disturbance=None, applied=None):
        self.told.append(applied and applied[0])
        return [200.0 if len(self.told) <= 2 else 100.0]


def test_a_plants_own_limits_are_enforced_counted_and_reported_back():
    results = Scenario(CoolantCSTR(), {"c": Greedy()}, {"CA": 0.1}, 0.4).run()
    assert results["c"].u[:, 0].tolist() == [110, 110, 100, 100]
    assert results.scores["c"]["violations"] == 2
    assert results.controllers["c"].told == [None, 110, 110, None]


def test_excite_tells_the_controller_of_its_dither():
    told = []

    class Still(Greedy):
        def step(self, y, setpoint, *, disturbance=None, applied=None):
            told.append(applied)
            return [100.0]

    data = excite(CoolantCSTR(), 20, controller=Still(), limits={"CA": (0.09, 0.1)})
    assert data.u.std() > 0.1
    assert (np.array(told[1:]) == data.u[:-1]).all()


def test_a_default_test_mixes_in_quick_moves_and_a_stated_hold_is_kept():
    def quick_share(**settings):
        moves = np.flatnonzero(np.diff(excite(CoolantCSTR(), 4000, **settings).u[:, 0]))
        return (np.diff(moves) < 3).sum() / 4000

    assert 0.01 < quick_share() < 0.1
    assert quick_share(hold=(5, 50)) == 0
