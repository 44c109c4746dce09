import control
import numpy as np
import pytest

from mpcrbf import EquationPlant, Scenario, Signal
from mpcrbf.controllers import MPC, PID
from mpcrbf.plants import WoodBerry, from_control


class Lag(EquationPlant):
    states = (Signal("y", nominal=6),)
    inputs = (Signal("u", nominal=3, limits=(0, 6)),)
    outputs = (Signal("y", noise=0.01),)
    parameters = (Signal("load"),)

    def derivatives(self, v):
        return [(2 * v.u + v.load - v.y) / 5]


class Level(Lag):
    initial = {"y": 6}  # noqa: RUF012

    def derivatives(self, v):
        return [0.1 * (v.u - 3 + v.load)]


def response(plant, u, p=(), samples=14):
    (x, y), rows = plant.start(), []
    for _ in range(samples):
        rows.append(y.copy())
        x, y = plant.step(x, np.array(u, dtype=float), np.array(p, dtype=float))
    return np.array(rows)


def delayed_step(gain, lag, dead_time, samples=14, dt=1):
    return gain * (1 - np.exp(-(np.arange(samples) * dt - dead_time).clip(0) / lag))


@pytest.mark.parametrize("time", [0, 0.3, 1, 4, 6.75])
def test_an_inputs_dead_time_is_exact_even_within_a_sample(time):
    plant = Lag(dead_times={"u": time, "load": 2.5})
    expected = 6 + delayed_step(2, 5, time) + delayed_step(-1, 5, 2.5)
    np.testing.assert_allclose(response(plant, [4], [-1])[:, 0], expected, atol=1e-7)
    linear = control.step_response(plant.linearise(), np.arange(14)).outputs
    np.testing.assert_allclose(linear, delayed_step(2, 5, time), atol=1e-9)
    assert plant.delay == np.ceil(time)


def test_an_outputs_dead_time_adds_to_the_inputs_from_any_start():
    plant = Lag(dead_times={"u": 2, "y": 3}).replace(u=1)
    np.testing.assert_allclose(
        response(plant, [2], [0])[:, 0], 2 + delayed_step(2, 5, 5), atol=1e-7
    )
    assert response(Level(dead_times={"u": 2, "y": 3}), [3], [0]) == pytest.approx(6)


def test_each_channel_of_a_transfer_function_matrix_has_its_own():
    gains, lags = [[12.8, -18.9], [6.6, -19.4]], [[16.7, 21.0], [10.9, 14.4]]
    column = control.tf(
        np.reshape(gains, (2, 2, 1)).tolist(), [[[t, 1] for t in row] for row in lags]
    )
    times = [[1, 3], [7, 3]]
    plant = from_control(column, dt=0.8, dead_times=times)
    expected = [
        sum(delayed_step(*channel, dt=0.8) for channel in zip(*row, strict=True))
        for row in zip(gains, lags, times, strict=True)
    ]
    np.testing.assert_allclose(response(plant, [1, 1], [0]).T, expected, atol=1e-6)
    np.testing.assert_allclose(response(plant, [0, 0], [1]).T, expected, atol=1e-6)
    np.testing.assert_allclose(response(WoodBerry(dt=0.8), [1, 1], [0]).T, expected, atol=1e-6)


@pytest.mark.parametrize(
    "plant", [Lag(dead_times={"u": 7.5}), Lag(dead_times={"y": 25}), Level(dead_times={"y": 6})]
)
def test_controllers_on_the_equations_are_offset_free(plant):
    controllers = {"mpc": MPC(plant, oracle=False), "oracle": MPC(plant), "pid": PID(plant)}
    results = Scenario(plant, controllers, {"y": 7}, 700, {"load": {80: 0.5}}).run()
    assert max(own["offset"] for own in results.scores.values()) < 0.01


@pytest.mark.parametrize(
    ("times", "message"),
    [({"v": 1}, "Unknown signal 'v'"), ({"u": -1}, "at least 0"), ({"u": 1e9}, "may be 2,000")],
)
def test_a_bad_dead_time_is_refused(times, message):
    with pytest.raises(ValueError, match=message):
        Lag(dead_times=times)


def test_a_horizon_within_the_dead_time_is_refused():
    with pytest.raises(ValueError, match="before the dead time of 12 samples"):
        MPC(Lag(dead_times={"u": 9.5, "y": 3}), horizon=10)
