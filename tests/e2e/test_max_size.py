"""Real training under a size limit that it reaches within seconds."""

import json

import pytest
from recording import Recording, record, run, write_script

LIMIT_BYTES = 1_000_000
STEPS = 3000
NAN_STEP = 400
TRAINING = f"""
import os
model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

def folder_bytes(path):
    total = 0
    for entry in os.scandir(path):
        try:
            total += entry.stat().st_size
        except FileNotFoundError:
            pass
    return total

def train(path):
    most_bytes = 0
    for step in range({STEPS}):
        optimizer.zero_grad()
        loss = model(torch.randn(4, 8)).square().mean()
        if step == {NAN_STEP}:
            loss = loss + torch.log(-loss.detach())
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            most_bytes = max(most_bytes, folder_bytes(path))
    print(json.dumps(most_bytes))
"""


def check(recording):
    assert LIMIT_BYTES / 2 < recording.printed <= LIMIT_BYTES
    assert list(recording.path.glob("*.evicted.*")) and list(recording.path.glob("*.history.*"))
    assert recording.report["complete"] and recording.report["repairs"] == []
    assert recording.process["steps"] == STEPS
    assert recording.process["evicted_detail"] and recording.process["sampled"]
    assert "Evicted" in run("stepscope", "report", recording.path).stdout
    finding = recording.report["findings"][0]
    assert (finding["kind"], finding["step"], finding["op"]) == ("nan_forward", NAN_STEP, "aten::log")


def test_run_keeps_the_steps_and_the_detail_of_an_early_nan(tmp_path):
    train = "train(os.environ['STEPSCOPE_CAPTURE'])"
    recording = record(tmp_path, TRAINING, train, options=["--detail", "all", "--max-size", "1MB"])
    check(recording)

    packed = tmp_path / "packed.stepscope"
    run("stepscope", "export", recording.path, "-o", packed)
    copy = Recording(packed).report
    assert copy["complete"] and copy["findings"] == recording.report["findings"]
    trace = tmp_path / "trace.json"
    run("stepscope", "export", recording.path, "-o", trace)
    assert json.loads(trace.read_text())["traceEvents"]


def test_the_api_takes_the_limit(tmp_path):
    path = tmp_path / "api.stepscope"
    api = f"""
    import stepscope
    try:
        stepscope.start(max_size="plenty")
    except stepscope.CaptureError as error:
        print(error, file=sys.stderr)
    with stepscope.capture({str(path)!r}, detail="all", max_size={LIMIT_BYTES}, findings=False):
        train({str(path)!r})
    """
    result = run("python", write_script(tmp_path, TRAINING, api), cwd=tmp_path)
    assert "plenty is not a size" in result.stderr
    assert list(tmp_path.glob("*.stepscope")) == [path]
    check(Recording(path, result))


@pytest.mark.parametrize(("size", "cause"), [("huge", "is not a size"), ("100", "at least 1MB")])
def test_a_bad_size_is_refused_before_anything_runs(tmp_path, size, cause):
    result = run("stepscope", "run", "--max-size", size, "--", "touch", "ran", check=False, cwd=tmp_path)
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert list(tmp_path.iterdir()) == []
