"""Stepscope, a live profiler for PyTorch training.

`stepscope run train.py` needs none of this. Use it to record part of a script, or to add to a recording:

    with stepscope.capture("run.stepscope"):
        for batch in loader:
            ...
            stepscope.log("accuracy", accuracy)
"""

from stepscope import _installation
from stepscope._annotations import log, pause, resume, span, step, watch
from stepscope._capture import Capture, CaptureError, start, stop

capture = start
cmake_prefix_path = str(_installation.PREFIX)
"""Where find_package(Stepscope) finds this copy."""

__all__ = [
    "Capture",
    "CaptureError",
    "capture",
    "cmake_prefix_path",
    "log",
    "pause",
    "resume",
    "span",
    "start",
    "step",
    "stop",
    "watch",
]
