"""Starts recording when a Python process under `stepscope run` imports torch.

`stepscope run` puts this folder on PYTHONPATH, so this runs in every Python that the command starts, of
whatever version. It imports nothing that costs time, and hands over to the sitecustomize that it hides.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
    from typing import Any

_BOOT_FOLDER = os.path.dirname(os.path.abspath(__file__))
_PACKAGE_PARENT = os.path.dirname(os.path.dirname(_BOOT_FOLDER))


def _start_recording() -> None:
    try:
        from stepscope._capture import start_supervised

        start_supervised()
    except Exception as error:
        sys.stderr.write(f"stepscope: not recording: {error}\n")


class _TorchLoader:
    """Stands in for torch's loader until the moment that torch runs."""

    def __init__(self, finder: _Finder, spec: ModuleSpec) -> None:
        self._finder = finder
        self._spec = spec
        self._real: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._real
        self._real.exec_module(module)
        if self._finder.waiting_for_torch:
            self._finder.waiting_for_torch = False
            _start_recording()


class _Finder:
    waiting_for_torch = bool(os.environ.get("STEPSCOPE_CAPTURE"))

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "stepscope":
            if sys.hexversion < 0x030B0000:
                raise ImportError(f"{sys.executable} is older than Python 3.11")
            return PathFinder.find_spec(name, [_PACKAGE_PARENT])
        if name != "torch" or not self.waiting_for_torch:
            return None
        for finder in sys.meta_path:
            spec = (
                None
                if finder is self or not hasattr(finder, "find_spec")
                else finder.find_spec(name, path, target)
            )
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _TorchLoader(self, spec)  # type: ignore[assignment]
                return spec
        return None


def _run_hidden_sitecustomize() -> None:
    this_module = sys.modules.pop("sitecustomize")
    try:
        if PathFinder.find_spec("sitecustomize") is not None:
            __import__("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", this_module)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _BOOT_FOLDER]
_finder = _Finder()
sys.meta_path.insert(0, _finder)
if _finder.waiting_for_torch and "torch" in sys.modules:  # By a .pth file.
    _finder.waiting_for_torch = False
    _start_recording()
_run_hidden_sitecustomize()
