"""A whole job, which says in JSON when it was ready and done, and how much memory it held on the way."""

import argparse
import json
import re
import time
from pathlib import Path

from step_training import Trainer, full_profiler


def resident_mb():
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("steps", type=int, nargs="+", help="after which to read the memory")
    parser.add_argument("--capture", help="record to this folder, through the API")
    parser.add_argument("--detail", default="auto")
    parser.add_argument("--trace", help="run the full torch.profiler, and write this file")
    arguments = parser.parse_args()

    trainer = Trainer(arguments.workload)
    result = {"built_at": time.monotonic(), "resident_mb": []}
    if arguments.capture:
        import stepscope

        stepscope.start(arguments.capture, detail=arguments.detail)
    if arguments.trace:
        profiler = full_profiler()
        profiler.start()
    result["ready_at"] = time.monotonic()
    for done, steps in zip([0, *arguments.steps], arguments.steps, strict=False):
        trainer.train(steps - done)
        result["resident_mb"].append(resident_mb())
    result["done_at"] = time.monotonic()
    if arguments.trace:
        profiler.stop()
        profiler.export_chrome_trace(arguments.trace)
    if arguments.capture:
        stepscope.stop()
    print(json.dumps(result | {"stopped_at": time.monotonic()}))


if __name__ == "__main__":
    main()
