"""Statements against the same logic in plain Python, walked and as C."""

import casadi as ca
import numpy as np
import pytest

from mpcrbf.codegen import c_code
from mpcrbf.codegen.buffers import Buffers, parameter, state
from mpcrbf.codegen.procedures import Procedures
from mpcrbf.codegen.statements import (
    Along,
    Assign,
    Part,
    Subroutine,
    Unused,
    When,
    While,
    With,
    on_matrices,
)


class Memory(Buffers):
    gain = parameter()
    n = state()
    passes = state()
    table = state("rows", 2)
    other = state("rows", 2)


def run(*body, n=0, rows=3):
    memory = Memory(rows=rows)
    memory.n.value, memory.gain.value = n, 0.5
    memory.table[:] = np.arange(2 * rows).reshape(-1, 2)
    Procedures([memory], main=body)["main"].run()
    return memory


def classify(n):
    return {"odd": ca.fmod(n, 2), "going": n > 1}


def halve(n):
    return {"n": n / 2}


def triple(n):
    return {"n": 3 * n + 1}


def count(passes):
    return {"passes": passes + 1}


@pytest.mark.parametrize("most", [1, 2, 5, 16, 200])
@pytest.mark.parametrize("start", [1, 6, 27])
def test_a_loop_with_a_branch_follows_collatz_up_to_its_bound(start, most):
    step = When("odd", triple, otherwise=[halve])
    found = run(classify, While("going", step, count, classify, most=most), n=start)
    n, passes = start, 0
    while n > 1 and passes < most:
        n, passes = 3 * n + 1 if n % 2 else n // 2, passes + 1
    assert (found.n.value, found.passes.value) == (n, passes)


@on_matrices
def add(table, other):
    return {"other": table + other + 1}


def test_working_in_place_reads_every_old_value_first():
    found = run(add, Assign(table="other", other="table"))
    assert (found.table - found.other == 1).all()
    assert found.other.ravel().tolist() == list(range(6))


def smooth(level, table, gain):
    level = gain * level + table
    return {"level": level, "other": level}


@pytest.mark.parametrize("rows", [1, 24, 61])
@pytest.mark.parametrize("order", [1, -1])
def test_along_matches_scipys_filter_either_way(rows, order):
    from scipy.signal import lfilter

    found = run(Along(smooth, rows, "table", order < 0, level=2), rows=rows)
    expected = lfilter([1], [1, -0.5], found.table[::order], axis=0)[::order]
    np.testing.assert_allclose(found.other, expected)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ([lambda tabel: {"other": tabel}], KeyError, "reads 'tabel'.*Known: gain, n, other"),
        (
            [When("n", classify), When("odd", halve), Unused("going")],
            KeyError,
            r"\['odd'\] may be read unwritten",
        ),
        ([lambda n: {"passs": n}], ValueError, "writes 'passs'.*nothing.*mean 'passes'"),
        ([Part("mine", [], [halve])], ValueError, "In mine, halve writes 'n'.*belongs to Memory"),
        ([Assign(t=1), Part("mine", [], [When("t")])], KeyError, "In mine, a condition reads 't'"),
        ([Subroutine("inner", [halve])], KeyError, "In inner, halve reads 'n'"),
        ([When("table", halve)], ValueError, "'table' is 2 by 3"),
        ([Along(smooth, 4, "table", level=2)], ValueError, "'table' has 3 columns"),
        ([Along(smooth, 3, "table", level=1)], ValueError, "return 'level' in the size"),
        ([Assign(gain=1)], ValueError, r"cannot write the parameters \['gain'\]"),
        ([lambda table: {"other": table.T}], ValueError, "'other' is 2 by 3.*not 3 by 2"),
        ([lambda table: {"n": table}], ValueError, "'n' is 1 by 1"),
        ([lambda n: n], TypeError, "results by name"),
    ],
)
def test_mistakes_are_refused_by_name(body, error, message):
    with pytest.raises(error, match=message):
        run(*body)


def test_a_name_that_two_parts_declare_is_refused():
    with pytest.raises(KeyError, match="'gain' is declared twice"):
        Procedures([Memory(rows=1), Memory(rows=1)], main=[halve])


