import gc
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from mpcrbf import Dataset, EquationPlant, Signal, excite, identify
from mpcrbf.plants import CoolantCSTR, VanDeVusse

os.environ["MPLBACKEND"] = "agg"
os.environ["MPCRBF_COMPILE"] = "0"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the workers, which already fill the cores
gc.set_threshold(100_000, 50, 100)  # the collector would keep walking the cached models and code
settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")
SLOWEST_FILES = ("test_cli.py", "test_export.py", "test_manual.py", "test_regression.py")


def pytest_collection_modifyitems(items):
    """Those go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)


@pytest.fixture
def compiling(monkeypatch, tmp_path):
    """Compiling is on, with an empty cache whose path has a space in it."""
    from mpcrbf.codegen import compiler

    monkeypatch.delenv("MPCRBF_COMPILE")
    monkeypatch.setenv("MPCRBF_CACHE", str(tmp_path / "my cache"))
    monkeypatch.setattr(compiler, "_failed_compilers", set())
    if not compiler.compiler_command():
        pytest.skip("no C compiler")
    return tmp_path / "my cache"


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public records are not here")
    return folder


@pytest.fixture(scope="session")
def cstr_data():
    return excite(CoolantCSTR(), 4000, seed=0)


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """Makes a slow object, unless another worker of this run already has."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder if worker_id == "master" else folder.parent

    def made(name, make):
        if not (path := folder / f"{name}.pickle").exists():
            (own := folder / f"{name}.{worker_id}").write_bytes(pickle.dumps(make()))
            own.replace(path)
        return pickle.loads(path.read_bytes())

    return made


@pytest.fixture(scope="session")
def cstr_model(once, cstr_data):
    return once("cstr", lambda: identify(cstr_data))


@pytest.fixture(scope="session")
def vusse_model(once):
    structure = {"lags": 3, "populations": 8, "delays": 0, "lead": False}
    return once("vusse", lambda: identify(excite(VanDeVusse(), 4000, seed=0), **structure))


@pytest.fixture(scope="session")
def ringing():
    """Makes a record of a lag and three resonances, which three inputs mix in different ways. Its
    gains are 4, -2 and 1.5."""
    from scipy.signal import lfilter

    def make(seed, noise=0.1):
        rng = np.random.default_rng(seed)
        holds = rng.integers(3, 40, (3, 400))
        u = np.column_stack([np.repeat(rng.uniform(-1, 1, 400), n)[:1200] for n in holds])
        y = lfilter([0, 0.6], [1, -0.4], u @ [6, 1, -2])
        resonances = (60, 0.94, [-3, 2, 1.5]), (14, 0.93, [2, -3, 1]), (6, 0.9, [-1, -2, 1])
        for period, radius, mix in resonances:
            a = [1, -2 * radius * np.cos(2 * np.pi / period), radius**2]
            y += lfilter([0, sum(a)], a, u @ mix)
        return Dataset(u, y + noise * rng.normal(size=1200), inputs=["a", "b", "c"])

    return make


@pytest.fixture(scope="session")
def ringing_model(once, ringing):
    return once("ringing", lambda: identify(ringing(0), effort=0))


@pytest.fixture(scope="session")
def linear_plant():
    """Makes x+ = A x + B u + E d, y = C x, with signals y1.., u1.. and, given E, a measured d."""

    def make(a, b, c=None, e=None, limits=(-100, 100), noise=0.0):
        a, b = np.atleast_2d(a), np.atleast_2d(b)
        c = np.eye(len(a)) if c is None else np.atleast_2d(c)

        def product(matrix, v, prefix):
            return [
                sum(float(m) * getattr(v, f"{prefix}{j + 1}") for j, m in enumerate(row))
                for row in matrix
            ]

        class Linear(EquationPlant):
            states = tuple(Signal(f"x{i + 1}") for i in range(len(a)))
            inputs = tuple(Signal(f"u{i + 1}", limits=limits) for i in range(b.shape[1]))
            outputs = tuple(Signal(f"y{i + 1}", noise=noise) for i in range(len(c)))
            parameters = (Signal("d", limits=(-1, 1)),)

            def update(self, v):
                pushes = np.zeros(len(a)) if e is None else e
                parts = zip(product(a, v, "x"), product(b, v, "u"), pushes, strict=True)
                return [free + forced + float(push) * v.d for free, forced, push in parts]

            def measure(self, v):
                return product(c, v, "x")

        return Linear(measured=[] if e is None else ["d"])

    return make


@pytest.fixture(scope="session")
def arx_data():
    """Makes a record of y = B(q)/A(q) u plus noise, under random steps."""
    from scipy.signal import lfilter

    def make(b, a, samples=1500, noise=0.01, hold=4, seed=0):
        rng = np.random.default_rng(seed)
        u = np.repeat(rng.uniform(-1, 1, samples), hold)[:samples]
        y = lfilter(b, a, u)
        return Dataset(u=u, y=y + noise * y.std() * rng.normal(size=samples), dt=1)

    return make
