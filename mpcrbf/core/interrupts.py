"""Ctrl-C around native solvers, which would swallow it or turn it into another error."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise KeyboardInterrupt on leaving if there was a Ctrl-C, whatever became of it inside."""
    ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not ours or threading.current_thread() is not threading.main_thread():
        yield
        reraise_interrupt()
        return

    def handle(*_: object) -> None:
        _pressed.set()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if _pressed.is_set():
            _pressed.clear()
            raise KeyboardInterrupt from None


def reraise_interrupt() -> None:
    """For code that catches a solver's errors, inside `interruptible`."""
    if _pressed.is_set():
        raise KeyboardInterrupt


_pressed = threading.Event()