def test_parts_and_subroutines_have_locals_of_their_own():
    memory = Memory(rows=1)
    theirs = Part("theirs", [memory], [Assign(t=2), Assign(passes="t")])
    twice = Subroutine("inner", [Assign(t="n"), halve, Assign(t=5), Unused("t")], n="t")
    Procedures([memory], main=[Assign(t=7), theirs, twice, Assign(n="t")])["main"].run()
    assert (memory.n.value, memory.passes.value) == (3.5, 2)


def test_locals_that_are_never_live_together_share_memory():
    def through(name):
        return Assign(**{name: "table"}), Assign(other=name)

    body = [statement for name in "abcd" for statement in through(name)]
    assert Procedures([Memory(rows=50)], main=body).program.local_size == 100


@on_matrices
def solve(table):
    return {"other": ca.solve(table[:, :2] * 0, table, "qr")}


def test_a_rule_that_fails_leaves_nan_and_not_what_was_in_its_memory():
    assert np.isnan(run(solve).other).all()


def mix(weight, first, second):
    return {"result": ca.sin(weight * first) + second}


def is_positive(first):
    return {"flag": first[0] > 0}


def random_block(rng, written, depth):
    """Statements on the locals a to h, and the same as a function of a dictionary."""
    statements, steps = [], []
    for _ in range(rng.integers(2, 6)):
        first, second = map(str, rng.choice(sorted(written), 2))
        if depth and rng.random() < 0.4:
            test = Subroutine("test", [is_positive], first=first, flag="flag")
            inner, inner_step = random_block(rng, set(written), depth - 1)
            most = int(rng.integers(1, 4))
            repeated = While("flag", *inner, test, most=most)
            statements += [test, When("flag", *inner) if most == 1 else repeated]

            def step(v, first=first, most=most, inner_step=inner_step):
                for _ in range(most):
                    if v[first][0] > 0:
                        inner_step(v)
        else:
            result, weight = str(rng.choice(list("abcdefgh"))), int(rng.integers(1, 4))
            names = {"first": first, "second": second, "result": result}
            statements += [Subroutine("mix", [With(mix, weight)], **names), Unused(result)]
            written.add(result)

            def step(v, first=first, second=second, result=result, weight=weight):
                v[result] = np.sin(weight * v[first]) + v[second]

        steps.append(step)
    return statements, lambda v: [step(v) for step in steps]


class Vector(Buffers):
    given = parameter(3)
    found = state(3)


def total(found, first):
    return {"found": found + first}


def test_random_programs_give_plain_pythons_answers_walked_and_compiled(compiling, monkeypatch):
    """Their locals overlap in every way, so this finds any two that wrongly share memory."""
    monkeypatch.setattr(c_code, "LINES_PER_FILE", 20)
    rng, memory, bodies, expected = np.random.default_rng(0), Vector(), {}, {}
    memory.given[:] = [0.3, -1.1, 2.0]
    for name in (f"program{i}" for i in range(25)):
        written, values = {"given"}, {"given": memory.given}
        statements, in_python = random_block(rng, written, depth=2)
        in_python(values)
        kept = sorted(written)[::2]
        ends = [Subroutine("sum", [total], found="found", first=each) for each in kept]
        bodies[name] = [Assign(found=0), *statements, *ends]
        expected[name] = sum(values[each] for each in kept)
    procedures = Procedures([memory], **bodies)
    for compiled in (False, True):
        assert procedures.compiled == compiled
        for name, answer in expected.items():
            procedures[name].run()
            np.testing.assert_allclose(memory.found, answer, rtol=1e-9, atol=1e-12)
        procedures.compile()


def there_and_back(level, table, gain):
    """CasADi would make x of x + y - y, were it to see two stages at once."""
    return {"level": level - gain + table[0] + gain, "other": level * table}


def test_a_walked_and_a_compiled_along_agree_to_the_bit(compiling):
    memory, found = Memory(rows=61), []
    memory.table[:], memory.gain.value = np.random.default_rng(0).normal(size=(61, 2)), 1e3
    procedures = Procedures([memory], main=[Along(there_and_back, 61, "table", True, level=1)])
    for _ in range(2):
        procedures["main"].run()
        found.append(memory.other.tolist())
        assert procedures.compile()
    assert found[0] == found[1]
