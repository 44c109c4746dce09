"""Spreading independent fits over the cores, with the same result on any number."""

import sys
from collections.abc import Callable, Sequence
from multiprocessing import parent_process
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")


def each(job: Callable[[T], R], items: Sequence[T], spread: bool) -> list[R]:
    """Starting the workers takes a second or two, so a small task is better not `spread`. Nor is
    one in a worker process: its caller has the cores in use, and could not exit until ours did."""
    if not spread or len(items) < 2 or parent_process() or in_frozen_application():
        return [job(item) for item in items]
    from joblib import Parallel, cpu_count, delayed

    workers = Parallel(min(cpu_count(), len(items)), max_nbytes=None)
    return list(workers(delayed(_on_one_thread)(job, item) for item in items))


def in_frozen_application() -> bool:
    """There, each worker would start the application again."""
    return bool(getattr(sys, "frozen", False))


def _on_one_thread(job: Callable[[T], R], item: T) -> R:
    with threadpool_limits(1):
        return job(item)
