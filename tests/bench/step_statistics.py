"""Times our pass over a large gradient, and torch operators that give the same, in turns. Prints JSON."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import torch

ELEMENTS = 25_000_000


def with_torch(values):
    """The least that gives the same for finite values. Counting exponents beats histc() on logarithms."""
    exponents = (values.view(torch.int32) >> 23).bitwise_and_(255)
    return (
        torch.linalg.vector_norm(values, dtype=torch.float64),
        values.sum(dtype=torch.float64),
        torch.aminmax(values),
        torch.count_nonzero(values),
        torch.bincount(exponents, minlength=256),  # Its last bin shows whether there is a NaN or Inf.
    )


def with_ours():
    wanted = f"--benchmark_filter=(measure_full|full_and_histogram)/f32:{ELEMENTS}"
    program = Path(shutil.which("stepscope")).parents[1] / "test-bin" / "stats_bench"
    output = subprocess.check_output([program, wanted, "--benchmark_format=json"])
    return {each["name"].partition("/")[0]: each for each in json.loads(output)["benchmarks"]}


def main(rounds):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    values = torch.randn(ELEMENTS)
    with_torch(values)
    results = []
    for _ in range(rounds):
        started = time.thread_time()
        with_torch(values)
        torch_s = time.thread_time() - started
        ours = with_ours()
        results.append(
            {
                "torch_s": torch_s,
                "ours_s": ours["full_and_histogram"]["real_time"] / 1e9,
                "times_plain_read": ours["measure_full"]["times_plain_read"],
            }
        )
    print(json.dumps(results))


if __name__ == "__main__":
    main(int(sys.argv[1]))
