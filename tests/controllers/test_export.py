"""Exported C against the Python controller that it came from."""

import copy
import functools
import re
import shutil
import subprocess

import numpy as np
import pytest
from mpcrbf.controllers.export.names import require_c_name
from mpcrbf.controllers.status import StatusBit

from mpcrbf import Dataset, excite, identify
from mpcrbf.controllers import MPC, PID, Inversion
from mpcrbf.plants import CoolantCSTR

PLANT = CoolantCSTR(measured=["T0"])
STEPS = 10_000
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-ffp-contract=off"]
SANITISERS = ["-fsanitize=address,undefined", "-fsanitize-undefined-trap-on-error"]
CHECKS_AS_CALLS = {  # the same checks, in half the time to compile
    "gcc": ["--param", "asan-instrumentation-with-call-threshold=0"],
    "clang": ["-mllvm", "-asan-instrumentation-with-call-threshold=0"],
}
COMMON = {"rate_limits": {"qc": 3}, "patience": 12, "on_failure": lambda status: None}
KINDS = {
    "mpc": lambda model: MPC(
        model,
        5,
        limits={"CA": (None, 0.115), "load": (None, 3.85e4)},
        adapt=True,
        derived={"load": lambda v: v.qc * v.T0},
        prices={"qc": 1},
        **COMMON,
    ),
    "inversion": lambda model: Inversion(model, {"CA": (None, 0.115)}, **COMMON),
    "pid": lambda model: PID(model, kp={"qc": 50}, ki={"qc": 150}, kd={"qc": 1}, **COMMON),
}
EVENTS = {
    "all": {
        3000: (lambda c: c.take_out("CA"), "c->settings.y_out_of_service[K_Y_CA] = 1"),
        3050: (lambda c: c.bring_back("CA"), "c->settings.y_out_of_service[K_Y_CA] = 0"),
        3500: (lambda c: c.take_out("qc"), "c->settings.u_out_of_service[K_U_qc] = 1"),
        3550: (lambda c: c.bring_back("qc"), "c->settings.u_out_of_service[K_U_qc] = 0"),
        4000: (lambda c: c.fail_next(), "k_fail_next(c)"),
        4500: (lambda c: c.reset([0.1], [101]), "k_restart(c, (double[]){0.1}, (double[]){101})"),
    },
    "mpc": {
        5000: (
            lambda c: c.adjust(limits={"qc": (99, 104), "CA": (0.09, 0.11)}, rate_limits={"qc": 1}),
            "k_settings_t *s = &c->settings; s->u_low[0] = 99; s->u_high[0] = 104; "
            "s->y_low[0] = 0.09; s->y_high[0] = 0.11; s->rate_down[0] = -1; s->rate_up[0] = 1",
        ),
        6000: (
            lambda c: c.adjust(weights={"CA": 100}, move_weights={"qc": 1e-4}),
            "c->settings.y_weight[0] = 100; c->settings.move_weight[0] = 1e-4",
        ),
        7000: (lambda c: c.adjust(prices={"load": -1}), "c->settings.y_price[K_Y_load] = -1"),
    },
}
REPLAY = """
#include <math.h>
#include <stdio.h>
#include "k.h"
static k_t first, second;
int main(void) {
  k_t *c = &first;
  double row[4], result[2], other;
  k_reset(c, (double[]){0.1}, (double[]){103});
  k_reset(&second, (double[]){0.08}, (double[]){98});
  for (int k = 0; fread(row, sizeof row, 1, stdin); k++) {
    %s
    result[1] = k_step(c, row, row + 1, row + 2, isnan(row[3]) ? NULL : row + 3, result);
    if (k %% 50 == 0) k_step(&second, row, NULL, row + 2, NULL, &other);
    fwrite(result, sizeof result, 1, stdout);
  }
  return 0;
}
"""


@pytest.fixture(scope="module")
def model():
    data = excite(PLANT, 1500, limits={"T0": (348, 352)})
    return identify(data, lags=2, populations=2, delays=0, lead=False)


def built(folder, compiler, sources, flags):
    if not shutil.which(compiler):
        pytest.skip(f"no {compiler}")
    subprocess.run([compiler, *flags, *sources, "-o", "program", "-lm"], cwd=folder, check=True)
    return folder / "program"


def bits_of(status):
    return sum(bit for bit in StatusBit if getattr(status, bit.name.lower(), False))


