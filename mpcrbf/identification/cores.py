"""Spreading independent fits over the cores, with the same result on any number."""

from collections.abc import Callable, Sequence
from multiprocessing import current_process
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")


def each(job: Callable[[T], R], items: Sequence[T], spread: bool) -> list[R]:
    """Starting the workers takes a second or two, so a small task is better not `spread`."""
    if not spread or len(items) < 2 or current_process().daemon:  # a daemon may start none
        return [job(item) for item in items]
    from joblib import Parallel, cpu_count, delayed

    workers = Parallel(min(cpu_count(), len(items)), max_nbytes=None)
    return list(workers(delayed(_on_one_thread)(job, item) for item in items))


def _on_one_thread(job: Callable[[T], R], item: T) -> R:
    with threadpool_limits(1):
        return job(item)
