"""What Stepscope costs a training job, row by row, each beside its peer and its target.

Step times are means, which count the rare slow step too, with 95% intervals from resampling the rounds.
To see where a row's time goes, run step_profile.py.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

HERE = Path(__file__).parent
DEFAULT_SECONDS = {"mlp": 30, "gpt": 25, "resnet": 35}
RESAMPLES = 4000
FLAT_MB = 5


def run(script, *arguments, under=()):
    """Returns what the script printed, and when its process began and ended."""
    command = [str(word) for word in (*under, sys.executable, HERE / script, *arguments)]
    began_at = time.monotonic()
    process = subprocess.run(command, capture_output=True, text=True)
    ended_at = time.monotonic()
    if process.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{process.stderr}")
    return json.loads(process.stdout.splitlines()[-1]), began_at, ended_at


def show(what, figure, target="", holds=None, note=""):
    verdict = {None: "", True: "holds", False: "MISSED"}[None if holds is None else bool(holds)]
    print(f"  {what:58}{figure:30}{target:14}{verdict}{note}".rstrip(), flush=True)


def with_interval(values, style, unit=""):
    low, high = np.percentile(values[1:], [2.5, 97.5])
    return f"{values[0]:{style}}{unit} [{low:{style}}, {high:{style}}]"


def show_at_most(what, values, limit, style, unit=""):
    low, high = np.percentile(values[1:], [2.5, 97.5])
    note = ", within the noise" if low <= limit <= high else ""
    show(what, with_interval(values, style, unit), f"<= {limit}{unit}", values[0] <= limit, note)


def time_blocks(options, row, workload, seconds, *flags):
    """For each arm, the mean step in ms over all rounds and then over each resample. Rounds stay paired."""
    flags = [*flags, *["--cpu-time"] * options.cpu_time]
    result, _, _ = run("step_blocks.py", row, workload, seconds * options.scale, *flags)
    rounds = len(result["step_s"]["none"])
    picks = np.vstack(
        [np.arange(rounds), np.random.default_rng(0).integers(rounds, size=(RESAMPLES, rounds))]
    )
    resampled = {name: np.array(own)[picks] for name, own in result["step_s"].items()}
    result["median_percent"] = {
        name: np.median(own / resampled["none"] - 1, axis=1) * 100 for name, own in resampled.items()
    }
    return {name: own.mean(1) * 1e3 for name, own in resampled.items()}, result


def percent_added(step_ms, name):
    return (step_ms[name] / step_ms["none"] - 1) * 100


def show_conditions(step_ms, result):
    rounds = len(result["step_s"]["none"])
    control = with_interval(percent_added(step_ms, "control"), "+.2f", "%")
    show(f"  no capture again ({step_ms['none'][0]:.3f} ms, {rounds} rounds)", control)
    # Steadier than the mean, but blind to the rare detailed step.
    for arm, name in (("ours", "ours"), ("control", "no capture again")):
        show(f"  in the median round, {name}", with_interval(result["median_percent"][arm], "+.2f", "%"))
    if "dropped" in result:
        show("  our other threads' CPU time, for each step", f"{result['background_s'] * 1e3:.3f} ms")
        if result["dropped"]:
            show("  records dropped", str(result["dropped"]), "0", False)


def show_beside_peer(step_ms, result, peer):
    show("  ours adds", with_interval(percent_added(step_ms, "ours"), "+.1f", "%"))
    show(f"  {peer} adds", with_interval(percent_added(step_ms, "peer"), "+.1f", "%"))
    show_conditions(step_ms, result)


def share_of_peer(step_ms):
    return (step_ms["ours"] - step_ms["none"]) / (step_ms["peer"] - step_ms["none"])


def detail_row(options):
    step_ms, result = time_blocks(options, "detail", "mlp", 25, *["--viewer"] * options.viewer)
    what = f"--detail all, mlp, {'a' if options.viewer else 'no'} viewer: of what torch.profiler adds"
    show_at_most(what, share_of_peer(step_ms), 0.4, ".2f")
    show_beside_peer(step_ms, result, "torch.profiler with shapes, memory and stacks")


def default_row(options):
    for workload in options.workloads or DEFAULT_SECONDS:
        step_ms, result = time_blocks(options, "default", workload, DEFAULT_SECONDS[workload])
        show_at_most(f"Default, {workload}, after step 100", percent_added(step_ms, "ours"), 2, "+.2f", "%")
        show("  steps that were detailed", "{later_detailed} of {later_steps}".format(**result))
        show_conditions(step_ms, result)


def paused_row(options):
    for workload in options.workloads or ["mlp"]:
        step_ms, result = time_blocks(options, "paused", workload, 25)
        show_at_most(f"Paused, {workload}", percent_added(step_ms, "ours"), 0.5, "+.2f", "%")
        show_conditions(step_ms, result)


def watch_nan_row(options):
    for workload in options.workloads or ["mlp", "gpt"]:
        step_ms, result = time_blocks(options, "watch-nan", workload, 6)
        show(
            f"--watch-nan, {workload}: of what detect_anomaly adds",
            with_interval(share_of_peer(step_ms), ".2f"),
        )
        show_beside_peer(step_ms, result, "detect_anomaly")


def run_job(way, workload, *steps):
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder) / "run.stepscope"
        under = ["stepscope", "run", "--no-gui", "-o", capture, "--"] if way == "run" else []
        flags = ["--capture", capture, "--detail", way] if way in ("auto", "all") else []
        result, began_at, ended_at = run("step_job.py", workload, *steps, *flags, under=under)
        size_bytes = sum(file.stat().st_size for file in capture.glob("*"))
    return result | {"began_at": began_at, "ended_at": ended_at, "capture_bytes": size_bytes}


def job_rows(options):
    """Start, exit, memory and size, from jobs of 200 steps. The API's calls are timed directly."""
    ways = {"run": "stepscope run", "auto": "the API", "all": "the API with detail='all'"}
    rounds = [
        {way: run_job(way, "mlp", 200) for way in ("none", "run", *(["auto", "all"] if index == 0 else []))}
        for index in range(1 if options.quick else 4)
    ]

    def added_s(first, last):
        return median(
            (jobs["run"][last] - jobs["run"][first]) - (jobs["none"][last] - jobs["none"][first])
            for jobs in rounds
        )

    for way, name in ways.items():
        job = rounds[0][way]
        start_s = added_s("began_at", "ready_at") if way == "run" else job["ready_at"] - job["built_at"]
        exit_s = added_s("done_at", "ended_at") if way == "run" else job["stopped_at"] - job["done_at"]
        added_mb = job["resident_mb"][0] - rounds[0]["none"]["resident_mb"][0]
        show(f"Added at start, {name}", f"{start_s:.3f} s", "< 0.3 s", start_s < 0.3)
        show("  at exit, after 200 steps of mlp", f"{exit_s:.3f} s", "< 0.3 s", exit_s < 0.3)
        show("  to the trainer's memory by then", f"{added_mb:.1f} MB", "< 100 MB", added_mb < 100)
    show_size(rounds[0]["all"]["capture_bytes"] / 200, 5 if options.quick else 25)


