"""A real kernel, whose pyzmq has a libzmq of its own, and cells that are run again."""

import sys

import pytest
from jupyter_client.manager import start_new_kernel
from recording import PATIENCE_S, Recording, run, write_script

MODEL = """
import torch, stepscope
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters())
"""
TRAIN = """
for _ in range(5):
    optimizer.zero_grad()
    model(torch.randn(16, 8)).square().mean().backward()
    optimizer.step()
"""
# Steps reach a viewer a moment after they end.
WATCH = """
import subprocess
while b'"0.weight"' not in subprocess.check_output(["stepscope", "report", "--json", live.address]):
    pass
print("a viewer saw it")
"""


@pytest.fixture
def cell(tmp_path, monkeypatch):
    """Runs a cell, and gives its error if it has one."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    manager, client = start_new_kernel(cwd=str(tmp_path))

    def execute(code):
        return client.execute_interactive(code, timeout=PATIENCE_S)["content"].get("evalue")

    yield execute
    client.stop_channels()
    manager.shutdown_kernel()


def test_a_cell_that_records_can_be_run_again(cell, tmp_path):
    assert cell(MODEL) is None
    for _ in range(3):
        assert cell("with stepscope.capture():" + TRAIN.replace("\n", "\n    ")) is None
    captures = [Recording(path) for path in tmp_path.glob("*.stepscope")]
    assert [each.process["steps"] for each in captures] == [5, 5, 5]
    assert all(len(each.parameters()["0.weight"]["gradient_norms"]) == 5 for each in captures)


def test_a_model_that_is_made_again_continues_its_curves(cell, tmp_path):
    for code in (MODEL, "live = stepscope.start('run.stepscope')", TRAIN, MODEL, TRAIN, TRAIN):
        assert cell(code) is None
    assert cell(WATCH) is None
    assert cell("stepscope.stop()") is None
    recording = Recording(tmp_path / "run.stepscope")
    assert len(recording.parameters()["0.weight"]["gradient_norms"]) == 15
    assert [each["message"] for each in recording.report["findings"] if each["severity"] != "info"] == []


def test_starting_twice_says_what_to_do_and_keeps_the_first(cell, tmp_path):
    assert cell(MODEL + "stepscope.start('run.stepscope')") is None
    assert "call stepscope.stop() first" in cell("stepscope.start('run.stepscope')")
    assert cell(TRAIN + "stepscope.stop()") is None
    assert Recording(tmp_path / "run.stepscope").process["steps"] == 5


def test_a_source_line_is_that_of_the_cell(cell, tmp_path):
    assert cell(MODEL + "stepscope.start('run.stepscope')") is None
    assert cell(TRAIN) is None
    assert cell("stepscope.stop()") is None
    (source,) = {each["source"] for each in Recording(tmp_path / "run.stepscope").spans(name="aten::square")}
    assert "ipykernel_" in source
    assert source.endswith(".py:3")


@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize("zmq_first", [False, True])
def test_either_import_order(tmp_path, zmq_first, is_global):
    use_zmq = f"""
import os
sys.setdlopenflags(os.RTLD_NOW | {"os.RTLD_GLOBAL" if is_global else "os.RTLD_LOCAL"})
import zmq
sys.setdlopenflags(os.RTLD_NOW)
ours, theirs = zmq.Context().socket(zmq.PAIR), zmq.Context().socket(zmq.PAIR)
ours.bind("ipc://pair"), theirs.connect("ipc://pair")
"""
    start = MODEL + "live = stepscope.start('run.stepscope')\n"
    check = """
ours.send(b"hello")
assert theirs.recv() == b"hello"
"""
    parts = (use_zmq, start) if zmq_first else (start, use_zmq)
    result = run(sys.executable, write_script(tmp_path, *parts, TRAIN, check, WATCH), cwd=tmp_path)
    assert result.stdout == "a viewer saw it\n"
    assert Recording(tmp_path / "run.stepscope").process["steps"] == 5
