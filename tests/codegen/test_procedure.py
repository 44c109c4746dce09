"""Statements against the same logic in plain Python."""

import casadi as ca
import numpy as np
import pytest

from mpcrbf.codegen.buffers import Buffers, parameter, state
from mpcrbf.codegen.kernel import Kernels
from mpcrbf.codegen.statements import Along, Assign, When, While, on_matrices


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
    Kernels([memory], main=body)["main"].run()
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
        ([When("n", classify), When("odd", halve)], KeyError, r"\['odd'\] may be read unwritten"),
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
        Kernels([Memory(rows=1), Memory(rows=1)], main=[halve])
