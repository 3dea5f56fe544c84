"""Stepscope, a live profiler for PyTorch training.

`stepscope run train.py` needs none of this. Use it to record part of a script, or to add to a recording:

    with stepscope.capture("run.stepscope"):
        for batch in loader:
            ...
            stepscope.log("accuracy", accuracy)
"""

from stepscope._annotations import log, pause, resume, span, step, watch
from stepscope._capture import Capture, CaptureError, start, stop

capture = start

__all__ = [
    "Capture",
    "CaptureError",
    "capture",
    "log",
    "pause",
    "resume",
    "span",
    "start",
    "step",
    "stop",
    "watch",
]
