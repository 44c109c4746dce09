"""What every controller promises, whatever its settings, its sensor and the faults."""

import copy
import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpcrbf import Dataset, identify
from mpcrbf.controllers import MPC, PID, Inversion, NetworkController, ScheduledPID

MARGIN = 1.5
"""In spreads, as the manual states it."""
KINDS = ["mpc", "adaptive mpc", "inversion", "pid", "scheduled pid", "network"]
SENSORS = ["fine", "rounded", "coarse", "by exception", "laboratory"]


class Loop:
    """x+ = 0.9 x + 0.1 (u[k - 2] + load), behind a sensor of the given kind."""

    def __init__(self, sensor, seed, start=50.0):
        self.sensor, self.rng = sensor, np.random.default_rng(seed)
        self.x, self.pipe, self.samples, self.reported = start, [start] * 2, 0, start

    def read(self):
        value = self.x + 0.1 * self.rng.normal()
        if abs(value - self.reported) > 0.5:
            self.reported = value
        return {
            "fine": value,
            "rounded": round(value, 1),
            "coarse": float(round(value)),
            "by exception": self.reported,
            "laboratory": np.nan if self.samples % 4 else value,
        }[self.sensor]

    def move(self, u, load=0.0):
        self.pipe.append(u)
        self.x, self.samples = 0.9 * self.x + 0.1 * (self.pipe.pop(0) + load), self.samples + 1


@functools.cache
def learned(sensor):
    loop, rng, y = Loop(sensor, 0), np.random.default_rng(1), []
    u = np.repeat(rng.uniform(30, 70, 100), rng.integers(5, 50, 100))[:1500]
    for move in u:
        y.append(loop.read())
        loop.move(move)
    data = Dataset(u, y, 1, ["valve"], ["T"])
    return data, identify(data, populations=1)


@functools.cache
def made(kind, sensor):
    """None for a network on a laboratory's record, which has no whole windows to learn from."""
    data, model = learned(sensor)
    return {
        "mpc": lambda: MPC(model),
        "adaptive mpc": lambda: MPC(model, adapt=True),
        "inversion": lambda: Inversion(model),
        "pid": lambda: PID(model),
        "scheduled pid": lambda: ScheduledPID(model),
        "network": lambda: None if sensor == "laboratory" else NetworkController(data),
    }[kind]()


pairs = st.tuples(st.sampled_from(KINDS), st.sampled_from(SENSORS)).filter(lambda p: made(*p))
wild = st.sampled_from([np.nan, np.inf, -np.inf, -999.0, 0.0, 100.0, 1e300]) | st.floats(20, 80)
faults = st.tuples(
    st.sampled_from(["reading", "frozen", "applied", "solver", "input out", "output out"]),
    st.integers(0, 100),
    st.integers(1, 50),
    wild,
)


@settings(max_examples=50)
@given(
    pairs,
    st.tuples(st.none() | st.floats(35, 48), st.none() | st.floats(52, 65)),
    st.floats(0.1, 10),
    st.floats(10, 90),
    st.floats(20, 80),
    st.integers(1, 40),
    st.lists(faults, max_size=5),
)
def test_moves_are_finite_and_keep_the_stated_limits(
    pair, limit, rate, start, target, patience, some
):
    given_settings = {"limits": {"valve": limit}, "rate_limits": {"valve": rate}}
    controller = made(*pair).replace(**given_settings, patience=patience, on_failure=lambda _: None)
    low, high = limit[0] or -np.inf, limit[1] or np.inf
    loop, last, y = Loop(pair[1], 0, start), start, start
    controller.reset([start], [start])
    for k in range(120):
        now = {kind: value for kind, first, steps, value in some if first <= k < first + steps}
        y = y if "frozen" in now else now.get("reading", loop.read())
        if "solver" in now:
            controller.fail_next()
        for name, fault in (("valve", "input out"), ("T", "output out")):
            (controller.take_out if fault in now else controller.bring_back)(name)
        applied = [now["applied"]] if "applied" in now else None
        (u,) = controller.step([y], {"T": target}, applied=applied)
        if applied and "valve" not in controller.status.rejected and abs(applied[0]) <= 100:
            last = applied[0]
        assert abs(u - last) <= rate * (1 + 1e-9)
        if "input out" not in now:
            outside = max(low - last, last - high, 0)
            assert max(low - u, u - high, 0) <= max(outside - rate, 0) + 1e-9
            assert controller.status.outside_limits or outside < 0.2
        loop.move(last := u)


def further_than_holding(kind, sensor, failed_reading, when, target, seed):
    """In spreads. The setpoint steps at sample 20, and None freezes the reading."""
    controller, loop = made(kind, sensor).replace(on_failure=lambda _: None), Loop(sensor, seed)
    controller.reset([50], [50])
    frozen = 50.0
    for k in range(when):
        reading = loop.read()
        frozen = reading if np.isfinite(reading) else frozen
        loop.move(u := controller.step([reading], {"T": target if k >= 20 else 50.0})[0])
    held, paths = copy.deepcopy(loop), []
    for _ in range(150):
        reading = loop.read() * 0 + (frozen if failed_reading is None else failed_reading)
        loop.move(controller.step([reading], {"T": target})[0])
        held.move(u)
        paths.append([loop.x, held.x])
    driven, holding = np.abs(np.array(paths) - target).max(axis=0)
    return (driven - holding) / learned(sensor)[0].y[::4].std()


@settings(max_examples=80)
@given(pairs, st.none() | wild, st.integers(21, 80), st.floats(42, 58), st.integers(0, 99))
def test_a_failed_sensor_does_little_more_harm_than_holding(pair, reading, when, target, seed):
    assert further_than_holding(*pair, reading, when, target, seed) < MARGIN


@pytest.mark.parametrize(
    ("kind", "sensor"),
    [("mpc", "by exception"), ("mpc", "coarse"), ("inversion", "rounded"), ("pid", "by exception")],
)
def test_a_healthy_sensor_raises_nothing_in_100_000_steps(kind, sensor, compiling):
    controller, loop = copy.deepcopy(made(kind, sensor)), Loop(sensor, 3)
    controller.compile()
    controller.reset([50], [50])
    rejected = 0
    for k in range(100_000):
        u = controller.step(np.array([loop.read()]), {"T": 50.2 + 5 * (k // 400 % 2)})[0]
        loop.move(u, load=2 * np.sin(k / 100) * (k // 10_000 % 2))
        rejected += controller.status.sample_rejected
        assert not controller.status.mismatch
    assert rejected < 100
