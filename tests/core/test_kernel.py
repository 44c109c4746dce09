import os
import time
from concurrent.futures import ThreadPoolExecutor

import casadi as ca
import numpy as np
import pytest

from mpcrbf.core.compiler import Library, trim_cache
from mpcrbf.core.kernel import Kernels, evaluate, function, scan


def wave(factor=1.0):
    x = ca.SX.sym("x", 3)
    return Library([function("wave", {"x": x}, {"y": ca.sin(x) * factor + x[0] * x[1]})])


def call(kernels, x):
    kernels.arrays["x"][:] = x
    kernels.calls[0]()
    return kernels.arrays["y"].copy()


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
    kernels = Kernels(wave())
    interpreted = call(kernels, [0.1, 0.2, 0.3])
    assert not kernels.compiled
    assert kernels.compile()
    assert call(kernels, [0.1, 0.2, 0.3]).tolist() == interpreted.tolist()
    assert Kernels(wave()).compiled
    assert len(list(compiling.iterdir())) == 1


def test_racing_compiles_leave_one_good_library(compiling):
    libraries = [wave(2.0) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda library: library._run(("cc",), library._path()), libraries))
    assert len(list(compiling.iterdir())) == 1
    assert Kernels(wave(2.0)).compiled


def test_a_damaged_library_is_rebuilt(compiling):
    wave(3.0)._path().write_bytes(b"half a library")
    kernels = Kernels(wave(3.0))
    assert not kernels.compiled
    assert kernels.compile()


@pytest.mark.parametrize("compiler", ["false", "/no/such/cc"])
def test_a_broken_compiler_gives_one_notice_and_the_interpreter(compiling, monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    with pytest.warns(RuntimeWarning, match="runs interpreted") as notices:
        results = [Kernels(wave(factor)).compile() for factor in (4.0, 5.0)]
    assert results == [False, False]
    assert len(notices) == 1


def test_an_unusable_cache_folder_still_compiles(compiling):
    compiling.write_text("a file where the folder should be")
    assert Kernels(wave(6.0)).compile()


def test_the_cache_drops_its_oldest_libraries_and_dead_jobs(tmp_path):
    for age in range(4):
        (tmp_path / f"mpcrbf_{age}.so").write_bytes(bytes(100))
        os.utime(tmp_path / f"mpcrbf_{age}.so", (0, time.time() - age))
    (tmp_path / "mpcrbf_killed").mkdir()
    os.utime(tmp_path / "mpcrbf_killed", (0, 0))
    (tmp_path / "not ours").write_bytes(bytes(1000))
    trim_cache(tmp_path, limit=250)
    assert sorted(p.name for p in tmp_path.iterdir()) == ["mpcrbf_0.so", "mpcrbf_1.so", "not ours"]
