"""jax-sysid's neural state-space model. Like ours, and unlike the NARX peers, it is fitted on free
runs: by Adam and then L-BFGS, as its documentation advises."""

import contextlib
import io

import jax
import jax.numpy as jnp
import numpy as np
from jax_sysid.models import Model

from mpcrbf.data.window import held

jax.config.update("jax_enable_x64", True)
UNITS, STARTS = 16, 2


def jax_sysid_run(experiments, test, warmup):
    """Its free run on `test`, from the state that it estimates over the warm-up. It has two states
    for each output and one more, and keeps the best of its starts on the training data."""
    drivers = [held(np.hstack([e.u, e.d])) for e in (*experiments, test)]
    outputs = [held(e.y) for e in (*experiments, test)]
    u, y = np.vstack(drivers[:-1]), np.vstack(outputs[:-1])
    *us, test_u = ((each - u.mean(0)) / u.std(0) for each in drivers)
    *ys, test_y = ((each - y.mean(0)) / y.std(0) for each in outputs)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model = min((_fitted(us, ys, seed) for seed in range(STARTS)), key=lambda m: m.Jopt)
        start = model.learn_x0(test_u[:warmup], test_y[:warmup], RTS_epochs=10)
    return np.array(model.predict(start, test_u)[0]) * y.std(0) + y.mean(0)


def _fitted(us, ys, seed):
    inputs, outputs, rng = us[0].shape[1], ys[0].shape[1], np.random.default_rng(seed)
    states = 2 * outputs + 1

    def small(*shape, size=0.1):
        return size * rng.normal(size=shape)

    model = Model(states, outputs, inputs, state_fcn=_state, output_fcn=_output)
    linear = [0.5 * np.eye(states), small(states, inputs), small(outputs, states)]
    network = [small(UNITS, states + inputs), np.zeros(UNITS), small(states, UNITS, size=0.01)]
    model.init(params=[*linear, *network, np.zeros(states), np.zeros(outputs)])
    model.loss(rho_x0=1e-6, rho_th=1e-7)
    model.optimization(adam_epochs=500, lbfgs_epochs=2500, iprint=-1)
    model.fit(*((ys, us) if len(us) > 1 else (ys[0], us[0])))
    return model


@jax.jit
def _state(x, u, params):
    a, b, _, inner, bias, outer, offset, _ = params
    return a @ x + b @ u + outer @ jnp.tanh(inner @ jnp.concatenate([x, u]) + bias) + offset


@jax.jit
def _output(x, u, params):
    return params[2] @ x + params[7]
