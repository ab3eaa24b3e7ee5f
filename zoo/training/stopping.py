"""Turning Ctrl-C and SIGTERM into a request to save and stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Exit codes, as a shell gives them.
INTERRUPTED = 128 + signal.SIGINT
TERMINATED = 128 + signal.SIGTERM


@contextmanager
def deferred_signals(on_signal: Callable[[], None] = lambda: None) -> Iterator[list[int]]:
    """Yields the signals that have come. They take effect when the block ends; a second Ctrl-C does so at once."""
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)
        on_signal()

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():  # no other may set a handler
        for number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[number] = signal.signal(number, note)
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
    if not received:
        return
    if received[0] == signal.SIGINT:
        raise KeyboardInterrupt
    raise SystemExit(TERMINATED)
