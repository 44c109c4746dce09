"""The mistakes of someone writing a new law are refused by name."""

import copy

import casadi as ca
import numpy as np
import pytest
from mpcrbf.controllers.law import Law
from mpcrbf.controllers.settings import Settings
from mpcrbf.controllers.supervised import Supervised

from mpcrbf.codegen.buffers import Buffers, state
from mpcrbf.codegen.compiler import Library
from mpcrbf.codegen.expressions import function
from mpcrbf.codegen.kernel import Kernels
from mpcrbf.data.dataset import Dataset
from mpcrbf.estimation.readings import Readings
from mpcrbf.identification.rough import rough_model

Y, U, SETPOINT = [0.5], [0.4, 0.6], {"y": 0.5}


class Hold(Law):
    def aim(self, setpoints):
        pass

    def decide(self):
        self.decision.wanted[:] = self.sample.u
        return True


class OfLaw(Supervised):
    """Its subject is the law's class."""

    def __init__(self, law, patience=5, **common):
        super().__init__(law, Settings(patience=patience, **common))

    def compose(self, settings):
        u, y = np.hsplit(np.random.default_rng(0).uniform(size=(50, 3)), [2])
        estimator = Readings(rough_model([Dataset(u, y, 1.0, ["a", "b"])]).system)
        return estimator, self.subject(estimator)


def started(decide):
    controller = OfLaw(type("Mine", (Hold,), {"decide": decide}))
    controller.reset(Y, U)
    return controller


def test_a_keyword_that_is_not_a_setting_is_refused():
    class Stray(OfLaw):
        def __init__(self, law, gain=1.0, **common):
            super().__init__(law, **common)

    class Heir(Stray):
        def __init__(self, law, **common):
            super().__init__(law, **common)

    class Forwarding(OfLaw):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)

    for kind in (Stray, Heir):
        with pytest.raises(TypeError, match=r"takes \['gain'\].*a field of Settings"):
            kind(Hold)
    assert Forwarding(Hold, patience=2).replace().settings["patience"] == 2


class Total(Buffers):
    total = state(1)


@pytest.mark.parametrize("forgotten", ["buffers", "kernels"])
def test_unlisted_buffers_and_kernels_are_refused(forgotten):
    class Listed(Hold):
        def __init__(self, estimator):
            super().__init__(estimator)
            y, self.own, self.report = ca.SX.sym("y"), Total(), estimator.report
            library = Library([function("f", {"y": y}, {"total": y})])
            self.code = Kernels(library, self.own, self.sample)
            self.buffers.append(self.own)
            self.kernels.append(self.code)

    class Unlisted(Listed):
        def __init__(self, estimator):
            super().__init__(estimator)
            getattr(self, forgotten).pop()

    OfLaw(Listed)
    with pytest.raises(TypeError, match=rf"Unlisted\.\w+ is not in.*self\.{forgotten}\.append"):
        OfLaw(Unlisted)


def test_a_decide_that_returns_nothing_raises():
    with pytest.raises(TypeError, match=r"Mine\.decide returned None"):
        started(lambda law: None).step(Y, SETPOINT)


@pytest.mark.parametrize("held_first", [False, True])
def test_a_decide_that_leaves_an_input_unwritten_raises(held_first):
    def decide(law):
        law.decision.wanted[0] = 0.5
        return True

    controller = started(decide)
    if held_first:
        controller.step([np.nan], SETPOINT)
    with pytest.raises(RuntimeError, match=r"returned True without writing \['b'\]"):
        copy.deepcopy(controller).step(Y, SETPOINT)


@pytest.mark.parametrize("solved", [False, True])
def test_a_law_whose_numbers_fail_is_held_instead(solved):
    def decide(law):
        law.decision.wanted[:] = np.nan
        return solved

    controller = started(decide)
    assert controller.step(Y, SETPOINT).tolist() == U
    assert controller.status.solve_failed
