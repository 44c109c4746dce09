"""Turning the rules among some statements into CasADi functions, of their variables' shapes."""

import functools
import inspect

import casadi as ca

from .chain import chain
from .expressions import first_columns, function
from .statements import Along, Assign, Body, Rule, Statement, When, While, With

Shape = tuple[int, int]


def traced(body: Body, shapes: dict[str, Shape], interpreted: bool) -> tuple[Statement, ...]:
    """The same statements, with a function for each rule. `shapes` gains the local variables."""
    return tuple(_statement(statement, shapes, interpreted) for statement in body)


@functools.lru_cache(maxsize=2048)
def signature(code: ca.Function) -> tuple[list[tuple[str, Shape]], list[tuple[str, Shape]]]:
    """The names and shapes of its arguments, and of its results."""
    arguments = [(name, code.size_in(i)) for i, name in enumerate(code.name_in())]
    return arguments, [(name, code.size_out(i)) for i, name in enumerate(code.name_out())]


def _statement(statement: Statement, shapes: dict[str, Shape], interpreted: bool) -> Statement:
    if isinstance(statement, When):
        _shape_of(statement.flag, shapes, "A condition")
        then, otherwise = (
            traced(statement.then, shapes, interpreted),
            traced(statement.otherwise, shapes, interpreted),
        )
        return When(statement.flag, *then, otherwise=otherwise)
    if isinstance(statement, While):
        _shape_of(statement.flag, shapes, "A loop")
        return While(
            statement.flag, *traced(statement.body, shapes, interpreted), most=statement.most
        )
    if isinstance(statement, Assign):
        for name, source in statement.sources:
            if isinstance(source, str):
                _agree(name, _shape_of(source, shapes, "An assignment"), shapes)
            shapes.setdefault(name, (1, 1))
        return statement
    if isinstance(statement, Along):
        code = _along(statement, shapes, interpreted)
    else:
        code = statement if isinstance(statement, ca.Function) else _function(statement, shapes)
    arguments, results = signature(code)
    for name, _ in arguments:
        _shape_of(name, shapes, code.name())
    for name, shape in (*arguments, *results):
        _agree(name, shape, shapes)
    return code  # type: ignore[no-any-return]


def _function(statement: Rule | With, shapes: dict[str, Shape]) -> ca.Function:
    bound = statement if isinstance(statement, With) else With(statement)
    return _call(bound, tuple((n, _shape_of(n, shapes, bound.rule.__name__)) for n in _read(bound)))


def _read(bound: With) -> list[str]:
    return list(inspect.signature(bound.rule).parameters)[len(bound.constants) :]


def _along(along: Along, shapes: dict[str, Shape], interpreted: bool) -> ca.Function:
    bound, carried = (
        along.rule if isinstance(along.rule, With) else With(along.rule),
        dict(along.carried),
    )
    shared = [name for name in _read(bound) if name not in (*carried, *along.columns)]
    starts = [start for start in carried.values() if isinstance(start, str)]
    read = {
        n: _shape_of(n, shapes, bound.rule.__name__) for n in (*starts, *along.columns, *shared)
    }
    own = {name: read[s] if isinstance(s, str) else (s, 1) for name, s in carried.items()}
    own |= {name: (read[name][0], 1) for name in along.columns} | {n: read[n] for n in shared}
    return _chained(
        along, _call(bound, tuple(own.items()), tuple(carried)), tuple(read.items()), interpreted
    )


@functools.lru_cache(maxsize=256)
def _chained(
    along: Along, stage: ca.Function, read: tuple[tuple[str, Shape], ...], interpreted: bool
) -> ca.Function:
    given = {name: ca.MX.sym(name, *shape) for name, shape in read}
    carried = [given[s] if isinstance(s, str) else ca.MX.zeros(s) for _, s in along.carried]
    columns = [first_columns(given[name], along.length) for name in along.columns]
    shared = [given[name] for name in stage.name_in()[len(carried) + len(columns) :]]
    results = chain(stage, carried, columns, shared, along.backward, interpreted)
    return function("along", given, dict(zip(stage.name_out(), results, strict=True)))


@functools.lru_cache(maxsize=1024)
def _call(
    bound: With, shapes: tuple[tuple[str, Shape], ...], first: tuple[str, ...] = ()
) -> ca.Function:
    """`first` are the results that must lead the others."""
    kind = ca.MX if getattr(bound.rule, "on_matrices", False) else ca.SX
    arguments = {name: kind.sym(name, *shape) for name, shape in shapes}
    results, name = bound.rule(*bound.constants, **arguments), bound.rule.__name__
    if not hasattr(results, "items"):
        raise TypeError(f"The rule {name} must return its results by name, not {results!r}.")
    values = {key: kind(results[key]) for key in (*first, *results)}
    if kind is ca.SX:
        values = dict(zip(values, ca.cse(list(values.values())), strict=True))
    return function(name.strip("_") if name.isidentifier() else "rule", arguments, values)


def _shape_of(name: str, shapes: dict[str, Shape], reader: str) -> Shape:
    if name not in shapes:
        raise KeyError(
            f"{reader} reads {name!r}, which no buffer declares and no earlier statement writes. "
            f"Known: {', '.join(sorted(shapes))}."
        )
    return shapes[name]


def _agree(name: str, shape: Shape, shapes: dict[str, Shape]) -> None:
    """A vector is laid out the same in any shape, so only two matrices can be crossed."""
    known = shapes.setdefault(name, shape)
    if known[0] * known[1] != shape[0] * shape[1] or (min(*known, *shape) > 1 and known != shape):
        raise ValueError(
            f"{name!r} is {known[0]} by {known[1]} to CasADi, not {shape[0]} by {shape[1]}. "
            "A buffer's rows are CasADi's columns."
        )
