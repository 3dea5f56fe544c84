"""Runs that are reached through ssh, or over TCP with keys. Every server is the test's own, on loopback."""

import contextlib
import json
import os
import re
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from recording import BUILD, PATIENCE_S, Recording, run, write_script
from ssh_host import SshHost
from test_live import PACED
from trainers import wait_until

CONTENT = ("steps", "spans", "ops", "modules", "parameters", "step_history")


def home_at(folder):
    folder.mkdir()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    return inherited | {"HOME": str(folder)}


def make_key(environment):
    return re.search(r"public key: (\w{64})", run("stepscope", "keys", env=environment).stdout)[1]


def error_of(*words, env):
    result = run("stepscope", *words, check=False, env=env)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    return result.stderr


def content(report):
    return [{key: process[key] for key in CONTENT} for process in report["processes"]]


class Job:
    def __init__(self, folder, environment, *options):
        self.path = folder / "it's a $run.stepscope"
        command = ["stepscope", "run", "--no-gui", "--detail", "all", "-o", self.path, *options]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [*command, write_script(folder, PACED)],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            text=True,
            env=environment,
        )

    def address(self, scheme):
        return next(word for line in self.process.stderr for word in line.split() if scheme in word)

    def train(self, steps):
        print(steps, file=self.process.stdin, flush=True)
        self.pid = int(self.process.stdout.readline())

    def finish(self):
        self.process.communicate(timeout=PATIENCE_S)
        return Recording(self.path)


class Follower:
    """Follows a source to its end, as the window does, and writes each frame that it gets."""

    def __init__(self, source, path, environment):
        self.path = path
        self.process = subprocess.Popen([BUILD / "test-bin" / "follow_source", source, path], env=environment)

    def wait_for_steps(self, steps):
        def has_them():
            result = run("stepscope", "report", self.path, "--json", check=False)
            return result.stdout and [each["steps"] for each in json.loads(result.stdout)["processes"]] == [
                steps
            ]

        wait_until(has_them)

    def finish(self):
        assert self.process.wait(PATIENCE_S) == 0
        return Recording(self.path)


@pytest.fixture
def started():
    """Takes jobs and followers, and ends those that a failed test leaves."""
    everything = []
    yield lambda each: everything.append(each) or each
    for each in everything:
        each.process.kill()
        each.process.wait()


def listening_ports(pid):
    own = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            own.add(os.readlink(link))
    tables = [path for path in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if path.exists()]
    rows = [line.split() for path in tables for line in path.read_text().splitlines()[1:]]
    return [int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


def is_private(path):
    return stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_ssh_finds_the_run_follows_it_across_a_cut_and_opens_it_afterwards(tmp_path, started):
    there = home_at(tmp_path / "home")
    with contextlib.closing(SshHost(tmp_path, there["HOME"])) as host:
        here = host.environment
        assert "not on the PATH there" in error_of("report", "ssh://node", env=here)
        assert "Permission denied" in error_of("report", "ssh://stranger", env=here)

        job = started(Job(tmp_path, there))
        sockets = Path(job.address("ipc://").removeprefix("ipc://")).parent
        job.train(30)
        assert listening_ports(job.pid) == listening_ports(job.process.pid) == []
        assert all(map(is_private, [job.path, *job.path.iterdir(), sockets, *sockets.iterdir()]))

        logins = host.logins
        follower = started(Follower("ssh://node", tmp_path / "followed", here))
        follower.wait_for_steps(30)
        assert host.logins == logins + 1
        host.cut_links()
        job.train(300)
        follower.wait_for_steps(330)
        assert host.logins == logins + 2

        gradient = tmp_path / "gradient.npy"
        fetch = ["stepscope", "export", "ssh://node", "-o", gradient, "--parameter", "0.weight"]
        with subprocess.Popen(fetch, env=here) as fetching:  # A command, which needs a step to answer it.
            wait_until(lambda: job.train(1) or fetching.poll() is not None)
        assert fetching.returncode == 0

        saved = job.finish()
        followed = follower.finish().report
        assert (followed["complete"], followed["repairs"]) == (True, [])
        assert content(followed) == content(saved.report)

        assert "on node, no run is going on" in error_of("report", "ssh://node", env=here)
        assert "No such file" in error_of("report", "ssh://node/~/absent", env=here)
        packed = tmp_path / "packed.stepscope"
        run("stepscope", "export", f"ssh://node{job.path}", "-o", packed, env=here)
        assert Recording(packed).report == saved.report
        assert is_private(packed)


def test_of_several_runs_ssh_names_each(tmp_path, started):
    there = home_at(tmp_path / "home")

    class Idle:
        def __init__(self, name):
            command = ["stepscope", "run", "--no-gui", "-o", tmp_path / name, "--", "cat"]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=there)
            self.process.stdin.write(b"started\n")
            self.process.stdin.flush()
            self.process.stdout.readline()

    for name in ("one", "two"):
        started(Idle(name))
    with contextlib.closing(SshHost(tmp_path, there["HOME"])) as host:
        message = error_of("report", "ssh://node", env=host.environment)
    assert "2 runs" in message and f"{tmp_path}/one, {tmp_path}/two" in message


