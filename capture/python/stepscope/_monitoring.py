"""Has the interpreter call the native module around a few of torch's functions.

Unlike hooks, this changes no object of the user's and is invisible to torch.compile.
"""

import functools
import inspect
import sys
import threading
from collections.abc import Callable
from types import CodeType
from typing import Any

import torch
from torch import _guards
from torch.nn.utils import clip_grad
from torch.utils import _foreach_utils
from torch.utils.data import dataloader
from torch.utils.data._utils import worker

from stepscope import _native
from stepscope._warning import warn_once

_TOOL_NAME = "stepscope"
# The other numbers are by custom those of debuggers, coverage tools, cProfile and optimizers.
_TOOL_IDS = (4, 3)

# Functions rather than values, so that one which a torch version lacks costs only its own role.
_WATCHED: list[tuple[str, Callable[[], Any]]] = [
    ("module_call", lambda: torch.nn.Module._call_impl),
    ("module_init", lambda: torch.nn.Module.__init__),
    ("module_init", lambda: torch.nn.Module.__setstate__),
    ("function_apply", lambda: torch.autograd.Function.apply),
    ("backward", lambda: torch.autograd.graph._engine_run_backward),
    ("optimizer_init", lambda: torch.optim.Optimizer.__init__),
    # Every optimizer's step() is wrapped by this function, so they share its code.
    ("optimizer_step", lambda: torch.optim.Optimizer.profile_hook_step(lambda: None)),
    ("zero_grad", lambda: inspect.unwrap(torch.optim.Optimizer.zero_grad)),
    ("zero_grad", lambda: torch.nn.Module.zero_grad),
    ("loader_next", lambda: dataloader._BaseDataLoaderIter.__next__),
    ("loader_worker", lambda: worker._worker_loop),
    ("scaler_scale", lambda: torch.amp.GradScaler.scale),
    ("scaler_unscale", lambda: torch.amp.GradScaler.unscale_),
    ("scaler_step", lambda: torch.amp.GradScaler.step),
    ("clip_norm", lambda: inspect.unwrap(clip_grad.clip_grad_norm_)),
    ("clip_with_norm", lambda: inspect.unwrap(clip_grad._clip_grads_with_norm_)),
    ("clip_value", lambda: inspect.unwrap(clip_grad.clip_grad_value_)),
    ("group_tensors", lambda: inspect.unwrap(_foreach_utils._group_tensors_by_device_and_dtype)),
    # Dynamo and the lazy compiler of backward both enter it, and it exists before either is imported.
    ("compilation", lambda: inspect.unwrap(_guards.compile_context)),
]
if torch.distributed.is_available():
    _WATCHED.append(("default_group", lambda: torch.distributed.distributed_c10d._update_default_pg))


@functools.cache
def _watched_code() -> list[CodeType]:
    codes = []
    for role, find_function in _WATCHED:
        try:
            code = find_function().__code__
        except AttributeError as error:
            warn_once(f"cannot follow {role} in this torch, so steps may be incomplete: {error}")
            continue
        _native.watch_function(code, role)
        codes.append(code)
    return codes


def _own_tool() -> int | None:
    return next((tool for tool in _TOOL_IDS if sys.monitoring.get_tool(tool) == _TOOL_NAME), None)


def _set_events(tool: int, *, on: bool) -> None:
    events = sys.monitoring.events
    for event, callback in (
        (events.PY_START, _native.on_start),
        (events.PY_RETURN, _native.on_return),
        (events.PY_UNWIND, _native.on_unwind),
    ):
        sys.monitoring.register_callback(tool, event, callback if on else None)
    for code in _watched_code():
        sys.monitoring.set_local_events(tool, code, events.PY_START | events.PY_RETURN if on else 0)
    # Unwinding can only be monitored everywhere; the callback ignores other code.
    sys.monitoring.set_events(tool, events.PY_UNWIND if on else 0)


def _enable_monitoring() -> None:
    if _own_tool() is not None:  # Inherited through a fork.
        return
    tool = next((tool for tool in _TOOL_IDS if sys.monitoring.get_tool(tool) is None), None)
    if tool is None:
        warn_once("other tools hold sys.monitoring, so modules, optimizers and steps are not recorded")
        return
    sys.monitoring.use_tool_id(tool, _TOOL_NAME)
    _set_events(tool, on=True)


def _disable_monitoring() -> None:
    tool = _own_tool()
    if tool is not None:
        _set_events(tool, on=False)
        sys.monitoring.free_tool_id(tool)


def _enable_profile_hook() -> None:
    _watched_code()
    _native.set_profile_hook(True)
    if threading.getprofile() is None:
        threading.setprofile(_native.hook_new_thread)


def _disable_profile_hook() -> None:
    if threading.getprofile() is _native.hook_new_thread:
        threading.setprofile(None)
    _native.set_profile_hook(False)


if hasattr(sys, "monitoring"):
    enable, disable = _enable_monitoring, _disable_monitoring
else:  # Python 3.11
    enable, disable = _enable_profile_hook, _disable_profile_hook
