"""Says what went wrong once a recording that the script began has stopped."""

import contextlib
import subprocess

from stepscope._installation import COMMAND
from stepscope._warning import say

# The check limits its own work; this is for a disk or a machine that hangs.
_PATIENCE_S = 10


def say_findings(capture_path: str) -> None:
    """Through the command line, so that the analyses stay out of the training process."""
    with contextlib.suppress(OSError, RuntimeError, subprocess.SubprocessError):
        report = subprocess.run(
            [COMMAND, "report", "--closing", capture_path],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_S,
        )
        for line in report.stdout.decode(errors="replace").splitlines():
            say(line)
