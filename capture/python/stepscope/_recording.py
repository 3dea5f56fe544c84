"""Starts and stops the recording of this process. Importing this imports torch."""

import atexit
import gc
import os
import sys
import threading
from collections.abc import Sequence

import torch

from stepscope import _fork_warning, _gpu, _monitoring, _native, _shim


def group_rank() -> int | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return int(torch.distributed.get_rank())
    return None


def start(
    path: str,
    address: str,
    *,
    detail_all: bool = False,
    watch_nan: bool = False,
    snapshot: Sequence[str] = (),
    snapshot_every: int = 0,
    max_size: str = "",
) -> tuple[str, str]:
    """Returns the capture's path and address. Raises ImportError or RuntimeError."""
    _shim.connect()
    _gpu.yield_to_torch_profiler()
    started_path, started_address = _native.start(
        os.fsencode(path),
        os.fsencode(address),
        detail_all,
        watch_nan,
        "\n".join(snapshot),
        snapshot_every,
        max_size,
    )
    atexit.register(stop)
    _monitoring.enable()
    _fork_warning.excuse_running_threads()
    return os.fsdecode(started_path), os.fsdecode(started_address)


def add_what_exists() -> None:
    """For a recording that starts after the script has begun to build things."""
    rank = group_rank()
    if rank is not None:
        _native.join_job(rank, torch.distributed.get_world_size())
    wanted = (torch.nn.Module, torch.optim.Optimizer)
    # By type(), since isinstance() would wake lazy proxies.
    found = [each for each in gc.get_objects() if issubclass(type(each), wanted)]
    _native.add_existing(
        [each for each in found if isinstance(each, torch.nn.Module)],
        [each for each in found if isinstance(each, torch.optim.Optimizer)],
    )


def _is_interrupted() -> bool:
    """Whether Ctrl-C is unwinding the script, or has ended it."""
    has_ended = not threading.main_thread().is_alive() and not hasattr(sys, "ps1")
    return isinstance(getattr(sys, "last_value", None) if has_ended else sys.exception(), KeyboardInterrupt)


def stop() -> None:
    atexit.unregister(stop)
    if _is_interrupted():
        _native.note_interrupt()
    _monitoring.disable()
    _native.stop()
