"""Trainers to be killed, hung and starved. Each is a process of its own, forked from one that has imported
torch, and runs its script to the interpreter's end. Each preloads tests/support/system_faults.cpp."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

from recording import BUILD, NO_DRIVER, PATIENCE_S, Recording, run, write_script

SYSTEM_FAULTS = BUILD / "test-bin" / "libsystem_faults.so"

NURSERY = """
import gc, os, resource, runpy, signal, sys
import stepscope, torch
torch.optim.SGD([torch.ones(1, requires_grad=True)]).step()  # For what it imports.
gc.freeze()  # Which start() would search.
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGINT, signal.default_int_handler)
for line in sys.stdin:
    if child := os.fork():
        print(child, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    os.setpgid(0, 0)
    os.chdir(line.strip())
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_APPEND), descriptor)
    script = runpy.run_path("train.py", run_name="__main__")
    break
"""

TRAINING = """
    import ctypes, itertools, os, threading, time
    import stepscope

    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def train(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            model(torch.randn(4, 8)).sum().backward()
            optimizer.step()

    def start(detail="all"):
        say(address=stepscope.start("run.stepscope", detail=detail, findings=False).address)

    def say(**facts):
        print(json.dumps(facts), flush=True)

    def wait_for(name):
        while not os.path.exists(name):
            time.sleep(0.005)
"""


def wait_until(find):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Trainer:
    def __init__(self, nursery, folder, *parts):
        self.folder = folder
        self.path = folder / "run.stepscope"
        self._nursery = nursery
        self._code = None
        write_script(folder, TRAINING, *parts)
        for name in ("out", "err"):
            (folder / name).touch()
        nursery.stdin.write(f"{folder}\n".encode())
        self.pid = int(nursery.stdout.readline())

    def said(self, key):
        lines = (self.folder / "out").read_text().split("\n")[:-1]
        return [facts[key] for facts in map(json.loads, lines) if key in facts]

    def hear(self, key):
        def find():
            assert "Traceback" not in self.stderr, self.stderr
            return self.said(key)

        return wait_until(find)[-1]

    def tell(self, name):
        (self.folder / name).touch()

    @property
    def stderr(self):
        return (self.folder / "err").read_text()

    @property
    def warnings(self):
        lines = self.stderr.replace(f"stepscope: {NO_DRIVER}\n", "").splitlines()
        return [line for line in lines if line.startswith("stepscope: ") and "recording to" not in line]

    def watch_until(self, holds, on_disk=False):
        """The process in the first report of the run so far of which that holds."""
        address = self.hear("address")

        def find():
            result = run("stepscope", "report", self.path if on_disk else address, "--json", check=False)
            assert result.returncode == 0 or "holds no recording" in result.stderr, result.stderr
            processes = json.loads(result.stdout)["processes"] if result.stdout else []
            return next(filter(holds, processes), None)

        return wait_until(find)

    def wait(self):
        """Its exit code."""
        if self._code is None:
            wait_until(lambda: not os.path.exists(f"/proc/{self.pid}"))
            self._code = int(self._nursery.stdout.readline())
        return self._code

    def finish(self):
        assert self.wait() == 0, self.stderr
        return Recording(self.path)

    def kill(self):
        if self._code is None:
            for kill in (os.kill, os.killpg):
                with contextlib.suppress(ProcessLookupError):
                    kill(self.pid, signal.SIGKILL)
        self.wait()
        return Recording(self.path)


def preloaded():
    return " ".join(filter(None, (os.environ.get("LD_PRELOAD"), str(SYSTEM_FAULTS))))


def start_nursery(temporary_folder):
    # A killed trainer leaves its socket.
    environment = os.environ | {"LD_PRELOAD": preloaded(), "TMPDIR": str(temporary_folder)}
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [sys.executable, "-c", NURSERY], stdin=pipe, stdout=pipe, bufsize=0, env=environment
    )
