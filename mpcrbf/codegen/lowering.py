"""From statements to operations: each name is given its variable, and each rule its function."""

from collections.abc import Iterator, Mapping

import casadi as ca

from .operations import Action, Block, Branch, Call, Copy, Loop, Node, Span
from .statements import (
    Along,
    Assign,
    Body,
    Part,
    Rule,
    Statement,
    Subroutine,
    Unused,
    When,
    While,
    With,
)
from .tracing import names_read, signature, traced
from .variables import Scope, Shape, Variable


class Lowering:
    """Statements outside any `Part` may write every declared buffer."""

    def __init__(self, declared: Mapping[str, Variable]) -> None:
        self._outermost = Scope("the step", declared, owned=declared)
        self._parts: dict[str, Scope] = {}
        self._actions: dict[tuple[Scope, Statement], Action] = {}
        self.unused: set[Variable] = set()

    def block(self, body: Body, scope: Scope | None = None) -> Block:
        return tuple(node for each in body for node in self._nodes(each, scope or self._outermost))

    def _nodes(self, statement: Statement, scope: Scope) -> Iterator[Node]:
        if isinstance(statement, When):
            flag = _flag(statement.flag, scope)
            then = self.block(statement.then, scope)
            yield Branch(scope.name, flag, then, self.block(statement.otherwise, scope))
        elif isinstance(statement, While):
            flag = _flag(statement.flag, scope)
            yield Loop(scope.name, flag, self.block(statement.body, scope), statement.most)
        elif isinstance(statement, Part):
            own = Scope(statement.name, self._outermost.declared, statement.owned)
            yield from self.block(statement.body, self._parts.setdefault(statement.name, own))
        elif isinstance(statement, Subroutine):
            passed = {name: (scope, its_name) for name, its_name in statement.passed}
            yield from self.block(statement.body, Scope(statement.name, {}, (), passed))
        elif isinstance(statement, Unused):
            self.unused.update(scope.read(name, "Unused") for name in statement.names)
        else:
            # A statement that stands in several places is one action, and so is compiled once.
            if (scope, statement) not in self._actions:
                self._actions[scope, statement] = _action(statement, scope)
            action = self._actions[scope, statement]
            if isinstance(statement, Along):  # its own next stage reads what it carries
                self.unused.update(action.writes[name] for name, _ in statement.carried)
            yield action


def _flag(name: str, scope: Scope) -> Variable:
    flag = scope.read(name, "a condition")
    flag.require_shape((1, 1))
    return flag


def _action(statement: Rule | With | Along | Assign, scope: Scope) -> Action:
    if isinstance(statement, Assign):
        return _assignment(statement, scope)
    if isinstance(statement, Along):
        return _along(statement, scope)
    return _rule(statement, scope)


class _Draft:
    """An action in the making. All its reads come before its writes."""

    def __init__(self, name: str, scope: Scope) -> None:
        self._name, self._scope = name, scope
        self._reads: dict[str, Variable] = {}
        self._writes: dict[str, Variable] = {}
        self._temporaries: list[Variable] = []
        self._last_copies: list[Copy] = []

    def read(self, name: str) -> Variable:
        return self._reads.setdefault(name, self._scope.read(name, self._name))

    def write(self, name: str, shape: Shape) -> Span:
        """Where the new value goes. If the old one is read, it waits in a temporary."""
        variable = self._writes[name] = self._scope.write(name, shape, self._name)
        if variable not in self._reads.values():
            return Span.whole(variable)
        waiting = self.temporary(variable.size)
        self._last_copies.append(Copy(Span.whole(variable), waiting))
        return waiting

    def temporary(self, size: int) -> Span:
        self._temporaries.append(Variable("temporary", (size, 1), self._name))
        return Span.whole(self._temporaries[-1])

    def finished(self, *operations: Call | Copy) -> Action:
        needed = tuple(
            each
            for each in (*operations, *self._last_copies)
            if isinstance(each, Call) or each.target.size
        )
        temporaries = tuple(self._temporaries)
        return Action(self._name, self._scope.name, self._reads, self._writes, temporaries, needed)


def _assignment(assign: Assign, scope: Scope) -> Action:
    draft, copies = _Draft("Assign", scope), []
    sources = [(n, draft.read(s) if isinstance(s, str) else float(s)) for n, s in assign.sources]
    for name, source in sources:
        if isinstance(source, Variable):
            copies.append(Copy(draft.write(name, source.shape), Span.whole(source)))
        else:
            known = scope.find(name)
            copies.append(Copy(draft.write(name, known.shape if known else (1, 1)), source))
    return draft.finished(*copies)


def _rule(statement: Rule | With, scope: Scope) -> Action:
    code: ca.Function
    if isinstance(statement, ca.Function):
        draft, code = _Draft(statement.name(), scope), statement
    else:
        bound = _bound(statement)
        draft = _Draft(bound.rule.__name__, scope)
        code = traced(bound, tuple((name, draft.read(name).shape) for name in names_read(bound)))
    read, written = signature(code)
    for name, shape in read:
        draft.read(name).require_shape(shape)
    arguments = tuple(Span.whole(draft.read(name)) for name, _ in read)
    results = tuple(draft.write(name, shape) for name, shape in written)
    return draft.finished(Call(code, arguments, results, draft.temporary(code.sz_w())))


def _along(along: Along, scope: Scope) -> Action:
    bound, length = _bound(along.rule), along.length
    draft = _Draft(bound.rule.__name__, scope)
    starts = {n: draft.read(s) if isinstance(s, str) else s for n, s in along.carried}
    carried = {n: s.shape if isinstance(s, Variable) else (s, 1) for n, s in starts.items()}
    shapes, arguments = dict(carried), []
    for name in (name for name in names_read(bound) if name not in carried):
        variable = draft.read(name)
        span = _column(variable, length) if name in along.columns else Span.whole(variable)
        shapes[name] = (span.size, 1) if name in along.columns else variable.shape
        arguments.append(span)
    code = traced(bound, tuple(shapes.items()), tuple(carried))

    results = []
    for name, (rows, columns) in signature(code)[1][bool(carried) :]:
        table = draft.write(name, (rows, columns * length))
        results.append(table._replace(size=rows * columns, stride=rows * columns))

    first, last, carry = [], [], None
    if carried:
        now, after = draft.temporary(code.numel_in(0)), draft.temporary(code.numel_out(0))
        arguments = [now, *arguments]
        results = [after, *results]
        carry = Copy(now, after)
        at = 0
        for name, start in starts.items():
            end = draft.write(name, carried[name])
            own = Span(now.variable, at, end.size)
            first.append(Copy(own, Span.whole(start) if isinstance(start, Variable) else 0.0))
            last.append(Copy(end, own))
            at += end.size

    stages = range(length)[:: -1 if along.backward else 1]
    work = draft.temporary(code.sz_w())
    call = Call(code, tuple(arguments), tuple(results), work, stages, carry)
    return draft.finished(*first, call, *last)


def _column(variable: Variable, length: int) -> Span:
    rows, columns = (1, length) if variable.shape == (length, 1) else variable.shape
    if columns < length:
        raise ValueError(f"{variable.name!r} has {columns} columns to CasADi, and not {length}.")
    return Span(variable, 0, rows, stride=rows)


def _bound(rule: Rule | With) -> With:
    return rule if isinstance(rule, With) else With(rule)