def show_size(our_step_bytes, traced_steps):
    """The trace is of fewer steps, since 200 take 2 GB. It grows in proportion."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace.json.gz"
        run("step_job.py", "mlp", traced_steps, "--trace", trace)
        their_step_bytes = trace.stat().st_size / traced_steps
    share = our_step_bytes / their_step_bytes
    show("Capture size, --detail all, mlp: of the gzipped trace", f"{share:.2f}", "<= 1/3", share <= 1 / 3)
    show(
        "  for each step, ours and the trace",
        f"{our_step_bytes / 1e3:.1f} and {their_step_bytes / 1e3:.1f} kB",
    )


def long_run_row(options):
    steps = [200, 2_000, 4_000] if options.quick else [200, 50_000, 200_000]
    with ThreadPoolExecutor() as pool:  # Nothing is timed, so they may share the machine.
        plain, ours = pool.map(lambda way: run_job(way, "tiny", *steps), ["none", "run"])
    added_mb = np.subtract(ours["resident_mb"], plain["resident_mb"])
    for count, mb in zip(steps, added_mb, strict=True):
        show(f"Trainer memory added, {count:,} steps of a tiny model", f"{mb:.1f} MB", "< 100 MB", mb < 100)
    growth_mb = added_mb[2] - added_mb[1]
    show("  growth between the last two", f"{growth_mb:+.1f} MB", f"< {FLAT_MB} MB", growth_mb < FLAT_MB)


def statistics_row(options):
    rounds, _, _ = run("step_statistics.py", 1 if options.quick else 3)
    share = 1 / median(each["times_plain_read"] for each in rounds)
    times = median(each["torch_s"] / each["ours_s"] for each in rounds)
    show("Statistics of 25M f32: of a plain read's bandwidth", f"{share:.2f}", ">= 0.5", share >= 0.5)
    show("  with the histogram: times as fast as torch's operators", f"{times:.1f}", ">= 15", times >= 15)
    ours_ms, torch_ms = (median(each[key] for each in rounds) * 1e3 for key in ("ours_s", "torch_s"))
    show("  ours and torch's", f"{ours_ms:.1f} and {torch_ms:.0f} ms")


ROWS = {
    "detail": detail_row,
    "default": default_row,
    "paused": paused_row,
    "job": job_rows,
    "long-run": long_run_row,
    "statistics": statistics_row,
    "watch-nan": watch_nan_row,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", nargs="+", choices=ROWS, default=list(ROWS), help="job: start, exit and size"
    )
    parser.add_argument(
        "--workloads", nargs="+", choices=DEFAULT_SECONDS, help="for default, paused, watch-nan"
    )
    parser.add_argument("--scale", type=float, default=1, help="time blocks for this many times as long")
    parser.add_argument("--quick", action="store_true", help="the fewest rounds, on mlp alone")
    parser.add_argument("--no-viewer", dest="viewer", action="store_false")
    parser.add_argument("--cpu-time", action="store_true", help="of the training thread, for a busy machine")
    options = parser.parse_args()
    if options.quick:
        options.scale, options.workloads = 0, options.workloads or ["mlp"]
    print("\nWhat a capture costs the job")
    for row in options.rows:
        ROWS[row](options)


if __name__ == "__main__":
    main()
