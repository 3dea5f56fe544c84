"""Shows where the training thread's time goes under a capture, by library and by our own functions.

Needs `perf`. Only the steps after the first 100 are sampled.
"""

import argparse
import os
import signal
import subprocess
import tempfile
import time
from collections import Counter

import stepscope
from step_training import Trainer


def record(arguments, folder):
    trainer = Trainer(arguments.workload)
    detail = "all" if arguments.row == "detail" else "auto"
    with stepscope.capture(f"{folder}/run.stepscope", detail=detail, findings=False):
        trainer.train(100)
        if arguments.row == "paused":
            stepscope.pause()
        sampling = ["perf", "record", "-q", "-e", "cpu-clock", "-F", "10000", "-o", f"{folder}/perf.data"]
        with subprocess.Popen([*sampling, "-p", str(os.getpid())]) as perf:
            time.sleep(1)
            until_s = time.thread_time() + arguments.seconds
            while time.thread_time() < until_s:
                trainer.train(1)
            perf.send_signal(signal.SIGINT)


def read_samples(folder):
    """Yields the thread, library and function of each line of the report, and its count of samples."""
    report = [
        "perf",
        "report",
        "-i",
        f"{folder}/perf.data",
        "--stdio",
        "-t",
        "\t",
        "-F",
        "sample,comm,dso,sym",
    ]
    for line in subprocess.check_output(report, text=True, stderr=subprocess.DEVNULL).splitlines():
        if line.strip() and not line.startswith("#"):
            count, thread, library, function = (field.strip() for field in line.split("\t")[:4])
            yield thread, library, function[4:], int(count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row", choices=["default", "paused", "detail"])
    parser.add_argument("workload", nargs="?", default="mlp")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--lines", type=int, default=25, help="in each table")
    arguments = parser.parse_args()
    tables = {name: Counter() for name in ("Threads", "Libraries", "Our functions", "Others'", "Our threads")}
    with tempfile.TemporaryDirectory() as folder:
        record(arguments, folder)
        for thread, library, function, count in read_samples(folder):
            tables["Threads"][thread] += count
            if thread.startswith(("stepscope", "ZMQ")):
                tables["Our threads"][function] += count
                continue
            tables["Libraries"][library] += count
            is_ours = library.startswith(("libstepscope", "_native"))
            tables["Our functions" if is_ours else "Others'"][function] += count
    total = tables["Libraries"].total()
    for name, table in tables.items():
        print(f"\n{name}: {table.total() / total:.2%} of the training thread's time")
        for key, count in table.most_common(arguments.lines):
            print(f"  {count / total:7.2%}  {key[:110]}")


if __name__ == "__main__":
    main()
