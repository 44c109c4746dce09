import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import casadi as ca
import numpy as np
import pytest

from mpcrbf.codegen import compiler
from mpcrbf.codegen.buffers import Buffers, Role, Scalar, parameter, scratch, state
from mpcrbf.codegen.compiler import SUFFIX, trim_cache
from mpcrbf.codegen.expressions import function
from mpcrbf.codegen.kernel import evaluate
from mpcrbf.codegen.procedures import Procedures
from mpcrbf.codegen.scan import scan
from mpcrbf.core.types import Array


class WaveBuffers(Buffers):
    x: Array = parameter("size")
    y: Array = state("size")
    calls: Scalar = scratch()


def wave(factor=1.0):
    x = ca.SX.sym("x", 3)
    return function("wave", {"x": x}, {"y": ca.sin(x) * factor + x[0] * x[1]})


def bound(code, buffers=None):
    return Procedures([buffers or WaveBuffers(size=3)], wave=[code])


def test_each_role_is_one_vector_of_its_own():
    buffers = WaveBuffers(size=2)
    buffers.x[:], buffers.calls.value = [1, 2], 5
    buffers.y += 3
    assert [buffers.vectors[role].tolist() for role in Role] == [[1, 2], [3, 3], [5]]


def test_an_undeclared_name_raises():
    buffers = WaveBuffers(size=3)
    with pytest.raises(AttributeError, match="'z'"):
        buffers.z  # noqa: B018
    with pytest.raises(AttributeError, match="declares no 'z'"):
        buffers.z = np.zeros(3)
    with pytest.raises(AttributeError, match="cannot be replaced"):
        buffers.y = np.zeros(3)
    with pytest.raises(TypeError, match=r"sizes \['size'\]"):
        WaveBuffers(length=3)
    with pytest.raises(KeyError, match=r"Choose from \['wave'\]"):
        bound(wave())["wav"]


def test_rows_of_an_array_are_columns_of_a_matrix_and_integers_are_converted():
    m = ca.SX.sym("m", 2, 3)
    assert evaluate(function("f", {"m": m}, {"y": m[:, 2]}), np.arange(6).reshape(3, 2))[
        0
    ].tolist() == [4, 5]


@pytest.mark.parametrize("rows", [1, 64, 200])
def test_scan_matches_a_cumulative_sum(rows):
    total, x, gain = (ca.SX.sym(name) for name in "txg")
    step = function("add", {"t": total, "x": x, "g": gain}, {"after": total + gain * x})
    values = np.random.default_rng(0).normal(size=(rows, 1))
    np.testing.assert_allclose(
        scan(step, np.ones(1), [values], [np.array([2.0])])[0], 1 + 2 * values.cumsum(0)
    )


def test_compiled_code_is_cached_and_gives_the_same_bits(compiling):
    buffers = WaveBuffers(size=3)
    buffers.x[:] = [0.1, 0.2, 0.3]
    procedures = bound(wave(), buffers)
    procedures["wave"].run()
    interpreted, buffers.y[:] = buffers.y.tolist(), 0
    assert not procedures.compiled
    assert procedures.compile()
    procedures["wave"].run()
    assert buffers.y.tolist() == interpreted
    assert bound(wave()).compiled
    assert len(list(compiling.glob(f"*{SUFFIX}"))) == 1


def test_racing_compiles_leave_one_good_library(compiling):
    libraries = [bound(wave(2.0))._library for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda library: library._run(("cc",), library._path()), libraries))
    assert sorted(path.suffix for path in compiling.iterdir()) == [".sha256", SUFFIX]
    assert bound(wave(2.0)).compiled


def test_a_damaged_library_is_rebuilt(compiling):
    library = bound(wave(3.0))._library
    library._run(("cc",), path := library._path())
    path.write_bytes(path.read_bytes()[:9000])
    procedures = bound(wave(3.0))
    assert not procedures.compiled
    assert procedures.compile()


@pytest.mark.parametrize("program", ["false", "/no/such/cc"])
def test_a_broken_compiler_gives_one_notice_and_the_interpreter(compiling, monkeypatch, program):
    monkeypatch.setenv("CC", program)
    with pytest.warns(RuntimeWarning, match="runs interpreted") as notices:
        results = [bound(wave(factor)).compile() for factor in (4.0, 5.0)]
    assert results == [False, False]
    assert len(notices) == 1


def test_an_unusable_cache_folder_still_compiles(compiling):
    compiling.write_text("a file where the folder should be")
    assert bound(wave(6.0)).compile()


def test_the_cache_drops_its_oldest_libraries_and_dead_jobs_and_nothing_else(tmp_path):
    libraries = [f"mpcrbf_{age:032}.so" for age in range(4)]
    for age, name in enumerate(libraries):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (0, time.time() - age))
    for name in (f"mpcrbf_{7:032}.building_killed", "mpcrbf_results"):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (0, 0))
    (tmp_path / "mpcrbf_mine.so").write_bytes(bytes(1000))
    trim_cache(tmp_path, limit=250)
    kept = {*libraries[:2], "mpcrbf_results", "mpcrbf_mine.so"}
    assert {path.name for path in tmp_path.iterdir()} == kept


def test_a_child_forked_during_a_compile_does_not_count_it_as_lost(compiling):
    code = """
import os, sys, warnings, casadi as ca
from mpcrbf.codegen.kernel import library_of
x = ca.SX.sym("x")
library = library_of(ca.Function("f", [x], [7 * x]))
for generation in range(3):
    library.build(wait=False)
    with warnings.catch_warnings(action="ignore"):  # Python's own, of forking with threads
        child = os.fork()
    if child:
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
assert library.build(wait=True)
"""
    if not hasattr(os, "fork"):
        pytest.skip("no fork")
    assert subprocess.run([sys.executable, "-W", "error", "-c", code]).returncode == 0


def test_a_frozen_application_is_not_started_again_to_compile(compiling, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", "/no/such/application")
    assert bound(wave(8.0)).compile()


@pytest.mark.parametrize(("status", "found"), [(0, ("cc",)), (2, ())])
def test_on_macos_the_compiler_counts_only_with_the_developer_tools(monkeypatch, status, found):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(shutil, "which", lambda name, path: f"/usr/bin/{name}")
    monkeypatch.setattr(
        subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], status, "/\n")
    )
    assert compiler._found.__wrapped__("", None) == found


@pytest.mark.skipif(os.name == "nt", reason="it needs sh")
def test_a_compile_that_takes_too_long_is_stopped_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "JOB_SECONDS", 0.1)
    with pytest.raises(subprocess.TimeoutExpired):
        compiler._run_in_time(["sh", "-c", "(sleep 0.3; touch late) & wait"], tmp_path)
    time.sleep(0.4)
    assert not (tmp_path / "late").exists()
