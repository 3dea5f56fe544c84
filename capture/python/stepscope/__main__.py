"""The `stepscope` that pip installs, and `python -m stepscope`. Both become the real program."""

import importlib.util
import os
import signal
import sys

from stepscope._installation import COMMAND
from stepscope._warning import say


def _choose_own_python() -> None:
    """`venv/bin/stepscope run` means that venv's torch, even if nobody has activated it."""
    folder = os.path.dirname(sys.executable)
    path = os.environ.get("PATH", os.defpath)
    is_on_path = folder in path.split(os.pathsep)
    os.environ.pop("STEPSCOPE_OWN_PYTHON", None)
    if (sys.argv[0] == __file__ or not is_on_path) and importlib.util.find_spec("torch") is not None:
        os.environ["STEPSCOPE_OWN_PYTHON"] = sys.executable
        if not is_on_path:
            os.environ["PATH"] = folder + os.pathsep + path


def main() -> int:
    _choose_own_python()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execv(COMMAND, ["stepscope", *sys.argv[1:]])
    except OSError as error:
        say(f"cannot start {COMMAND}: {error.strerror}; install Stepscope again")
    return 2


if __name__ == "__main__":
    sys.exit(main())
