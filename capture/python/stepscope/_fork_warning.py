"""Python warns when a process with several threads forks. Ours are safe to fork under, so they must not be
the cause of that warning; a script's own threads still are."""

import contextlib
import os
import re
import threading
import warnings

_FILTER = ("ignore", re.compile(r"This process \(pid=\d+\) is multi-threaded"), DeprecationWarning, None, 0)

_excused_threads: set[str] = set()


def _threads() -> set[str]:
    """Without those that bear our name, some of which start late."""
    threads = set()
    with contextlib.suppress(OSError):
        # Not with pathlib, which interns each thread's number, and Python 3.12 never frees such a string.
        for task in os.listdir("/proc/self/task"):
            with contextlib.suppress(OSError), open(f"/proc/self/task/{task}/comm", "rb") as name:
                if not name.read().startswith(b"stepscope-"):
                    threads.add(task)
    return threads


def excuse_running_threads() -> None:
    """Ours, and pools like OpenBLAS's that stop for a fork and so never cause the warning."""
    global _excused_threads
    _excused_threads = _threads()


def _update_filter() -> None:
    # Not through filterwarnings(), which would make warnings that were already shown appear again.
    filters = warnings.filters
    if isinstance(filters, list):
        with contextlib.suppress(ValueError):
            filters.remove(_FILTER)
        if threading.active_count() == 1 and _threads() <= _excused_threads:
            filters.insert(0, _FILTER)


os.register_at_fork(before=_update_filter)
