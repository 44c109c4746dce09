"""Derived signals, prices and targets, against linear programmes and SciPy's optimiser."""

import math

import casadi as ca
import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from mpcrbf import Fault, Scenario
from mpcrbf.controllers import MPC
from mpcrbf.plants import ShellColumn, WilliamsOtto

TOTAL = {"total": lambda v: v.u1 + v.u2}


def one_run(plant, mpc, setpoints, duration, **more):
    return Scenario(plant, {"mpc": mpc}, setpoints, duration, **more).run()["mpc"]


@pytest.fixture(scope="module")
def two_fuels(linear_plant):
    """At rest, y1 = u1 + 2 u2 + d."""
    return linear_plant(0.7, [[0.3, 0.6]], e=[0.3], limits=(0, 2))


def test_williams_otto_settles_at_the_optimum_that_scipy_finds():
    plant = WilliamsOtto()

    def steady(u):
        return plant.replace(FB=u[0], T=u[1]).start()[1]

    waste = {"type": "ineq", "fun": lambda u: 0.08 - steady(u)[1]}
    best = minimize(
        lambda u: -steady(u)[0], [4.5, 80], bounds=[(3, 6), (70, 100)], constraints=waste
    )
    mpc = MPC(plant, prices={"profit": -1}, limits={"xG": (None, 0.08)})
    run = one_run(plant, mpc, {}, 100 * plant.dt)
    assert -best.fun == pytest.approx(178.5, abs=0.05)
    assert run.y[-1] == pytest.approx([-best.fun, 0.08], rel=2e-4)
    assert np.ptp(run.u[-20:], axis=0).max() < 0.005


@pytest.mark.parametrize("wish", [{"prices": {"u3": 1}}, {"targets": {"u3": -0.5}}])
def test_the_shell_column_uses_the_least_duty_that_a_linear_programme_allows(wish):
    plant = ShellColumn(measured=["d1", "d2"])
    gains = np.reshape([response[2] for response in plant.responses], (3, 5))
    by_inputs, by_loads = gains[:, :3], 0.5 * gains[:, 3:].sum(axis=1)
    best = linprog(
        [0, 0, 1], -by_inputs[2:], 0.5 + by_loads[2:], by_inputs[:2], -by_loads[:2], (-0.5, 0.5)
    )
    mpc = MPC(plant, limits={"y7": (-0.5, None)}, **wish)
    run = one_run(plant, mpc, {"y1": 0, "y2": 0}, 900, disturbances={"d1": 0.5, "d2": 0.5})
    assert run.u[-1] == pytest.approx(best.x, abs=2e-3)
    assert run.y[-1] == pytest.approx([0, 0, -0.5], abs=1e-4)


def test_prices_use_only_the_freedom_left_whatever_their_scale(two_fuels):
    runs = [
        one_run(two_fuels, MPC(two_fuels, prices={"u1": k, "u2": 3 * k}), {"y1": 3}, 80)
        for k in (1e-6, 1e6)
    ]
    assert [*runs[0].u[-1], *runs[0].y[-1]] == pytest.approx([2, 0.5, 3], abs=1e-4)
    np.testing.assert_allclose(runs[0].u, runs[1].u, atol=1e-9)


def test_a_limit_comes_before_a_setpoint_and_a_price(two_fuels):
    mpc = MPC(two_fuels, prices={"y1": -1, "u2": 1}, limits={"y1": (None, 2.5)})
    run = one_run(two_fuels, mpc, {"y1": 3}, 80)
    assert [*run.u[-1], *run.y[-1]] == pytest.approx([2, 0.25, 2.5], abs=1e-3)


def test_a_target_causes_no_offset_once_a_limit_takes_the_spare_input(two_fuels):
    run = one_run(two_fuels, MPC(two_fuels, targets={"u2": 0}), {"y1": 4}, 80)
    assert [*run.u[-1], *run.y[-1]] == pytest.approx([2, 1, 4], abs=1e-4)


