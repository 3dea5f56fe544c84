"""Times blocks of steps with and without a tool, taking turns in this one process. Prints JSON.

Two processes that run the same code can differ by a tenth for as long as they live, which would hide all that
is measured here. Between its blocks a capture is paused, and its hooks are taken out.
"""

import argparse
import contextlib
import ctypes
import gc
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import stepscope
import torch
from step_training import Trainer, full_profiler
from stepscope import _monitoring

ALWAYS_DETAILED_STEPS = 100
SHORT_BLOCK_S = 0.03
FEWEST_ROUNDS = 3


@dataclass
class Arm:
    """What is done around a block, and its steps: first `lead_in` that are not timed, to warm the caches."""

    around: object
    steps: int
    lead_in: int


def busy_s(process_ids):
    """The CPU time of our own background threads and of these processes."""
    total = time.process_time() - time.thread_time()
    for process_id in process_ids:
        fields = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()
        total += (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return total


def wait_until_quiet(process_ids=(), interval_s=0.1):
    """What a block has left for other threads to do must not slow the next."""
    for _ in range(20):
        before_s = busy_s(process_ids)
        time.sleep(interval_s)
        if busy_s(process_ids) - before_s < interval_s / 4:
            return


def cpu_allocator():
    get = ctypes.CDLL("libc10.so")["_ZN3c1015GetCPUAllocatorEv"]  # c10::GetCPUAllocator()
    get.restype = ctypes.c_void_p
    return get()


TORCHS_OWN_ALLOCATOR = cpu_allocator()


def set_hooks(on):
    shim = ctypes.CDLL(str(Path(stepscope.__file__).with_name("libstepscope_torch.so")))
    shim.ss_shim_observe_allocations(ctypes.c_bool(on))
    (_monitoring.enable if on else _monitoring.disable)()


@contextlib.contextmanager
def without_capture():
    if sys.version_info >= (3, 12):
        assert not any(sys.monitoring.get_tool(tool) == "stepscope" for tool in range(6))
    assert cpu_allocator() == TORCHS_OWN_ALLOCATOR
    yield


class SuspendedCapture:
    """One capture spans all of its blocks, so that it samples as it does in a long run."""

    def __init__(self, cleanup, trainer, warm_up_steps, viewer=False, **options):
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.capture = cleanup.enter_context(
            stepscope.capture(folder / "run.stepscope", findings=False, **options)
        )
        self.viewers = []
        if viewer:
            environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "XDG_CONFIG_HOME": str(folder)}
            self.viewers.append(subprocess.Popen(["stepscope-viewer", self.capture.address], env=environment))
            cleanup.callback(self.viewers[0].wait)
            cleanup.callback(self.viewers[0].terminate)
            time.sleep(1)
        trainer.train(warm_up_steps)
        self.suspend()
        self.settle()

    @staticmethod
    def suspend():
        stepscope.pause()
        set_hooks(False)

    def settle(self):
        wait_until_quiet([viewer.pid for viewer in self.viewers])

    @staticmethod
    @contextlib.contextmanager
    def paused():
        set_hooks(True)
        yield
        set_hooks(False)

    @contextlib.contextmanager
    def recording(self):
        set_hooks(True)
        stepscope.resume()
        yield
        self.suspend()

    @contextlib.contextmanager
    def recording_then_settling(self):
        with self.recording():
            yield
        self.settle()

    def finish(self):
        if any(viewer.poll() is not None for viewer in self.viewers):
            sys.exit("the viewer did not stay open")
        stepscope.stop()
        report = subprocess.check_output(["stepscope", "report", self.capture.path, "--json"])
        (process,) = json.loads(report)["processes"]
        sampled = [(max(first, ALWAYS_DETAILED_STEPS), last) for first, last in process["detailed_steps"]]
        return {
            "later_steps": max(0, process["steps"] - ALWAYS_DETAILED_STEPS),
            "later_detailed": sum(max(0, last - first + 1) for first, last in sampled),
            "dropped": process["dropped"],
        }


@contextlib.contextmanager
def profiling():
    with full_profiler():
        yield
    gc.collect()  # Or its events are collected in another arm's block.


def choose_arms(row, trainer, step_s, cleanup, viewer):
    """Returns the arms, and the capture if one spans them."""
    # The budget learns nothing from the first step after a pause, so a block has several. With the lead-in
    # their number is odd, so that the sampled steps, a power of two apart, fall in every place alike.
    steps = max(3, round(SHORT_BLOCK_S / step_s)) | 1
    lead_in = 0 if steps == 3 else 4
    capture = None
    if row == "default":
        capture = SuspendedCapture(cleanup, trainer, ALWAYS_DETAILED_STEPS)
        arms = {"ours": Arm(capture.recording, steps, lead_in)}
    elif row == "paused":
        capture = SuspendedCapture(cleanup, trainer, 5)
        arms = {"ours": Arm(capture.paused, steps, lead_in)}
    elif row == "watch-nan":
        capture = SuspendedCapture(cleanup, trainer, 5, watch_nan=True)
        steps *= 3
        arms = {
            "ours": Arm(capture.recording_then_settling, steps, lead_in),
            "peer": Arm(lambda: torch.autograd.set_detect_anomaly(True), steps, lead_in),
        }
    else:
        capture = SuspendedCapture(cleanup, trainer, 5, viewer, detail="all")
        steps *= 3
        # Ours is long, so that the other threads' and the viewer's work falls inside it. The profiler keeps
        # 10 MB for each step of `mlp` until it stops; starting and stopping it are not timed.
        arms = {
            "ours": Arm(capture.recording_then_settling, 4 * steps, lead_in),
            "peer": Arm(profiling, max(2, steps // 3), lead_in),
        }
    return {name: Arm(without_capture, steps, lead_in) for name in ("none", "control")} | arms, capture


def time_block(trainer, arm, clock):
    with arm.around():
        trainer.train(arm.lead_in)
        started = clock()
        trainer.train(arm.steps)
        return (clock() - started) / arm.steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row", choices=["default", "paused", "detail", "watch-nan"])
    parser.add_argument("workload")
    parser.add_argument("seconds", type=float)
    parser.add_argument("--viewer", action="store_true")
    parser.add_argument("--cpu-time", action="store_true")
    arguments = parser.parse_args()
    clock = time.thread_time if arguments.cpu_time else time.perf_counter

    trainer = Trainer(arguments.workload)
    step_s = min(time_block(trainer, Arm(without_capture, 1, 0), clock) for _ in range(6))
    with contextlib.ExitStack() as cleanup:
        arms, capture = choose_arms(arguments.row, trainer, step_s, cleanup, arguments.viewer)
        blocks = {name: [] for name in arms}
        order = random.Random(0)
        background_s, started = busy_s([]), clock()
        while len(blocks["none"]) < FEWEST_ROUNDS or clock() - started < arguments.seconds:
            for name in order.sample(list(arms), len(arms)):
                blocks[name].append(time_block(trainer, arms[name], clock))
        our_steps = len(blocks["ours"]) * (arms["ours"].lead_in + arms["ours"].steps)
        result = {"step_s": blocks, "background_s": (busy_s([]) - background_s) / our_steps}
        print(json.dumps(result | (capture.finish() if capture else {})))


if __name__ == "__main__":
    main()
