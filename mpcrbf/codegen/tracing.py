"""Calling a rule with symbols, to make a CasADi function of it."""

import functools
import inspect

import casadi as ca

from .expressions import function
from .statements import With
from .variables import Shape

Shapes = tuple[tuple[str, Shape], ...]


@functools.lru_cache(maxsize=2048)
def signature(code: ca.Function) -> tuple[Shapes, Shapes]:
    """The names and shapes of its arguments, and of its results."""
    arguments = tuple((name, code.size_in(i)) for i, name in enumerate(code.name_in()))
    return arguments, tuple((name, code.size_out(i)) for i, name in enumerate(code.name_out()))


def names_read(bound: With) -> list[str]:
    return list(inspect.signature(bound.rule).parameters)[len(bound.constants) :]


@functools.lru_cache(maxsize=1024)
def traced(bound: With, shapes: Shapes, carried: tuple[str, ...] = ()) -> ca.Function:
    """For an `Along`, the `carried` variables are joined into its first argument and its first
    result, so that one copy hands them all to the next stage."""
    kind = ca.MX if getattr(bound.rule, "on_matrices", False) else ca.SX
    arguments = {name: kind.sym(name, *shape) for name, shape in shapes}
    results = bound.rule(*bound.constants, **arguments)
    name = bound.rule.__name__
    if not hasattr(results, "items"):
        raise TypeError(f"The rule {name} must return its results by name, not {results!r}.")
    values = {key: kind(value) for key, value in results.items()}
    if kind is ca.SX:
        values = dict(zip(values, ca.cse(list(values.values())), strict=True))
    if carried:
        for key in carried:
            if key not in values or values[key].numel() != arguments[key].numel():
                raise ValueError(f"The rule {name} must return {key!r} in the size that it reads.")
        arguments = {"carried": ca.veccat(*map(arguments.pop, carried)), **arguments}
        values = {"carried": ca.veccat(*map(values.pop, carried)), **values}
    return function(name.strip("_") if name.isidentifier() else "rule", arguments, values)