def test_adjust_can_bring_in_prices_and_change_them(two_fuels):
    mpc, x, u = MPC(two_fuels, oracle=False), np.zeros(1), np.zeros(2)
    mpc.reset(x, u)
    for prices, expected in (({"u1": 1, "u2": 3}, [2, 0.5]), ({"u2": 1}, [0, 1.5])):
        mpc.adjust(prices=prices)
        for _ in range(80):
            u = mpc.step(x, {"y1": 3}, disturbance=[0])
            x = two_fuels.step(x, u, np.zeros(1))[1].copy()
        assert u == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("pole", [1.0, 1.1])
def test_prices_work_on_an_integrating_or_unstable_plant(linear_plant, pole):
    plant = linear_plant(pole, [[0.2, 0.4]], e=[-0.2], limits=(-1, 1))
    run = one_run(plant, MPC(plant, prices={"u1": 1}), {"y1": 0.5}, 120, disturbances={"d": 0.4})
    assert [*run.u[-1], *run.y[-1]] == pytest.approx(
        [-1, (0.28 - 0.5 * (pole - 1)) / 0.4, 0.5], abs=1e-3
    )


@pytest.mark.parametrize("solver", ["gauss-newton", "ipopt"])
def test_a_limit_on_inputs_alone_is_never_passed_even_for_an_outputs(two_fuels, solver):
    limits = {"total": (None, 1.5), "y1": (3.5, None)}
    mpc = MPC(two_fuels, 8, derived=TOTAL, limits=limits, solver=solver)
    run = one_run(two_fuels, mpc, {}, 20)
    assert (run.u.sum(axis=1) <= 1.5).all()
    assert run.u[-1] == pytest.approx([0, 1.5], abs=1e-4)
    assert run.statuses[-1].limits == ("y1",)


def test_a_curved_hard_limit_holds_exactly_and_against_a_handler(two_fuels):
    disc = {"derived": {"power": lambda v: v.u1**2 + v.u2**2}, "limits": {"power": (None, 1)}}
    mpc = MPC(two_fuels, patience=1, on_failure=lambda status: [2, 2], **disc)
    run = one_run(two_fuels, mpc, {"y1": 5}, 40)
    assert ((run.u**2).sum(axis=1) <= 1).all()
    assert run.u[-1] == pytest.approx(np.array([1, 2]) / math.sqrt(5), abs=0.01)
    moves = [run.controller.step([np.nan], {}, disturbance=[0]) for _ in range(3)]
    assert moves[-1] == pytest.approx([math.sqrt(0.5)] * 2, abs=1e-5)
    assert moves[-1] @ moves[-1] <= 1


def test_inputs_outside_a_coupled_limit_come_back_at_their_rates_flagged(two_fuels):
    rates = {"u1": 0.1, "u2": 0.1}
    mpc = MPC(two_fuels, derived=TOTAL, limits={"total": (None, 1.5)}, rate_limits=rates)
    mpc.reset([3], [1, 1])
    for total, flagged in ((1.8, ("total",)), (1.6, ("total",)), (1.5, ())):
        assert mpc.step([3], {"y1": 3}, disturbance=[0]).sum() == pytest.approx(total, abs=1e-4)
        assert mpc.status.outside_limits == flagged


def test_a_ratio_takes_a_setpoint_and_is_scored(linear_plant):
    plant = linear_plant(0.7, [[0.3, 0.6]], limits=(0.2, 2)).replace(u1=1, u2=1)
    mpc = MPC(plant, derived={"ratio": lambda v: v.u1 / v.u2})
    results = Scenario(plant, {"mpc": mpc}, {"y1": 2.5, "ratio": 3}, 80).run()
    assert results["mpc"].u[-1] == pytest.approx([1.5, 0.5], abs=1e-4)
    assert results.scores["mpc"]["offset[ratio]"] < 1e-3
    assert results.to_frame().loc["mpc"]["ratio"].iloc[-1] == pytest.approx(3, abs=1e-3)


