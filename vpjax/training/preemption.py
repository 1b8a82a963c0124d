"""A signal handler that lets a run save before it stops, and a watchdog that ends a stalled run."""

import contextlib
import faulthandler
import os
import signal
import stat
import threading
from typing import Any, Self

_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2
_SIGHUP = getattr(signal, "SIGHUP", None)  # Windows has none


class PreemptionHandler:
    """A context manager that defers SIGTERM, SIGINT and SIGHUP. A SIGINT after an earlier signal interrupts at once.

    Under `nohup`, SIGHUP stays ignored.

    Attributes:
        signal: The number of the last signal received, or 0.
    """

    def __init__(self, stall_seconds: float | None = None) -> None:
        """With `stall_seconds`, the process exits if that much time passes without a call to `reset_watchdog`."""
        self.signal = 0
        self._stall_seconds = stall_seconds
        self._previous_handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            signal_numbers = [signal.SIGTERM, signal.SIGINT]
            if _SIGHUP and signal.getsignal(_SIGHUP) != signal.SIG_IGN:
                signal_numbers.append(_SIGHUP)
            for signal_number in signal_numbers:
                self._previous_handlers[signal_number] = signal.signal(signal_number, self._handle_signal)
        self.reset_watchdog()
        return self

    def __exit__(self, *_: object) -> None:
        if self._stall_seconds:
            faulthandler.cancel_dump_traceback_later()
        for signal_number, handler in self._previous_handlers.items():
            signal.signal(signal_number, handler)

    def reset_watchdog(self) -> None:
        """Restarts the timeout, at which the process prints every thread's stack and exits with status 1.

        JAX's heartbeats are not enough: a host that blocks on a failed disk still sends them.
        """
        if self._stall_seconds:
            faulthandler.dump_traceback_later(self._stall_seconds, file=_STDERR_DESCRIPTOR, exit=True)

    def _handle_signal(self, signal_number: int, _: object) -> None:
        if signal_number == signal.SIGINT and self.signal:
            raise KeyboardInterrupt
        if signal_number == _SIGHUP:
            _discard_terminal_output()
        self.signal = signal_number


def _discard_terminal_output() -> None:
    """After a hangup, a write to the terminal or to a pipe fails, which would end the run before it has saved."""
    for descriptor in (_STDOUT_DESCRIPTOR, _STDERR_DESCRIPTOR):
        with contextlib.suppress(OSError):  # it is closed
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                null_descriptor = os.open(os.devnull, os.O_WRONLY)
                os.dup2(null_descriptor, descriptor)
                os.close(null_descriptor)
