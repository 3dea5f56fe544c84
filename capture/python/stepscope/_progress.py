"""A line on stderr for a wait that would otherwise look like a hang."""

import contextlib
import sys
import time

from stepscope._warning import say


class Progress:
    def __init__(self, task: str) -> None:
        self._task = task
        self._begin_s: float | None = None
        self._is_counting = False

    def begin(self) -> None:
        if self._begin_s is None:
            self._begin_s = time.monotonic()
            say(self._task)
            with contextlib.suppress(OSError, ValueError, AttributeError):
                sys.stderr.flush()

    def elapsed_s(self) -> float:
        return 0 if self._begin_s is None else time.monotonic() - self._begin_s

    def update(self) -> None:
        """Counts seconds on a terminal. A log gets only the first line and the last."""
        with contextlib.suppress(OSError, ValueError, AttributeError):
            if sys.stderr.isatty():
                sys.stderr.write(f"stepscope: {self.elapsed_s():.0f} s so far\033[K\r")
                sys.stderr.flush()
                self._is_counting = True

    def end(self) -> None:
        if self._begin_s is not None:
            say(f"ready after {self.elapsed_s():.0f} s" + ("\033[K" if self._is_counting else ""))
