"""Unpacking an FMU and running it through FMPy, with FMI 2 and 3 made alike."""

import io
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mpcrbf.core.plant import PlantError
from mpcrbf.core.types import Array

LARGEST_UNPACKED = 4_000_000_000
"""In bytes."""


class Unpacked:
    """A private folder with the FMU's files, which lasts as long as this does."""

    def __init__(self, archive: bytes, name: object = "The file") -> None:
        import fmpy

        self.folder = tempfile.mkdtemp(prefix="mpcrbf-fmu-")
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        try:
            with zipfile.ZipFile(io.BytesIO(archive)) as files:
                if sum(each.file_size for each in files.infolist()) > LARGEST_UNPACKED:
                    raise ValueError(f"it unpacks to more than {LARGEST_UNPACKED:,} bytes")
                files.extractall(self.folder)
            self.description = fmpy.read_model_description(self.folder, validate=False)
        except Exception as error:  # FMPy raises the bare class
            raise ValueError(
                f"{name} cannot be read as an FMU ({error}). Export it again."
            ) from None
        if self.description.coSimulation is None or self.description.fmiVersion == "1.0":
            raise ValueError(f"{name} is not for co-simulation in FMI 2 or 3. Export it as that.")
        if fmpy.platform not in fmpy.supported_platforms(self.folder):
            raise ValueError(
                f"{name} has no binary for {fmpy.platform}. Export it for that platform."
            )


_unpacked: dict[bytes, Unpacked] = {}


def unpacked(archive: bytes, name: object = "The file") -> Unpacked:
    """Once in each process."""
    if archive not in _unpacked:
        _unpacked[archive] = Unpacked(archive, name)
    return _unpacked[archive]


class Instance:
    """One run, from time 0. Variables are known by their value references."""

    def __init__(self, archive: bytes, start: Mapping[int, float]) -> None:
        import fmpy
        from fmpy.fmi1 import FMICallException

        self._files = files = unpacked(archive)
        if files.description.coSimulation.canBeInstantiatedOnlyOncePerProcess:
            self._files = files = Unpacked(archive)  # a copy of a library has globals of its own
        self._failure, self._samples = FMICallException, 0
        self._fmi3 = files.description.fmiVersion.startswith("3")
        self._fmu = fmu = fmpy.instantiate_fmu(files.folder, files.description, "CoSimulation")
        weakref.finalize(self, fmu.freeInstance)
        self._set, self._get = (
            (fmu.setFloat64, fmu.getFloat64) if self._fmi3 else (fmu.setReal, fmu.getReal)
        )
        try:
            if not self._fmi3:
                fmu.setupExperiment(startTime=0.0)
            self._write(start)
            fmu.enterInitializationMode()
            fmu.exitInitializationMode()
        except FMICallException as error:
            raise ValueError(f"The FMU does not start from these nominal values: {error}") from None

    def advance(self, changes: Mapping[int, float], dt: float) -> None:
        try:
            self._write(changes)
            outcome: Any = self._fmu.doStep(self._samples * dt, dt)
        except self._failure as error:
            raise PlantError(f"the FMU reports that {str(error).rstrip('.')}") from None
        if self._fmi3 and outcome[1]:
            raise PlantError("the FMU asked to end the simulation")
        self._samples += 1

    def read(self, references: Sequence[int]) -> Array:
        return np.array(self._get(references))

    def _write(self, values: Mapping[int, float]) -> None:
        if values:
            self._set(list(values), list(values.values()))
