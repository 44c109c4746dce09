"""Exported C: its step beside Python's, its self-test under other arithmetic, and its size on a
Cortex-M7. That part needs arm-none-eabi-gcc, and runs under qemu-system-arm if that is there."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, Inversion
from mpcrbf.plants import CoolantCSTR, VanDeVusse
from mpcrbf.reporting.tables import text_table

ARM = ["arm-none-eabi-gcc", "-Os", "-mcpu=cortex-m7", "-mfloat-abi=hard", "-mfpu=fpv5-d16"]
REPLAY = """
#include <stdio.h>
#include <time.h>
#include "k.h"
static k_t c;
int main(void) {
  double row[2 * K_OUTPUTS], u[K_INPUTS];
  static double rows[4000][2 * K_OUTPUTS];
  int count = fread(rows, sizeof row, 4000, stdin);
  k_reset(&c, rows[0], (double[]){%s});
  clock_t started = clock();
  for (int k = 0; k < count; k++) k_step(&c, rows[k], rows[k] + K_OUTPUTS, 0, 0, u);
  printf("%%g", 1e6 * (clock() - started) / CLOCKS_PER_SEC / count);
}
"""
BOARD = """
#include <stdio.h>
#include <stdlib.h>
#include "k.h"
#define PAINTED 16384
extern void _start(void);
static void boot(void) { *(volatile unsigned *)0xE000ED88 |= 0xF << 20; _start(); } /* FPU on */
__attribute__((section(".vectors"))) void *const vectors[] = {(void *)0x20400000, boot};
static k_t c;
int main(void) {
  double worst;
  volatile unsigned *bottom = (unsigned *)__builtin_frame_address(0) - 64 - PAINTED;
  for (int i = 0; i < PAINTED; i++) bottom[i] = 0xDEADBEEF;
  int failures = k_selftest(&c, &worst), untouched = 0;
  while (bottom[untouched] == 0xDEADBEEF) untouched++;
  printf("%d %g %d %d", failures, worst, 4 * (PAINTED - untouched + 64), (int)sizeof c);
}
"""


def run(folder, *command, **more):
    return subprocess.run(
        command, cwd=folder, capture_output=True, check=True, **more
    ).stdout.decode()


def step_times(folder, controller, plant, setpoints):
    """In Python, compiled, and then in C on the same readings."""
    controller.compile()
    results = Scenario(plant, {"c": controller}, setpoints, 4000 * plant.dt).run()
    rows = [
        [*y, *r] for y, r in zip(results["c"].measured, results.conditions.setpoints, strict=True)
    ]
    (folder / "replay.c").write_text(REPLAY % ", ".join(map(str, plant.nominal_input)))
    run(folder, "cc", "-O2", "-ffp-contract=off", "k.c", "replay.c", "-o", "replay", "-lm")
    return 1e6 * results["c"].step_times.mean(), float(
        run(folder, "./replay", input=np.array(rows).tobytes())
    )


def fused_error(folder):
    run(folder, "cc", "-O2", "-march=native", "-ffp-contract=fast", "k.c", "k_selftest.c", "-lm")
    return float(re.search(r"off by (\S+)", run(folder, "./a.out"))[1])


def on_cortex_m(folder):
    """Flash, RAM and stack in kB, and the self-test's worst error."""
    if not shutil.which(ARM[0]):
        return [np.nan] * 4
    run(folder, *ARM, "-c", "k.c")
    flash = int(run(folder, "arm-none-eabi-size", "k.o").splitlines()[1].split()[0])
    if not shutil.which("qemu-system-arm"):
        return [flash / 1e3, *[np.nan] * 3]
    (folder / "board.c").write_text(BOARD)
    layout = "-Wl,--section-start=.vectors=0,-Tdata=0x60000000", "--specs=rdimon.specs"
    run(
        folder,
        *ARM,
        *layout,
        "-DK_NO_MAIN",
        "k.o",
        "k_selftest.c",
        "board.c",
        "-o",
        "board.elf",
        "-lm",
    )
    board = "-M", "mps2-an500", "-nographic", "-semihosting", "-kernel", "board.elf"
    failures, worst, stack, ram = run(
        folder, "qemu-system-arm", *board, stdin=subprocess.DEVNULL, timeout=120
    ).split()
    if int(failures):
        raise SystemExit(f"The self-test failed on the Cortex-M: {failures} differences.")
    return [flash / 1e3, int(ram) / 1e3, int(stack) / 1e3, float(worst)]


def cases():
    cstr, vusse = CoolantCSTR(), VanDeVusse()
    model, limits = identify(excite(cstr, 4000)), {"CA": (None, 0.11)}
    tour = {"CA": {5 * k: (0.12, 0.085)[k % 2] for k in range(80)}}
    yield "CSTR, PID", PID(model), cstr, tour
    yield "CSTR, Inversion", Inversion(model, limits), cstr, tour
    yield "CSTR, MPC", MPC(model, limits=limits), cstr, tour
    yield "CSTR, adaptive MPC", MPC(model, limits=limits, adapt=True), cstr, tour
    outputs, start = [signal.name for signal in vusse.outputs], vusse.start()[1]
    tour = {
        name: {50 * k * vusse.dt: y * (1.02, 0.98)[k % 2] for k in range(80)}
        for name, y in zip(outputs, start, strict=True)
    }
    yield "Van de Vusse, MPC", MPC(identify(excite(vusse, 4000))), vusse, tour


if __name__ == "__main__":
    table = []
    for name, controller, plant, setpoints in cases():
        with tempfile.TemporaryDirectory() as scratch:
            started = perf_counter()
            controller.export_c(folder := Path(scratch), "k")
            seconds, times = (
                perf_counter() - started,
                step_times(folder, controller, plant, setpoints),
            )
            figures = seconds, *times, fused_error(folder), *on_cortex_m(folder)
            table.append([name, *(f"{figure:.3g}" for figure in figures)])
    header = "case|export s|Python µs|C µs|fused error|flash kB|RAM kB|stack kB|Cortex-M error"
    print(text_table(header.split("|"), table))
