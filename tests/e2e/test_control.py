"""Pauses, anomalies that switch detail on, the measured cost and the limits, with real training."""

import os

import pytest
from recording import Recording, counts, record, run, write_script

LOOP = """
    import time, stepscope
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
    def forward_and_backward(iteration):
        out = model(torch.ones(2, 4)).mean()
        (out - out.detach() + iteration).backward()
    def with_optimizer(optimizer):
        def train(iteration):
            optimizer.zero_grad()
            forward_and_backward(iteration)
            nn.utils.clip_grad_norm_(model.parameters(), 10.0)
            optimizer.step()
        return train
    def by_hand(iteration):
        forward_and_backward(iteration)
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.01 * weight.grad
                weight.grad = None
    def marked(iteration):
        by_hand(iteration)
        stepscope.step()
"""


@pytest.fixture(scope="module")
def paused(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paused")
    script = write_script(
        folder,
        LOOP,
        """
        stepscope.pause()  # Without a recording, these do nothing.
        stepscope.resume()
        def record(name, train):
            with stepscope.capture(f"{name}.stepscope", findings=False):
                for iteration in range(30):
                    if iteration in (5, 25):
                        stepscope.pause()
                        stepscope.pause()
                        stepscope.log("unheard", 1)
                        torch.ones(3).cumsum(0)
                        time.sleep(0.05)
                    if iteration == 15:
                        stepscope.resume()
                    train(iteration)
                    if iteration == 19:
                        stepscope.pause()
                        model(torch.ones(2, 4)).cumsum(0)
                        stepscope.resume()
        record("by_hand", by_hand)
        record("marked", marked)
        record("optimizer", with_optimizer(torch.optim.SGD(model.parameters(), lr=0.01)))
        """,
    )
    run("python", script, cwd=folder)
    return folder


@pytest.mark.parametrize("loop", ["optimizer", "by_hand", "marked"])
def test_a_pause_records_nothing_and_counts_its_steps(paused, loop):
    recording = Recording(paused / f"{loop}.stepscope")
    process = recording.process
    steps = process["step_history"]
    assert [step["loss"] for step in steps] == [*range(5), *range(15, 25)]
    assert process["unrecorded_steps"] == 15
    pauses = process["pauses"]
    assert [(each["next_step"], each["steps"]) for each in pauses] == [(5, 10), (10, 0), (15, 5)]
    for pause in pauses:
        for step in steps:
            ends_before = step["begin_us"] + step["duration_us"] <= pause["begin_us"] + 0.01
            assert ends_before or step["begin_us"] + 0.01 >= pause["begin_us"] + pause["duration_us"]
    assert counts(process["ops"])["aten::tanh"] == 15 and "aten::cumsum" not in counts(process["ops"])
    assert process["logged"] == {} and process["sampled"]
    assert [each for each in recording.report["findings"] if each["severity"] != "info"] == []
    text = run("stepscope", "report", recording.path).stdout
    assert "3 times" in text and "the 15 steps that ended meanwhile have no numbers" in text


def test_a_slow_step_is_followed_by_detail_and_a_validation_is_not(tmp_path):
    recording = record(
        tmp_path,
        LOOP,
        """
        train = with_optimizer(torch.optim.SGD(model.parameters(), lr=0.0))
        for iteration in range(220):
            if iteration == 150:
                with torch.no_grad():
                    for _ in range(10):
                        model(torch.ones(2, 4))
                        time.sleep(0.05)
            if iteration == 200:
                time.sleep(2)
            train(iteration)
        """,
    )
    process = recording.process
    reasons = [step["detail_reason"] for step in process["step_history"]]
    assert reasons[:101] == ["opening steps"] * 100 + [None]
    assert reasons[201:204] == ["after a slow step"] * 3 and reasons[151] is None
    overhead = process["overhead"]
    assert overhead["own_percent"] > 0 and overhead["detail_percent"] > 0 and overhead["asked_percent"] == 0
    text = run("stepscope", "report", recording.path).stdout
    assert "Overhead" in text and "Left out" in text and "Operators by self time, in sampled steps" in text


def test_a_script_that_makes_things_without_end_is_told_of_the_limits(tmp_path):
    recording = record(
        tmp_path,
        LOOP,
        """
        import threading
        for i in range(2100):
            stepscope.log(f"accuracy at {i}", 1)
        for i in range(1050):
            thread = threading.Thread(target=lambda: torch.ones(1).cumsum(0))
            thread.start()
            thread.join()
        for i in range(3):
            by_hand(i)
        """,
    )
    process = recording.process
    assert len(process["logged"]) == 2000 and process["steps"] == 3
    assert counts(process["ops"])["aten::cumsum"] + process["dropped"] >= 1050
    assert [each.split(":")[0] for each in process["limits"]] == [
        "more than 2000 logged names",
        "more than 1000 threads",
    ]
    assert "more than 1000 threads" in run("stepscope", "report", recording.path).stdout


def closing_check(path, seconds):
    environment = {**os.environ, "STEPSCOPE_CHECK_SECONDS": seconds}
    return run("stepscope", "report", "--closing", path, input="", env=environment).stdout


def test_the_closing_lines_tell_of_a_fault_at_the_end_of_a_long_run(tmp_path):
    recording = record(
        tmp_path,
        LOOP,
        """
        train = with_optimizer(torch.optim.SGD(model.parameters(), lr=0.0))
        for iteration in range(1000):
            train(float("nan") if iteration >= 995 else 0)
        """,
    )
    assert "from step 995" in recording.result.stderr
    # As after the API's stop(), with too little time to get there unless it looks at the end first.
    assert "from step 995" in closing_check(recording.path, "1e-9")


def test_a_closing_check_without_time_does_not_pass_the_run_as_healthy(paused):
    path = paused / "optimizer.stepscope"
    assert closing_check(path, "100").startswith("no warnings in 15 recorded steps\n")
    assert "`stepscope report`" in closing_check(path, "1e-9")
