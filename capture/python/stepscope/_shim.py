"""Loads a shim that was compiled for this very torch: any other would misread memory."""

import functools
import os
import runpy
import site
import sysconfig
from pathlib import Path

import torch

from stepscope import _native
from stepscope._installation import PACKAGE
from stepscope._torch_build import build_name, release


def _library_folders() -> list[str]:
    folders = [
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        os.path.dirname(torch.__file__),
        os.path.dirname(__file__),
    ]
    return [os.path.join(folder, "") for folder in folders]


def _find_shim() -> Path:
    """A build folder has one ready, for the torch that it was configured with."""
    built_for = PACKAGE / "_built_for_torch.py"
    if built_for.exists() and build_name(runpy.run_path(str(built_for))) == build_name(vars(torch.version)):
        return PACKAGE / "libstepscope_torch.so"
    from stepscope._shim_cache import cached_shim

    return cached_shim()


@functools.cache
def connect() -> None:
    """Raises ImportError with the cause and the remedy."""
    torch_release = release()
    shim = _find_shim()
    with torch._C.DisableTorchFunction():
        example = torch.empty(0)
        _native.connect(
            str(shim),
            torch_release,
            torch._C.TensorBase,
            example,
            example._cdata,
            _library_folders(),
        )
