"""Fixed-step integrators, as CasADi expressions that a controller can differentiate and compile."""

from collections.abc import Callable

import casadi as ca

from ..core.types import Expr

Rate = Callable[[Expr], Expr]
"""x -> dx/dt, with the inputs held."""
Method = Callable[[Rate, Expr, float], Expr]


def runge_kutta(rate: Rate, x: Expr, h: float) -> Expr:
    """The classical fourth-order step. It blows up on a lag much shorter than h."""
    k1 = rate(x)
    k2 = rate(x + h / 2 * k1)
    k3 = rate(x + h / 2 * k2)
    k4 = rate(x + h * k3)
    return x + h / 6 * (k1 + 2 * (k2 + k3) + k4)


def rosenbrock(rate: Rate, x: Expr, h: float) -> Expr:
    """A third-order step that damps a lag however short, with no iteration: RODAS3 of Sandu et al.
    (Atmospheric Environment 31, 1997). Each stage solves with 2/h I - d rate/dx."""
    z = ca.SX.sym("z", x.numel())
    slope = ca.substitute(ca.jacobian(rate(z), z), z, x)
    inverse = ca.inv(2 / h * ca.SX.eye(x.numel()) - slope)
    k1 = inverse @ rate(x)
    k2 = inverse @ (rate(x) + 4 * k1 / h)
    k3 = inverse @ (rate(x + 2 * k1) + (k1 - k2) / h)
    k4 = inverse @ (rate(x + 2 * k1 + k3) + (k1 - k2 - 8 / 3 * k3) / h)
    return x + 2 * k1 + k3 + k4
