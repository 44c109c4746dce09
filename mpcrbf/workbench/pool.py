"""Running many closed loops: here, on all cores, or on a Dask cluster.

A run depends on its seed alone, and always gets one thread, so results are the same wherever and
in whatever batches it is done.
"""

import functools
import itertools
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from ..core.checks import count
from ..core.extras import import_extra
from ..core.types import Array
from ..identification.cores import in_frozen_application
from ..simulation.metrics import measure
from ..simulation.scenario import Scenario
from .scripts import blamed_line, own_modules

WORTH_COMPILING, WORTH_SPREADING, BATCH_SECONDS = 8.0, 4.0, 0.5
PICTURE_POINTS = 600


@dataclass(frozen=True)
class Job:
    """One controller on one seed, with some settings changed."""

    controller: str
    seed: int
    changes: Mapping[str, Any] | None = None
    keep: bool = False


@dataclass(frozen=True)
class Outcome:
    """`path`, if kept, is outputs then inputs at every `stride`-th sample."""

    scores: Array
    failure: str | None
    path: Array | None = None


def stride(scenario: Scenario) -> int:
    return -(-scenario.samples // PICTURE_POINTS)


class Pool:
    """`workers` left out means all cores, once the `expected` jobs are enough to pay for them."""

    def __init__(
        self,
        scenario: Scenario,
        expected: int,
        workers: int | None = None,
        cluster: str | None = None,
    ) -> None:
        self._scenario, self._expected, self._cluster = scenario, expected, cluster
        if workers is None and in_frozen_application():
            workers = 1
        self._workers = None if workers is None else count(workers, "workers", 1, 1024)
        self._seconds: float | None = None
        self._stack, self._parallel = ExitStack(), None

    def __enter__(self) -> Self:
        self._stack.enter_context(threadpool_limits(1))
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def map(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
        """The outcomes, in the jobs' order."""
        if self._seconds is None:
            # The first few run here, and show what the rest will cost.
            sample = jobs[: len(self._scenario.controllers)]
            jobs = jobs[len(self._scenario.controllers) :]
            self._seconds, outcomes = self._timed(sample)
            if self._seconds * self._expected > WORTH_COMPILING:
                for name in {job.controller for job in sample}:
                    getattr(self._scenario.controllers[name], "compile", bool)()
                self._seconds = self._timed(sample)[0]
            return itertools.chain(outcomes, self.map(jobs) if jobs else ())
        long = self._seconds * self._expected > WORTH_SPREADING and self._seconds * len(jobs) > 0.05
        if self._cluster is None and (self._workers == 1 or (self._workers is None and not long)):
            return (_outcome(self._scenario, job) for job in jobs)
        return self._spread(jobs, self._seconds)

    def _timed(self, jobs: Sequence[Job]) -> tuple[float, list[Outcome]]:
        started = perf_counter()
        outcomes = [_outcome(self._scenario, job) for job in jobs]
        return (perf_counter() - started) / len(jobs), outcomes

    def _spread(self, jobs: Sequence[Job], seconds: float) -> Iterator[Outcome]:
        import joblib

        if self._parallel is None:
            self._packed = _packed(self._scenario)
            self._parallel = self._start()
        workers = (
            self._parallel.n_jobs if self._parallel.n_jobs > 0 else joblib.effective_n_jobs(-1)
        )
        size = int(np.clip(BATCH_SECONDS / seconds, 1, -(-len(jobs) // workers)))
        # Dask's backend returns whole lists only, so it gets the batches a round at a time.
        step = size * workers * 8 if self._cluster else len(jobs)
        for first in range(0, len(jobs), step):
            last = min(first + step, len(jobs))
            batches = (jobs[k : min(k + size, last)] for k in range(first, last, size))
            for outcomes in self._parallel(
                joblib.delayed(_batch)(self._packed, b) for b in batches
            ):
                yield from outcomes

    def _start(self) -> Any:
        import joblib

        if self._cluster is None:
            workers = self._workers or joblib.cpu_count()
            return joblib.Parallel(workers, return_as="generator", batch_size=1)
        distributed = import_extra("distributed", "cluster", "A cluster")
        self._stack.enter_context(distributed.Client(self._cluster, timeout=10))
        self._stack.enter_context(joblib.parallel_config(backend="dask"))
        return joblib.Parallel(-1, batch_size=1)


def _packed(scenario: Scenario) -> bytes:
    """With the code of the script's own modules, which a worker may not be able to import."""
    import cloudpickle

    own = own_modules(scenario.script) if scenario.script else []
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(scenario))
    except (TypeError, pickle.PicklingError) as error:
        raise ValueError(
            f"The scenario cannot be sent to workers ({error}). Use one worker."
        ) from None
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


@functools.lru_cache(maxsize=2)
def _unpacked(packed: bytes) -> Scenario:
    scenario: Scenario = pickle.loads(packed)
    threadpool_limits(1)
    return scenario


def _batch(packed: bytes, jobs: Sequence[Job]) -> list[Outcome]:
    return [_outcome(_unpacked(packed), job) for job in jobs]


def _outcome(scenario: Scenario, job: Job) -> Outcome:
    controller = scenario.controllers[job.controller]
    try:
        plant, conditions = scenario.draw(job.seed)
        changed = controller.replace(**job.changes) if job.changes else controller
        run = scenario.run_one(changed, plant, conditions)
        scores = np.array([*measure(run, plant, conditions, scenario.yardstick).values()])
    except Exception as error:  # one trial's trouble is a result, not the end of the others
        where = blamed_line(error, scenario.script).partition("\n")[0] if scenario.script else ""
        failure = f"{where} {type(error).__name__}: {error}".strip()
        return Outcome(np.full(len(scenario.metric_names), np.inf), failure)
    path = np.hstack([run.y, run.u])[:: stride(scenario)].astype(np.float32) if job.keep else None
    return Outcome(scores, run.failure, path)
