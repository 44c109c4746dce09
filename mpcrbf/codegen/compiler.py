"""Compiling CasADi functions to shared libraries, in the background, into a bounded cache.

Run as a script, this file is the compile job. The job outlives a short run, so that the next run
finds the library.
"""

import atexit
import contextlib
import functools
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import casadi as ca

# No fused or reordered arithmetic, and no processor-specific code: the library then gives the
# interpreter's numbers bit for bit, and runs on any machine that shares the cache.
FLAGS = ("-O2", "-ftree-vectorize", "-ffp-contract=off", "-fno-math-errno", "-fPIC", "-shared")
CACHE_BYTES = 100_000_000
JOB_SECONDS = 300
DELAY_SECONDS = 0.3
"""A job waits this long, so that it takes no processor time from a short run."""
SUFFIX = ".dll" if os.name == "nt" else ".so"

_failed_compilers: set[tuple[str, ...]] = set()
_slots, _starting = threading.Semaphore(4), threading.Lock()


def compiler_command() -> tuple[str, ...]:
    """The C compiler to use; empty if there is none, it is switched off, or it has failed."""
    if os.environ.get("MPCRBF_COMPILE") == "0":
        return ()
    chosen = os.environ.get("CC", "")
    if chosen:
        command = (chosen,) if shutil.which(chosen) else tuple(shlex.split(chosen))
    else:
        command = next(((name,) for name in ("cc", "gcc", "clang") if shutil.which(name)), ())
    return () if command in _failed_compilers else command


def cache_folder() -> Path:
    from platformdirs import user_cache_dir

    folder = Path(os.environ.get("MPCRBF_CACHE") or user_cache_dir("mpcrbf")).absolute()
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder if folder.is_dir() and os.access(folder, os.W_OK) else _private_folder()


@functools.cache
def _private_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="mpcrbf-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class Library:
    """Functions that are compiled together. `compiled` is None until the library is loaded."""

    def __init__(self, functions: Sequence[ca.Function]) -> None:
        self.functions = tuple(functions)
        self.compiled: tuple[ca.Function, ...] | None = None
        self._source = "\n".join(function.serialize() for function in functions)
        recipe = (self._source, FLAGS, ca.__version__, sys.platform, platform.machine())
        self._key = hashlib.sha256(repr(recipe).encode()).hexdigest()[:32]
        self._job: threading.Thread | None = None
        self._due, self._launched = threading.Event(), threading.Event()

    def load(self) -> tuple[ca.Function, ...] | None:
        """The compiled functions, if compiling is on and the cache has them."""
        if not compiler_command():
            return None
        if self.compiled is None and (path := self._path()).exists():
            try:
                self.compiled = tuple(ca.external(f.name(), str(path)) for f in self.functions)
                path.touch()
            except (RuntimeError, OSError):
                with contextlib.suppress(OSError):
                    path.unlink()
        return self.compiled

    def build(self, wait: bool) -> tuple[ca.Function, ...] | None:
        """Start the compile job if it is needed, and return the functions once they are there."""
        if self.load() or not (command := compiler_command()):
            return self.load()
        with _starting:
            if (job := self._job) is None:
                job = self._job = threading.Thread(
                    target=self._run, args=(command, self._path()), daemon=True
                )
                job.start()
                atexit.register(self._leave)
        if wait:
            self._due.set()
            job.join()
        if not job.is_alive() and not self.load():
            self._job = None
            _failed_compilers.add(command)
            warnings.warn(
                f"The C compiler {shlex.join(command)!r} did not work, so mpcrbf runs interpreted: "
                "the same answers, more slowly. Set CC to a working compiler, or MPCRBF_COMPILE=0.",
                RuntimeWarning,
                stacklevel=2,
            )
        return self.load()

    def _path(self) -> Path:
        return cache_folder() / f"mpcrbf_{self._key}{SUFFIX}"

    def _leave(self) -> None:
        """A program that ends before its job is due launches it on the way out."""
        self._due.set()
        self._launched.wait(0.1)

    def _run(self, command: tuple[str, ...], path: Path) -> None:
        self._due.wait(DELAY_SECONDS)
        with _slots, contextlib.suppress(OSError), tempfile.TemporaryFile() as source:
            source.write(self._source.encode())
            source.seek(0)
            job = subprocess.Popen(
                [sys.executable, "-P", __file__, str(path), *command],
                stdin=source,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._launched.set()
            job.wait()


def _compile(path: Path, command: Sequence[str], source: str) -> None:
    """Build in a folder of its own and rename, so that racing or killed jobs do no harm."""
    with tempfile.TemporaryDirectory(prefix="mpcrbf_", dir=path.parent) as folder:
        generator = ca.CodeGenerator("kernel.c")
        for line in source.splitlines():
            generator.add(ca.Function.deserialize(line))
        generator.generate(folder + os.sep)
        arguments = [*command, *FLAGS, "kernel.c", "-o", path.name, "-lm"]
        subprocess.run(arguments, cwd=folder, check=True, timeout=JOB_SECONDS)
        Path(folder, path.name).replace(path)


def trim_cache(folder: Path, limit: int = CACHE_BYTES) -> None:
    """Remove the least recently used libraries past the limit, and what killed jobs left."""
    entries = [(entry.stat(), entry) for entry in folder.glob("mpcrbf_*")]
    kept = 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        if entry.is_dir():
            if time.time() - status.st_mtime > 2 * JOB_SECONDS:
                shutil.rmtree(entry, ignore_errors=True)
        elif (kept := kept + status.st_size) > limit:
            entry.unlink(missing_ok=True)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)
    _compile(Path(sys.argv[1]), sys.argv[2:], sys.stdin.read())
    trim_cache(Path(sys.argv[1]).parent)
