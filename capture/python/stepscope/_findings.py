"""Says what went wrong once a recording that the script began has stopped."""

import contextlib
import subprocess
from pathlib import Path

from stepscope._warning import say

# The analyses stay out of the training process.
_COMMAND = Path(__file__).resolve().parents[2] / "bin" / "stepscope"
# The check limits its own work; this is for a disk or a machine that hangs.
_PATIENCE_S = 10


def say_findings(capture_path: str) -> None:
    with contextlib.suppress(OSError, RuntimeError, subprocess.SubprocessError):
        report = subprocess.run(
            [_COMMAND, "report", "--closing", capture_path],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_S,
        )
        for line in report.stdout.decode(errors="replace").splitlines():
            say(line)
