"""Compiling C to shared libraries, in the background, into a bounded cache.

Run as a script, this file is the compile job. The job outlives a short run, so that the next run
finds the library.
"""

import atexit
import contextlib
import functools
import hashlib
import json
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic, TypeVar

# No fused or reordered arithmetic, and no processor-specific code: the library then gives the
# interpreter's numbers bit for bit, and runs on any machine that shares the cache.
EXACT = "-ffp-contract=off", "-fno-math-errno"
# A rule is one long run of arithmetic, which -O2 takes much longer over and makes no faster.
# Only the loops over matrices gain from more.
LOOPS = "-fstrict-aliasing", "-ftree-vectorize", "-fno-tree-slp-vectorize", "-falign-loops=32"
FLAGS = ("-O1", *LOOPS, *EXACT, "-fPIC")
CACHE_BYTES = 100_000_000
JOB_SECONDS = 300
STEPS_BETWEEN_POLLS = 64
"""A run shorter than this is over before a compiler could help it."""
DELAY_SECONDS = 0.1
"""A job waits this long, so that it takes no processor time from a short run."""
SUFFIX = ".dll" if os.name == "nt" else ".so"
OUR_LIBRARY = re.compile(r"mpcrbf_[0-9a-f]{32}\.(so|dll)")
OUR_JOB_FOLDER = re.compile(r"mpcrbf_[0-9a-f]{32}\.building_\w+")
"""The cache may be a folder with the user's files in it. Nothing else there is ever removed."""

_failed_compilers: set[tuple[str, ...]] = set()
_slots, _starting = threading.Semaphore(4), threading.Lock()
_libraries: weakref.WeakSet["Library[Any]"] = weakref.WeakSet()

T = TypeVar("T")


def compiler_command() -> tuple[str, ...]:
    """The C compiler to use; empty if there is none, it is switched off, or it has failed."""
    if os.environ.get("MPCRBF_COMPILE") == "0":
        return ()
    command = _found(os.environ.get("CC", ""), os.environ.get("PATH"))
    return () if command in _failed_compilers else command


@functools.cache
def _found(chosen: str, path: str | None) -> tuple[str, ...]:
    if chosen:
        return (chosen,) if shutil.which(chosen, path=path) else tuple(shlex.split(chosen))
    places = {name: shutil.which(name, path=path) for name in ("cc", "gcc", "clang")}
    return next(((name,) for name, at in places.items() if at and not _is_apple_stub(at)), ())


def _is_apple_stub(program: str) -> bool:
    """Without the developer tools, macOS's compilers only open a dialogue that offers them."""
    if sys.platform != "darwin" or Path(program).parent != Path("/usr/bin"):
        return False
    tools = subprocess.run(["/usr/bin/xcode-select", "-p"], capture_output=True, text=True)
    return tools.returncode != 0 or not Path(tools.stdout.strip()).is_dir()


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


