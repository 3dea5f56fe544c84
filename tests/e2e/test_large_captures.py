"""A real capture gives the same answers when a small budget makes it a large one."""

import json
import os

import pytest
from recording import record, run

STEPS = 800
NAN_STEP = 790
SMALL_BUDGET = os.environ | {"STEPSCOPE_DETAIL_MB": "64"}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    script = f"""
        model = nn.Sequential(*(layer for _ in range(6) for layer in (nn.Linear(16, 16), nn.Tanh())))
        optimizer = torch.optim.Adam(model.parameters())
        for step in range({STEPS}):
            optimizer.zero_grad()
            scale = torch.full((), -1.0 if step == {NAN_STEP} else 1.0).sqrt()
            (model(torch.randn(8, 16)).square().mean() * scale).backward()
            optimizer.step()
        """
    return record(tmp_path_factory.mktemp("large"), script, options=["--detail", "all"])


def both_ways(*arguments):
    return run("stepscope", *arguments).stdout, run("stepscope", *arguments, env=SMALL_BUDGET).stdout


def test_the_report_has_the_same_totals_and_findings_and_says_what_it_analysed(recording):
    whole, paged = (json.loads(text) for text in both_ways("report", recording.path, "--json"))
    (all_of_it,), (sampled,) = whole["processes"], paged["processes"]
    assert paged["complete"]
    for key in ("spans", "detailed_steps", "ops", "ranges", "ops_by_shape", "step_history"):
        assert sampled[key] == all_of_it[key], key
    assert all_of_it["analysed_steps"] is None
    assert 0 < sum(last - first + 1 for first, last in sampled["analysed_steps"]) < STEPS
    assert "operators" in {entry["kind"] for entry in paged["not_checked"]}
    assert paged["findings"][0]["message"] == whole["findings"][0]["message"]
    assert "sqrt" in paged["findings"][0]["message"]
    assert sampled["memory"]["complete"] and all_of_it["memory"]["complete"]


def test_a_step_is_read_when_it_is_asked_for(recording):
    whole, paged = both_ways("autograd", recording.path, "--step", 400)
    assert paged == whole and "AddmmBackward0" in paged
    whole, paged = both_ways("lineage", recording.path, "--step", 400, "--parameter", "0.weight", "--json")
    assert json.loads(paged)["nodes"] == json.loads(whole)["nodes"]
