"""Equilibria and step responses computed independently, with SciPy at a tolerance of 1e-12."""

import numpy as np
import pytest

from mpcrbf import plants

EQUILIBRIA = [
    (plants.CoolantCSTR(), [0.1000128977, 438.5416605]),
    (plants.CoolantCSTR(qc=90), [0.06204066117, 448.7521590]),
    (plants.CoolantCSTR(qc=110), [0.1298252527, 432.9486525]),
    (plants.VanDeVusse(), [2.140210530, 1.090304361, 114.1910844, 112.9065929]),
    (
        plants.VanDeVusse(T0=130, F=18.83, Q=-4495.7),
        [1.234826513, 0.9000065606, 134.1403554, 128.9542858],
    ),
]
STEPS = [
    (plants.CoolantCSTR(), [110], 1, [0.1443379531, 429.8551046]),
    (
        plants.VanDeVusse(),
        [20, -1113.5],
        0.05,
        [2.520441467, 1.023450070, 113.4657067, 112.2210407],
    ),
]


def after_step(plant, u, time):
    x, y = plant.start()
    for _ in range(round(time / plant.dt)):
        x, y = plant.step(x, np.array(u, dtype=float), plant.nominal_parameters)
    return x, y


@pytest.mark.parametrize(("plant", "state"), EQUILIBRIA, ids=repr)
def test_equilibrium(plant, state):
    np.testing.assert_allclose(plant.start()[0], state, rtol=1e-8)


@pytest.mark.parametrize(("plant", "u", "time", "state"), STEPS, ids=repr)
def test_step_response(plant, u, time, state):
    np.testing.assert_allclose(after_step(plant, u, time)[0], state, rtol=1e-8)


def test_too_much_coolant_puts_the_reaction_out():
    assert after_step(plants.CoolantCSTR(), [112], 60)[1] == pytest.approx(0.9644, abs=1e-4)