def test_tcp_serves_only_the_listed_keys(tmp_path, started):
    there, here = home_at(tmp_path / "there"), home_at(tmp_path / "here")
    job_key, viewer_key = make_key(there), make_key(here)
    assert all(map(is_private, (tmp_path / "there").rglob("*")))
    job = started(Job(tmp_path, there, "--listen", "tcp://127.0.0.1:0"))
    address = job.address("tcp://")
    endpoint, key = address.rsplit("/", 1)
    port = int(endpoint.rsplit(":", 1)[1])
    job.train(20)
    assert (key, listening_ports(job.process.pid), listening_ports(job.pid)) == (job_key, [port], [])

    assert f"keys --allow {viewer_key}" in error_of("report", address, env=here)
    assert "another key" in error_of("report", endpoint, env=here)
    with socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_S) as plain:
        plain.sendall(b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"NULL".ljust(52, b"\0"))
        assert len(plain.makefile("rb").read()) <= 64  # ZeroMQ's greeting, and then it hangs up.

    run("stepscope", "keys", "--allow", viewer_key, env=there)
    follower = started(Follower(address, tmp_path / "followed", here))
    follower.wait_for_steps(20)
    shared_home = json.loads(run("stepscope", "report", endpoint, "--json", env=there).stdout)
    assert (shared_home["complete"], shared_home["processes"][0]["steps"]) == (False, 20)
    run("stepscope", "keys", "--revoke", viewer_key, env=there)
    assert "does not allow" in error_of("report", address, env=here)

    job.train(100)
    follower.wait_for_steps(120)
    saved = job.finish()
    followed = follower.finish().report
    assert (followed["complete"], content(followed)) == (True, content(saved.report))


def test_keys_that_are_missing_or_exposed_stop_the_run_before_it_starts(tmp_path):
    home = home_at(tmp_path / "home")
    listen = ["run", "-o", tmp_path / "run", "--listen", "tcp://127.0.0.1:0", "--", "true"]
    assert "run `stepscope keys`" in error_of(*listen, env=home)
    key = make_key(home)
    assert make_key(home) == key
    assert "is not a key" in error_of("keys", "--allow", key[:-1], env=home)
    for name, mode in (("allowed-keys", 0o666), ("secret-key", 0o640)):
        path = tmp_path / "home/.config/stepscope" / name
        path.chmod(mode)
        assert f"{name} is open to other users" in error_of(*listen, env=home)
        path.chmod(0o600)
    run("stepscope", "keys", "--revoke", key, env=home)
    assert "no key may watch" in error_of(*listen, env=home)
    assert not (tmp_path / "run").exists()
