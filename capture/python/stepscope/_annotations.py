"""What a script can add to its recording. Each function does nothing while there is none."""

import contextlib
import sys
from typing import TYPE_CHECKING, SupportsFloat

from stepscope import _capture
from stepscope._warning import warn_once

if TYPE_CHECKING:
    import torch


def _active() -> bool:
    # Inside a compiled function, calling out would break the graph.
    return _capture.is_recording() and not sys.modules["torch"].compiler.is_compiling()


def step() -> None:
    """Ends a step. Once this is called, steps are no longer inferred."""
    if _active():
        from stepscope import _native

        _native.step()


def pause() -> None:
    """Records nothing until resume(). Steps that end meanwhile are counted, but get no numbers."""
    if _active():
        from stepscope import _native

        _native.pause()


def resume() -> None:
    """Ends a pause, whether pause() or the window began it."""
    if _active():
        from stepscope import _native

        _native.resume()


class _Span(contextlib.ContextDecorator):
    def __init__(self, name: str) -> None:
        self._name = name
        self._range: contextlib.AbstractContextManager[object] | None = None

    def _recreate_cm(self) -> "_Span":
        return _Span(self._name)  # A decorated function may be called from itself, or from several threads.

    def __enter__(self) -> None:
        if _active():
            self._range = sys.modules["torch"].autograd.profiler.record_function(self._name)
            self._range.__enter__()

    def __exit__(self, *error: object) -> None:
        if self._range is not None:
            self._range.__exit__(None, None, None)
            self._range = None


def span(name: str) -> _Span:
    """A named range on the timeline of detailed steps, as a context manager or a decorator."""
    return _Span(str(name))


def _as_number(value: SupportsFloat) -> float:
    import torch

    from stepscope import _native

    if not isinstance(value, torch.Tensor):
        return float(value)
    number = _native.read_scalar(value)
    if number is not None:
        return number
    if value.device.type != "cpu":
        raise ValueError(f"reading a tensor on {value.device} would stall training; pass tensor.item()")
    return float(value.item())


def log(name: str, value: SupportsFloat) -> None:
    """Adds a point to the series `name`, drawn in the step strip."""
    if not _active():
        return
    from stepscope import _native

    try:
        _native.log(str(name), _as_number(value))
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        warn_once(f"log({name!r}) left out a value: {error}")


def watch(
    module: "torch.nn.Module | None" = None,
    optimizer: "torch.optim.Optimizer | None" = None,
    name: str | None = None,
) -> None:
    """Names a model and its optimizer. Both are found without this, under the names of their classes."""
    if not _active():
        return
    import torch

    from stepscope import _native

    if not isinstance(module, torch.nn.Module | None) or not isinstance(
        optimizer, torch.optim.Optimizer | None
    ):
        given = f"{type(module).__name__} and {type(optimizer).__name__}"
        warn_once(f"watch() takes a torch.nn.Module and a torch.optim.Optimizer, not {given}")
        return
    _native.watch(module, optimizer, str(name or ""))
