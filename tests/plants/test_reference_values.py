"""Equilibria and step responses computed independently, with SciPy at a tolerance of 1e-12."""

import control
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
    (plants.ExothermicCSTR(), [0.8772529461, 324.4754434]),
    (plants.ExothermicCSTR("middle"), [0.4999182860, 350.0055287]),
    (plants.ExothermicCSTR("hot"), [0.2087613796, 369.7049134]),
    (plants.IsothermalVanDeVusse(), [3, 105 / 94]),
    (plants.IsothermalVanDeVusse(F=595 / 207), [140 / 23, 105 / 94]),
    (plants.EconomouCSTR(), [0.4949216477, 0.5050783523, 429.5253918]),
    (plants.PHNeutralisation(), [-4.360305344e-4, 5.276335878e-4, 14.00897959]),
    (plants.QuadrupleTank(), [12.26296752, 12.78315840, 1.633941132, 1.409044703]),
    (plants.QuadrupleTank(False), [12.44186422, 13.16681293, 4.730260671, 4.986334404]),
    (plants.CascadedTanks(), [6.798573388, 7.424611988]),
    (plants.ConicalTank(q=210), [49]),
]
STEPS = [
    (plants.ExothermicCSTR(), [295], 1, [0.8984071345, 318.7456813]),
    (plants.IsothermalVanDeVusse(), [0.8], 1, [3.550086818, 1.167874664]),
    (plants.EconomouCSTR(Ti=410), [430], 60, [0.5035833355, 0.4964166645, 425.1244945]),
    (plants.PHNeutralisation(), [17], 60, [-4.898473575e-4, 5.177999908e-4, 14.35341681]),
    (plants.QuadrupleTank(), [3.5, 3], 100, [14.37781392, 13.50525567, 1.633941132, 1.890252202]),
    (
        plants.QuadrupleTank(False),
        [3.65, 3.15],
        100,
        [13.66203721, 14.16144675, 4.730260671, 6.342094243],
    ),
    (plants.CascadedTanks(u=2), [2.8], 200, [6.095383821, 5.816829532]),
    (plants.ConicalTank(), [180], 60, [31.77648318]),
    (plants.Threshold(), [0.75], 4, [1.75 - 1.5 / np.e]),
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


@pytest.mark.parametrize(
    ("plant", "poles", "zeros"),
    [
        (plants.ExothermicCSTR("middle"), [-0.4542274, 2.834443], [-2.000327]),
        (plants.CoolantCSTR(), [-1.336148 - 3.030162j, -1.336148 + 3.030162j], []),
        (plants.IsothermalVanDeVusse(), [-2.404762, -2.238095], [2.817460]),
        (
            plants.QuadrupleTank(False),
            -1 / np.array([38.72779, 56.603895, 62.809148, 91.980539]),
            [-0.05624679, 0.01275891],
        ),
    ],
    ids=repr,
)
def test_linearisation(plant, poles, zeros):
    system = plant.linearise()
    np.testing.assert_allclose(np.sort_complex(system.poles()), poles, rtol=1e-5)
    np.testing.assert_allclose(np.sort(system.zeros().real), zeros, rtol=1e-5)


def test_ignition_peaks_where_it_should():
    assert after_step(plants.ExothermicCSTR(dt=2.52065), [305], 2.52065)[1] == pytest.approx(
        476.3235, abs=0.01
    )


@pytest.mark.parametrize(
    ("q3", "ph", "gain"),
    [(10, 3.97566127, 0.4657), (16.5, 7.95703014, 2.4767), (30, 10.7501525, 0.035)],
)
def test_titration_curve(q3, ph, gain):
    plant = plants.PHNeutralisation(q3=q3)
    assert plant.start()[1] == pytest.approx([ph], rel=1e-8)
    assert plant.linearise().dcgain() == pytest.approx(gain, abs=1e-4)


def test_tanks_overflow_on_time():
    def levels(time):
        return after_step(plants.CascadedTanks(u=2, dt=time), [6], time)[0]

    assert levels(58.0)[0] < 9.999 < levels(58.2)[0]
    assert levels(102.4)[1] < 11.899 < levels(102.6)[1]
    assert levels(500) == pytest.approx([10, 11.9], abs=1e-5)


def test_piecewise_affine_sequence():
    plant, x, seen = plants.PiecewiseAffine(), np.zeros(1), []
    for u in (-3, 1, 4, 0, 2, -1):
        x, y = plant.step(x, np.array([u]), np.zeros(1))
        seen.append(y[0])
    assert seen == pytest.approx([2.5, -1.95, 6.28, -3.584, 4.9336, -3.68008])


@pytest.mark.parametrize("dt", [1, 0.4])
def test_wood_berry_steps(dt):
    assert after_step(plants.WoodBerry(dt), [1, 0], 10)[1] == pytest.approx(
        [5.332778203, 1.587973666]
    )
    assert after_step(plants.WoodBerry(dt), [0, 1], 10)[1] == pytest.approx(
        [-5.35755823, -7.468738708]
    )
    plant = plants.WoodBerry(dt)
    x, y = plant.start()
    for _ in range(round(10 / dt)):
        x, y = plant.step(x, np.zeros(2), np.ones(1))
    assert y == pytest.approx([0.4549411454, 1.927999767])


@pytest.mark.parametrize(
    ("jump", "positions"),
    [
        (2, [50, 50, 52.5, 52.5, 52.5, 55.5, 55.5, 55.5, 51.5, 51.5, 51.5, 47.5]),
        (0, [50, 50, 51.5, 52.5, 53.5, 54.5, 54.5, 54.5, 52.5, 51.5, 50.5, 48.5]),
    ],
)
def test_stiction_follows_hes_model(linear_plant, jump, positions):
    plant = plants.Stiction(linear_plant(0, 1, limits=(0, 100)).replace(u1=50), 5, jump)
    x, seen = plant.start()[0], []
    for u in (50, 52, 54, 55, 56, 57, 55, 52, 50, 49, 48, 46):
        x, y = plant.step(x, np.array([u], dtype=float), np.zeros(1))
        seen.append(y[0])
    assert seen == positions


@pytest.mark.parametrize(("blend", "gain"), [(True, 1.8), (False, 1)])
def test_gain_scheduling_blends_or_switches(blend, gain):
    systems = {0: control.tf(1, [2, 1]), 10: control.tf(3, [2, 1])}
    plant = plants.GainScheduled(systems, "speed", blend=blend, dt=1, speed=4)
    assert after_step(plant, [1], 2)[1] == pytest.approx([gain * (1 - 1 / np.e)])
