"""Where the parts of Stepscope that are not Python lie."""

import importlib.util
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent

# It holds bin/, lib/ and share/: in a wheel, in a build folder, and after `cmake --install`.
PREFIX = next(
    (each for each in (PACKAGE, *PACKAGE.parents[:4]) if (each / "share/stepscope/shim").is_dir()), PACKAGE
)
COMMAND = PREFIX / "bin/stepscope"
SHIM_SOURCES = PREFIX / "share/stepscope/shim"


def check_python() -> None:
    """Raises ImportError if the native module was compiled for another Python."""
    if importlib.util.find_spec("stepscope._native") is None:
        raise ImportError(
            f"the Stepscope in {PACKAGE} is for another Python than {sys.executable}; "
            "install it there with pip, and use that copy"
        )
