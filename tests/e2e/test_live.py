"""A real trainer, watched over ZeroMQ and read back from disk."""

import json
import os
import signal
import subprocess
import time

import pytest
from recording import BUILD, PATIENCE_S, Recording, record, run, write_script

# Trains as many steps as each line of its input says.
PACED = """
    import os
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1))
    optimizer = torch.optim.Adam(model.parameters())
    for line in sys.stdin:
        for _ in range(int(line)):
            optimizer.zero_grad()
            model(torch.randn(4, 8)).sum().backward()
            optimizer.step()
        print(os.getpid(), flush=True)
"""


class Trainer:
    def __init__(self, folder):
        self.path = folder / "run.stepscope"
        command = [
            "stepscope",
            "run",
            "--no-gui",
            "--detail",
            "all",
            "-o",
            self.path,
            write_script(folder, PACED),
        ]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
        self.address = next(word for line in self.process.stderr for word in line.split() if "ipc://" in word)

    def train(self, steps):
        self.process.stdin.write(f"{steps}\n")
        self.process.stdin.flush()
        self.pid = int(self.process.stdout.readline())

    def report_with(self, steps, source=None):
        deadline = time.monotonic() + PATIENCE_S
        while True:
            report = json.loads(run("stepscope", "report", source or self.address, "--json").stdout)
            if [process["steps"] for process in report["processes"]] == [steps]:
                return report
            assert time.monotonic() < deadline

    def finish(self):
        self.process.communicate(timeout=PATIENCE_S)
        return Recording(self.path)


@pytest.fixture
def trainer(tmp_path):
    trainer = Trainer(tmp_path)
    yield trainer
    if trainer.process.poll() is None:
        trainer.finish()


def test_a_late_viewer_sees_what_the_saved_capture_holds(trainer, tmp_path):
    trainer.train(150)
    assert not trainer.report_with(150)["complete"]
    trainer.train(50)
    (live,) = trainer.report_with(200)["processes"]
    run("stepscope", "export", trainer.address, "-o", tmp_path / "live.stepscope")
    run("stepscope", "screenshot", trainer.address, "-o", tmp_path / "live.png")
    saved = trainer.finish()

    assert saved.report["complete"]
    assert (tmp_path / "live.png").read_bytes().startswith(b"\x89PNG")
    for key in ("ops", "ranges", "modules", "parameters", "optimizers", "step_history"):
        assert live[key] == saved.process[key] == Recording(tmp_path / "live.stepscope").process[key], key


def test_training_goes_on_while_viewers_are_frozen_or_killed(trainer):
    trainer.train(1)
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "XDG_CONFIG_HOME": str(trainer.path.parent)}
    frozen, killed = (
        subprocess.Popen(["stepscope-viewer", trainer.address], env=environment) for _ in range(2)
    )
    try:
        trainer.train(299)
        trainer.report_with(300)
        frozen.send_signal(signal.SIGSTOP)
        killed.kill()
        trainer.train(1700)
        assert trainer.report_with(2000)["repairs"] == []
        assert trainer.finish().report["complete"]
    finally:
        for viewer in (frozen, killed):
            viewer.kill()
            viewer.wait()


def test_a_killed_trainer_leaves_a_capture_that_says_so(trainer):
    trainer.train(20)
    trainer.report_with(20, trainer.path)
    os.kill(trainer.pid, signal.SIGKILL)
    recording = trainer.finish()
    assert trainer.process.returncode == -signal.SIGKILL
    assert (recording.report["complete"], recording.process["steps"]) == (False, 20)


def test_a_script_that_raises_leaves_a_complete_capture(tmp_path):
    recording = record(tmp_path, PACED, "model(torch.ones(3))", input="5\n", check=False)
    assert recording.result.returncode == 1
    assert recording.result.stderr.count("Traceback") == 1
    assert (recording.report["complete"], recording.process["steps"]) == (True, 5)
    assert {"0", "aten::linear"} <= {span["name"] for span in recording.spans(threw=1)}


def test_detail_frames_in_any_order_give_the_same_report(tmp_path):
    recording = record(tmp_path, PACED, input="600\n", options=["--detail", "all"])
    assert recording.process["spans"] > 10 * 8192  # Many frames.
    reports = set()
    for seed in range(3):
        shuffled = tmp_path / f"shuffled{seed}.stepscope"
        run(BUILD / "test-bin" / "shuffle_capture", recording.path, shuffled, seed)
        reports.add(run("stepscope", "report", shuffled, "--json").stdout)
    assert len({path.read_bytes() for path in tmp_path.glob("shuffled*")}) == 3
    assert reports == {run("stepscope", "report", recording.path, "--json").stdout}
