"""Prices in results, tuning and baselines."""

import numpy as np
import pytest

from mpcrbf import Scenario, check, tune
from mpcrbf.controllers import MPC


@pytest.fixture(scope="module")
def selling(linear_plant):
    plant = linear_plant(0.7, [[0.3, 0.6]], limits=(0, 2))

    def scenario(cap=1.5, price=-2, total=lambda v: v.u1 + v.u2, move=0.3, until=20):
        economics = {"derived": {"total": total}, "prices": {"y1": price, "total": 1}}
        mpc = MPC(
            plant,
            8,
            move_weights={"u1": move, "u2": move},
            limits={"total": (None, cap)},
            **economics,
        )
        return Scenario(plant, {"mpc": mpc}, {}, 30, limits={"y1": (None, {until: 2})})

    return scenario


def test_results_show_the_economic_cost_and_each_controllers_limits(selling, tmp_path):
    results = selling().run()
    run = results["mpc"]
    assert results.scores["mpc"]["economic_cost"] == pytest.approx(run.u.sum() - 2 * run.y.sum())
    assert "economic cost" in str(results)
    assert "up to 1.5" in str(results)
    assert np.array_equal(results.to_frame()["y1 high"], [np.nan] * 20 + [2] * 10, equal_nan=True)
    labels = [axis.get_ylabel() for axis in results.plot(tmp_path / "run.png").axes]
    assert labels[-2:] == ["total", "economic cost\nper unit of time"]


def test_tune_lowers_a_negative_cost(selling, tmp_path):
    ranges = {"move_weights.u2": (0.01, 10)}
    tuning = tune(
        selling(move=5), metric="economic_cost", ranges=ranges, candidates=8, seeds=1, workers=1
    )
    assert tuning.after["economic_cost"] < 1.2 * tuning.before["economic_cost"] < 0
    tuning.plot(tmp_path / "tuning.png")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"move": 1}, "economic_cost"),
        ({"price": -3}, "price of y1 was -2 and is -3"),
        ({"cap": 2}, "limit of total in mpc"),
        ({"total": lambda v: v.u1 + v.u2 / 2}, "formula of total"),
        ({"until": 25}, "high limit of y1"),
    ],
)
def test_check_fails_on_less_profit_or_easier_economics(selling, tmp_path, change, said):
    path = tmp_path / "baseline.json"
    assert check(selling(), path, update=True, seeds=1)
    assert check(selling(), path)
    assert said in str(found := check(selling(**change), path))
    assert not found


def test_a_requirement_can_ask_for_a_profit(selling):
    assert selling().replace(requirements={"economic_cost": -1e4}).run().unmet
    assert not selling().replace(requirements={"economic_cost": -10}).run().unmet