def test_a_convex_price_reaches_its_closed_form(two_fuels):
    wear = {"wear": lambda v: v.u1**2 + 3 * v.u2**2}
    run = one_run(two_fuels, MPC(two_fuels, derived=wear, prices={"wear": 1}), {"y1": 3.5}, 100)
    assert run.u[-1] == pytest.approx([1.5, 1], abs=2e-3)


def test_a_light_setpoint_and_a_small_price_both_count(linear_plant):
    plant = linear_plant(0.7 * np.eye(2), [[0.3, 0.3, 0.3, 0], [0, 0, 0, 0.3]], limits=(0, 2))
    mpc = MPC(plant, weights={"y2": 1e-5}, prices={"u1": 2, "u2": 1, "u3": 1e3, "u4": 1e3})
    assert one_run(plant, mpc, {"y1": 3, "y2": 1}, 150).u[-1] == pytest.approx(
        [1, 2, 0, 1], abs=1e-3
    )


def test_a_priced_level_is_filled_to_its_limit(linear_plant):
    plant = linear_plant(1, 0.05, limits=(-1, 1))
    run = one_run(plant, MPC(plant, prices={"y1": -1}, limits={"y1": (-1, 1)}), {}, 400)
    assert 0.99 < run.y[-1, 0] <= run.y.max() <= 1


def test_prices_wait_while_an_output_that_they_could_harm_is_out_of_service(two_fuels):
    mpc = MPC(
        two_fuels,
        prices={"u1": 1, "u2": 3},
        oracle=False,
        patience=3,
        on_failure=lambda s: s.rejected,
    )
    run = one_run(two_fuels, mpc, {"y1": 3}, 120, faults=[Fault("missing", 70, np.inf)])
    assert run.statuses[-1].out_of_service == ("y1",)
    assert run.y[-1] == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize("limits", [{}, {"ratio": (None, 1)}])
@pytest.mark.parametrize("u1", [0, 1])
def test_a_ratio_may_start_at_its_pole(two_fuels, limits, u1):
    plant = two_fuels.replace(u1=u1)
    mpc = MPC(plant, derived={"ratio": lambda v: v.u1 / v.u2}, limits=limits)
    run = one_run(plant, mpc, {"y1": 3}, 40)
    assert not any(status.solve_failed for status in run.statuses)
    assert run.y[-1] == pytest.approx(3, abs=1e-3)
    assert not limits or (run.u[2:, 0] <= run.u[2:, 1]).all()


def test_replacing_the_formulas_drops_their_weights(two_fuels):
    mpc = MPC(two_fuels, derived=TOTAL, weights={"y1": 7}).replace(derived=None)
    assert mpc.settings["weights"] == {"y1": 7}


def test_a_derived_profit_with_an_output_in_it_reaches_its_closed_form(two_fuels):
    profit = {"profit": lambda v: 3 * ca.sqrt(v.y1 + 1) - v.u1 - 4 * v.u2}
    run = one_run(two_fuels, MPC(two_fuels, derived=profit, prices={"profit": -1}), {}, 150)
    assert run.u[-1] == pytest.approx([1.25, 0], abs=2e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"derived": {"u1": lambda v: v.u2}}, "'u1' is used twice"),
        ({"derived": {"z": lambda v: v.flow}}, "'z' failed.*Known: u1, u2, y1, d"),
        ({"derived": {"z": lambda v: math.exp(v.u1) * v.u2}}, "casadi.exp"),
        ({"derived": {"z": lambda v: max(v.u1, 0)}}, "casadi.if_else"),
        ({"derived": {"z": 3}}, "lambda v"),
        ({"prices": {"steam": 1}}, "Unknown signal 'steam'"),
        ({"prices": {"u1": math.nan}}, "finite"),
    ],
)
def test_bad_economics_are_refused_with_the_cause(two_fuels, settings, message):
    with pytest.raises(ValueError, match=message):
        MPC(two_fuels, **settings)