class Library(Generic[T]):
    """`sources` is called for the C files' text when it is first needed, and `opener` with the path
    of the built library. `compiled` is what that returned, and None until then."""

    def __init__(self, sources: Callable[[], list[str]], opener: Callable[[str], T]) -> None:
        self._sources = functools.cache(sources)
        self._opener = opener
        self.compiled: T | None = None
        self.forget_jobs()
        _libraries.add(self)

    def forget_jobs(self) -> None:
        self._job: threading.Thread | None = None
        self._lost_jobs = 0
        self._due, self._launched = threading.Event(), threading.Event()

    def load(self) -> T | None:
        """The opened library, if compiling is on and the cache has it."""
        if not compiler_command():
            return None
        if self.compiled is None:
            path = self._path()
            # Loading a truncated library kills the process. One that is refused is built again.
            with contextlib.suppress(RuntimeError, OSError):
                if _checksum_file(path).read_bytes() == _checksum(path):
                    self.compiled = self._opener(str(path))
                    path.touch()
        return self.compiled

    def build(self, wait: bool) -> T | None:
        """Start the compile job if it is needed, and return the library once it is there."""
        if self.load() or not (command := compiler_command()):
            return self.load()
        if getattr(sys, "frozen", False):  # sys.executable is then the application, not Python
            return self._build_here(command) if wait else None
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
            self._job, self._lost_jobs = None, self._lost_jobs + 1
            if self._lost_jobs == 1:  # its library may have been trimmed or damaged since
                return self.build(wait)
            _give_up(command)
        return self.load()

    def _build_here(self, command: tuple[str, ...]) -> T | None:
        try:
            _compile(self._path(), command, self._sources())
        except (OSError, subprocess.SubprocessError):
            _give_up(command)
        trim_cache(cache_folder())
        return self.load()

    @functools.cached_property
    def _key(self) -> str:
        recipe = self._sources(), FLAGS, sys.platform, platform.machine()
        return hashlib.sha256(repr(recipe).encode()).hexdigest()[:32]

    def _path(self) -> Path:
        return cache_folder() / f"mpcrbf_{self._key}{SUFFIX}"

    def _leave(self) -> None:
        """A program that ends before its job is due launches it on the way out."""
        self._due.set()
        self._launched.wait(0.1)

    def _run(self, command: tuple[str, ...], path: Path) -> None:
        self._due.wait(DELAY_SECONDS)
        with _slots, contextlib.suppress(OSError), tempfile.TemporaryFile() as source:
            source.write(json.dumps(self._sources()).encode())
            source.seek(0)
            job = subprocess.Popen(
                [sys.executable, "-P", "-S", __file__, str(path), *command],
                stdin=source,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._launched.set()
            job.wait()


def _give_up(command: tuple[str, ...]) -> None:
    _failed_compilers.add(command)
    warnings.warn(
        f"The C compiler {shlex.join(command)!r} did not work, so mpcrbf runs interpreted: "
        "the same answers, more slowly. Set CC to a working compiler, or MPCRBF_COMPILE=0.",
        RuntimeWarning,
        stacklevel=3,
    )


def _after_fork() -> None:
    """A child has none of its parent's threads, but it has the locks that they held."""
    global _slots, _starting
    _slots = threading.Semaphore(4)
    _starting = threading.Lock()
    for library in _libraries:
        library.forget_jobs()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _compile(path: Path, command: Sequence[str], sources: Sequence[str]) -> None:
    """Build in a folder of its own and rename, so that racing or killed jobs do no harm."""
    with tempfile.TemporaryDirectory(prefix=f"{path.stem}.building_", dir=path.parent) as folder:

        def compiled(number: int) -> str:
            Path(folder, f"{number}.c").write_text(sources[number])
            _run_in_time([*command, *FLAGS, "-c", f"{number}.c", "-o", f"{number}.o"], folder)
            return f"{number}.o"

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compiled, range(len(sources))))
        _run_in_time([*command, "-shared", *objects, "-o", path.name, "-lm"], folder)
        built = Path(folder, path.name)
        _checksum_file(built).write_bytes(_checksum(built))
        built.replace(path)
        _checksum_file(built).replace(_checksum_file(path))


def _run_in_time(arguments: Sequence[str], folder: str) -> None:
    """A compiler only drives other programs, so it is their whole group that has to be stopped."""
    with subprocess.Popen(arguments, cwd=folder, start_new_session=True) as compiler:
        try:
            if compiler.wait(JOB_SECONDS):
                raise subprocess.CalledProcessError(compiler.returncode, arguments)
        finally:
            if compiler.returncode is None and sys.platform != "win32":
                os.killpg(compiler.pid, signal.SIGKILL)
            compiler.kill()


def _checksum(library: Path) -> bytes:
    return hashlib.sha256(library.read_bytes()).hexdigest().encode()


def _checksum_file(library: Path) -> Path:
    return library.with_suffix(".sha256")


def trim_cache(folder: Path, limit: int = CACHE_BYTES) -> None:
    """Remove the least recently used libraries past the limit, and what killed jobs left."""
    entries = [(entry.lstat(), entry) for entry in folder.glob("mpcrbf_*")]
    kept = 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        if OUR_JOB_FOLDER.fullmatch(entry.name) and time.time() - status.st_mtime > 2 * JOB_SECONDS:
            shutil.rmtree(entry, ignore_errors=True)
        elif OUR_LIBRARY.fullmatch(entry.name) and (kept := kept + status.st_size) > limit:
            entry.unlink(missing_ok=True)
            _checksum_file(entry).unlink(missing_ok=True)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)
    _compile(Path(sys.argv[1]), sys.argv[2:], json.load(sys.stdin))
    trim_cache(Path(sys.argv[1]).parent)