@pytest.fixture(scope="module")
def faulty_run(model):
    """The controller, its events, and a row a step of its arguments and of its results."""

    @functools.cache
    def run(kind):
        gave_up, events, rng = [], EVENTS["all"] | EVENTS.get(kind, {}), np.random.default_rng(0)
        exported = KINDS[kind](model).replace(on_failure=gave_up.append)
        controller, step, (x, y) = exported.replace(), PLANT.stepper(), PLANT.start()
        setpoints = np.repeat(rng.choice([0.07, 0.09, 0.11, 0.13, np.nan], STEPS // 100), 100)
        errors = rng.choice([0, np.nan, np.inf, 0.2, -9999], STEPS, p=[0.98, *[0.005] * 4])
        errors[1000:1020] = np.nan
        controller.reset([0.1], [103])
        p, reading, applied, rows = PLANT.nominal_parameters, None, np.nan, []
        for k, (setpoint, error) in enumerate(zip(setpoints, errors, strict=True)):
            p[PLANT.measured_positions] = feed = 350 + np.sin(k / 300)
            if not 2090 < k < 2140:  # frozen
                reading = y[0] + error + 2e-4 * rng.normal()
            told = np.nan if k % 777 == 5 else feed
            events.get(k, [id])[0](controller)
            gave_up.clear()
            u = controller.step(
                [reading],
                {} if np.isnan(setpoint) else {"CA": setpoint},
                disturbance=[told],
                applied=None if np.isnan(applied) else [applied],
            )
            status = bits_of(controller.status) + StatusBit.OUT_OF_PATIENCE * len(gave_up)
            rows.append([reading, setpoint, told, applied, u[0], status])
            applied = 88.0 if 2500 < k < 2520 else np.nan  # in manual
            x, y = step(x, u if np.isnan(applied) else np.array([applied]), p)
        return exported, events, *np.hsplit(np.array(rows), [4])

    return run


@pytest.mark.slow
@pytest.mark.parametrize("build", ["sanitised", "optimised"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("kind", KINDS)
def test_c_matches_python_through_faults(faulty_run, kind, compiler, build, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"no {compiler}")
    controller, events, arguments, expected = faulty_run(kind)
    controller.export_c(tmp_path, name="k")
    changes = "\n".join(f"if (k == {k}) {{ {code}; }}" for k, (_, code) in events.items())
    (tmp_path / "main.c").write_text(REPLAY % changes)
    flags = ["-O2"] if build == "optimised" else SANITISERS + CHECKS_AS_CALLS[compiler]
    program = built(tmp_path, compiler, ["k.c", "main.c"], STRICT + flags)
    printed = subprocess.check_output(program, input=arguments.tobytes())
    np.testing.assert_allclose(np.frombuffer(printed).reshape(-1, 2), expected, rtol=0, atol=1e-9)
    seen = StatusBit(int(np.bitwise_or.reduce(expected[:, 1].astype(int))))
    wanted = "SOLVE_FAILED SAMPLE_REJECTED OUTSIDE_LIMITS SATURATED OUT_OF_SERVICE OUT_OF_PATIENCE"
    assert all(StatusBit[name] in seen for name in wanted.split())


MISUSE = r"""
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include "k.h"
static k_t c;
int main(void) {
  double y = 0, target = 50, u = 7, zero = 0, missing = NAN, infinite = INFINITY, worst;
  assert(k_step(&c, &y, &target, NULL, NULL, &u) == K_NOT_STARTED && u == 7);
  k_reset(&c, &y, &missing);
  assert(k_step(&c, &y, &target, NULL, NULL, &u) == K_NOT_STARTED && u == 7);
  c.settings.u_high[0] = 0.01;
  assert(!(k_step(&c, &y, &target, NULL, &zero, &u) & K_NOT_OK) && u == 0.01);
  c.settings.u_low[0] = 5;
  assert(k_step(&c, &y, &target, NULL, NULL, &u) & K_BAD_SETTING && u == 0.01);
  c.settings.u_low[0] = NAN;
  assert(k_step(&c, &y, &infinite, NULL, &u, &u) & K_BAD_SETTING && u == 0.01);
  assert(k_step(&c, NULL, &target, NULL, NULL, &u) & K_SAMPLE_REJECTED && u == 0.01);
  assert(k_selftest(&c, &worst) == 0);
  assert(sizeof c == %d);
  printf("%%s|%%s", k_input_names[0], k_output_names[0]);
  return 0;
}
"""


@pytest.fixture(scope="module")
def small_pid(arx_data):
    data = arx_data([0, 0.2], [1, -0.8], samples=300)
    names = ['*/ FIC.1 "\\n" ??/\n#error'], ["T °C {{ 7*7 }} %s"]
    return PID(identify(Dataset(data.u, data.y, 1, *names), 1, 1))


def test_names_stay_text_misuse_is_reported_and_the_self_test_can_fail(small_pid, tmp_path):
    export = small_pid.export_c(tmp_path, name="k")
    (tmp_path / "main.c").write_text(MISUSE % export.instance_bytes)
    program = built(tmp_path, "cc", ["k.c", "k_selftest.c", "main.c"], [*STRICT, "-DK_NO_MAIN"])
    assert subprocess.check_output(program).decode() == "|".join(
        small_pid.inputs + small_pid.outputs
    )

    gains = {name: 1.01 * gain for name, gain in small_pid.settings["kp"].items()}
    small_pid.replace(kp=gains).export_c(tmp_path / "other", name="k")
    wrong = subprocess.run(
        built(tmp_path, "cc", ["other/k.c", "k_selftest.c"], []), capture_output=True
    )
    assert (wrong.returncode, wrong.stdout[:6]) == (1, b"FAILED")


def test_for_a_cortex_m_it_needs_no_heap_and_no_writable_globals(small_pid, tmp_path):
    small_pid.export_c(tmp_path, name="k")
    flags = ["-c", "-mcpu=cortex-m7", "-mfloat-abi=hard", "-mfpu=fpv5-d16", *STRICT]
    listing = subprocess.check_output(
        ["arm-none-eabi-nm", built(tmp_path, "arm-none-eabi-gcc", ["k.c"], flags)], text=True
    )
    symbols = [line.split()[-2:] for line in listing.splitlines()]
    maths = {"exp", "fabs", "floor", "fmax", "fmin", "log", "sqrt", "memcpy", "memset"}
    assert {name for kind, name in symbols if kind == "U"} <= maths
    assert {kind for kind, _ in symbols} <= set("TtRrU")


def test_an_export_changes_neither_the_controller_nor_a_users_file(small_pid, tmp_path):
    before = np.concatenate(copy.deepcopy(small_pid).memory())
    header = small_pid.export_c(tmp_path).files[0]
    small_pid.export_c(tmp_path)
    np.testing.assert_array_equal(np.concatenate(small_pid.memory()), before)
    header.write_text(edited := header.read_text() + "/* mine */")
    with pytest.raises(ValueError, match=r"would replace .*controller\.h"):
        small_pid.export_c(tmp_path)
    assert header.read_text() == edited


def test_what_cannot_be_c_is_refused(small_pid, tmp_path):
    for name in ("../up", "2nd", "a b", "math", "Math", "pid", "mode", "timer", "clock"):
        with pytest.raises(ValueError, match=r"name in C|C library"):
            small_pid.export_c(tmp_path, name)
    with pytest.raises(ValueError, match="IPOPT cannot be exported"):
        MPC(small_pid.subject, solver="ipopt").export_c(tmp_path)
    assert not list(tmp_path.iterdir())


def test_no_name_is_accepted_whose_type_the_c_library_has():
    if not shutil.which("cc"):
        pytest.skip("no cc")
    headers = "stdlib stdio stdint stddef math time signal string wchar inttypes sys/types unistd"
    source = "".join(f"#include <{name}.h>\n" for name in headers.split())
    declared = subprocess.check_output(["cc", "-E", "-"], input=source, text=True)
    names = set(re.findall(r"\b([a-z]\w*)_t\b", declared))
    assert {"pid", "uint8", "div"} <= names
    for name in sorted(names):
        with pytest.raises(ValueError, match=f"such as 'loop_{name}'"):
            require_c_name(name)
        require_c_name(f"loop_{name}")


def test_it_builds_where_nan_is_no_constant_as_in_a_recent_windows_sdk(small_pid, tmp_path):
    small_pid.export_c(tmp_path, name="k")
    (tmp_path / "sdk.h").write_text("#include <math.h>\n#undef NAN\n#define NAN atof_nan()\n")
    program = built(tmp_path, "cc", ["k.c", "k_selftest.c"], [*STRICT, "-include", "sdk.h"])
    assert subprocess.check_output(program).startswith(b"passed")
