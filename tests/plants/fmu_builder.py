"""Builds a real co-simulation FMU from an EquationPlant: CasADi's C for its equations, behind the
functions that the standard asks for. Value references count inputs, parameters and then states."""

import subprocess
import zipfile
from pathlib import Path

import casadi as ca
import fmpy

from mpcrbf.models.integration import runge_kutta

SOURCE = """
#include <stdlib.h>
#include <string.h>
#include "equations.c"
static const double start[] = {%(start)s};
static void *make(void) { return memcpy(malloc(sizeof start), start, sizeof start); }
static int get(double *c, const unsigned *at, size_t n, double *values) {
  for (size_t i = 0; i < n; i++) values[i] = c[at[i]];
  return 0;
}
static int set(double *c, const unsigned *at, size_t n, const double *values) {
  for (size_t i = 0; i < n; i++) c[at[i]] = values[i];
  return 0;
}
static int advance(double *c, double dt) {
  double h = dt / 50, after[sizeof start / sizeof *start], *results[] = {after};
  const double *arguments[] = {c, &h};
  for (int i = 0; i < 50; i++) {
    substep(arguments, results, 0, 0, 0);
    memcpy(c, after, sizeof after);
  }
  return isfinite(c[sizeof start / sizeof *start - 1]) ? 0 : 3;
}
void *fmi2Instantiate() { return make(); }
void *fmi3InstantiateCoSimulation() { return make(); }
void fmi%(version)sFreeInstance(void *c) { free(c); }
int fmi%(version)sGet%(real)s(void *c, void *at, size_t n, void *v) { return get(c, at, n, v); }
int fmi%(version)sSet%(real)s(void *c, void *at, size_t n, void *v) { return set(c, at, n, v); }
int fmi%(version)sDoStep(void *c, double t, double dt) { return advance(c, dt); }
"""


def build_fmu(plant, folder, version, fixed=(), attributes=""):
    signals = [*plant.inputs, *plant.parameters, *plant.states]
    start = [*plant.nominal_input, *plant.nominal_parameters, *plant.start()[0]]
    (x, u, p), h = plant.equations.rate.sx_in(), ca.SX.sym("h")
    after = runge_kutta(lambda z: plant.equations.rate(z, u, p), x, h)
    generator = ca.CodeGenerator("equations.c")
    generator.add(ca.Function("substep", [ca.vertcat(u, p, x), h], [ca.vertcat(u, p, after)]))
    generator.generate(f"{folder}/")
    real = {2: "Real", 3: "Float64"}[version]
    source = SOURCE % {"start": ", ".join(map(str, start)), "version": version, "real": real}
    (folder / "plant.c").write_text(source + _idle_functions(version, source))
    library = f"plant{fmpy.sharedLibraryExtension}"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "plant.c", "-o", library, "-lm"], cwd=folder, check=True
    )

    variables = []
    for i, (signal, value) in enumerate(zip(signals, start, strict=True)):
        head, typed = f'name="{signal.name}" valueReference="{i}"', f'unit="{signal.unit}"'
        if signal in plant.inputs:
            head += ' causality="input"'
            typed += f' start="{value}" min="{signal.limits[0]}" max="{signal.limits[1]}"'
        elif signal in plant.parameters:
            variability = "fixed" if signal.name in fixed else "tunable"
            head += f' causality="parameter" variability="{variability}"'
            typed += f' start="{value}"'
        elif signal.name in [output.name for output in plant.outputs]:
            head += ' causality="output"'
        old = f"<ScalarVariable {head}><Real {typed}/></ScalarVariable>"
        variables.append(old if version == 2 else f"<Float64 {head} {typed}/>")
    token, platform = (
        ("guid", fmpy.platform) if version == 2 else ("instantiationToken", fmpy.platform_tuple)
    )
    with zipfile.ZipFile(path := folder / "plant.fmu", "w") as archive:
        archive.write(folder / library, f"binaries/{platform}/{library}")
        archive.writestr(
            "modelDescription.xml",
            f'<fmiModelDescription fmiVersion="{version}.0" modelName="plant" {token}="1">'
            f'<CoSimulation modelIdentifier="plant" {attributes}/>'
            f'<DefaultExperiment stepSize="{plant.dt}"/>'
            f"<ModelVariables>{''.join(variables)}</ModelVariables><ModelStructure/>"
            "</fmiModelDescription>",
        )
    return path


def _idle_functions(version, source):
    """All others in the standard's header, which have nothing to do here."""
    header = (Path(fmpy.__file__).parent / "c-code" / f"fmi{version}Functions.h").read_text()
    names = {line.split()[1] for line in header.splitlines() if "FullName(fmi" in line}
    return "".join(f"int {name}() {{ return 0; }}\n" for name in names if f"{name}(" not in source)
