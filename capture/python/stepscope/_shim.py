"""Loads the shim, but only into the torch that it was built for: in another it would misread memory."""

import functools
import os
import runpy
import site
import sysconfig
from pathlib import Path

import torch

from stepscope import _native

_PACKAGE = Path(__file__).parent


def _library_folders() -> list[str]:
    folders = [
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        os.path.dirname(torch.__file__),
        str(_PACKAGE),
    ]
    return [os.path.join(folder, "") for folder in folders]


@functools.cache
def connect() -> None:
    """Raises ImportError with the cause and the remedy."""
    built_for = runpy.run_path(str(_PACKAGE / "_built_for_torch.py"))
    if (built_for["__version__"], built_for["git_version"]) != (
        torch.version.__version__,
        torch.version.git_version,
    ):
        raise ImportError(
            f"built for torch {built_for['__version__']} ({built_for['git_version'][:8]}), but this is "
            f"{torch.version.__version__} ({torch.version.git_version[:8]}); rebuild Stepscope against it"
        )
    with torch._C.DisableTorchFunction():
        example = torch.empty(0)
        _native.connect(
            str(_PACKAGE / "libstepscope_torch.so"),
            torch.version.__version__.partition("+")[0],
            torch._C.TensorBase,
            example,
            example._cdata,
            _library_folders(),
        )
