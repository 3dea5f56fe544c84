"""Python warns when a process with several threads forks. Ours are safe to fork under, so they must not be
the cause of that warning; a script's own threads still are."""

import contextlib
import functools
import os
import re
import warnings
from pathlib import Path

_OUR_THREADS = ("stepscope-", "ZMQbg/")
_FILTER = ("ignore", re.compile(r"This process \(pid=\d+\) is multi-threaded"), DeprecationWarning, None, 0)


def _other_thread_count() -> int:
    count = 0
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # It has just ended.
            count += not name.read_text(errors="replace").startswith(_OUR_THREADS)
    return count


def _update_filter() -> None:
    # Not through filterwarnings(), which would make warnings that were already shown appear again.
    filters = warnings.filters
    if isinstance(filters, list):
        with contextlib.suppress(ValueError):
            filters.remove(_FILTER)
        if _other_thread_count() == 1:
            filters.insert(0, _FILTER)


@functools.cache
def install() -> None:
    # Python counts threads after this hook, by when libraries like OpenBLAS have stopped theirs.
    os.register_at_fork(after_in_parent=_update_filter)
