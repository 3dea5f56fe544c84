"""Stragglers and diverging gradients among real gloo ranks, and healthy jobs that resemble them."""

import functools
import json
import sys
from pathlib import Path

import pytest
from recording import run

CASES = Path(__file__).parent / "findings" / "rank_cases.py"
ONSET = 3
DELAY_US = 250_000


class Jobs:
    def __init__(self, folder):
        self.folder = folder
        run(sys.executable, CASES, folder)

    def captures(self, case):
        return sorted(self.folder.glob(f"{case}.*stepscope"))

    def report(self, case):
        return read_report(*self.captures(case))

    def findings(self, case):
        kinds = ("straggler", "rank_divergence")
        return [finding for finding in self.report(case)["findings"] if finding["kind"] in kinds]


@functools.cache
def read_report(*captures):
    return json.loads(run("stepscope", "report", "--json", *captures).stdout)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    return Jobs(tmp_path_factory.mktemp("ranks"))


def test_a_slow_loader_on_one_rank(jobs):
    (finding,) = jobs.findings("slow_loader")
    assert (finding["kind"], finding["severity"], finding["rank"]) == ("straggler", "warning", 1)
    assert ONSET <= finding["step"] <= ONSET + 2  # A busy machine may hold up another rank as long.
    assert "loading data" in finding["message"]


def test_a_slow_module_on_one_rank(jobs):
    (finding,) = jobs.findings("slow_module")
    assert (finding["kind"], finding["rank"], finding["where"]) == ("straggler", 2, ["pause"])
    line = CASES.read_text().split("The line after the pause")[0].count("\n") + 1
    assert finding["source"] == f"rank_cases.py:{line}"


def test_the_report_matches_collectives_and_tells_waiting_from_work(jobs):
    (job,) = jobs.report("slow_loader")["jobs"]
    assert (job["world_size"], job["missing_ranks"]) == (3, [])
    (collective,) = (each for each in job["collectives"] if each["step"] == 8)
    assert collective["kind"] == "all_reduce"
    gradient_bytes = 4 * (16 * 32 + 32 + 32 * 4 + 4)
    assert [call["input_bytes"] for call in collective["calls"]] == [gradient_bytes] * 3
    first, late, third = (rank["mean_waiting_us"] for rank in job["ranks"])
    assert min(first, third) > late + DELAY_US / 3
    text = run("stepscope", "report", *jobs.captures("slow_loader")).stdout
    assert "A job of 3 ranks, one clock" in text
    assert "all_reduce in group 0 (gloo, 3 ranks)" in text


def test_a_gradient_changed_on_one_rank(jobs):
    (finding,) = jobs.findings("changed_gradient")
    assert (finding["kind"], finding["severity"]) == ("rank_divergence", "warning")
    assert (finding["ranks"], finding["step"], finding["where"]) == ([1], ONSET, ["head.bias"])


def test_a_layer_outside_ddp(jobs):
    (finding,) = jobs.findings("outside_ddp")
    assert (finding["kind"], finding["severity"]) == ("rank_divergence", "warning")
    assert (finding["ranks"], finding["step"], finding["where"]) == ([0, 1, 2], 0, ["1.weight", "1.bias"])


@pytest.mark.parametrize("case", ["accumulation_and_checkpoints", "fsdp", "independent_models"])
def test_a_healthy_job_has_neither(jobs, case):
    assert jobs.findings(f"healthy_{case}") == []
    report = jobs.report(f"healthy_{case}")
    assert all(rank["steps_with_waiting"] == 14 for rank in report["jobs"][0]["ranks"])
    assert "straggler" not in {entry["kind"] for entry in report["not_checked"]}
