"""`stepscope run` as a supervisor: real processes, signals and terminals, and no torch."""

import contextlib
import json
import os
import pty
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

PATIENCE_S = 60

# Prints each signal's name as it takes it, lowest number first, and ends on the highest.
LISTENER = """
    import os, signal, sys
    if "own-group" in sys.argv:
        os.setpgid(0, 0)
    numbers = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN, signal.SIGRTMAX}
    signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    print(os.getpid(), flush=True)
    while (number := signal.sigwait(numbers)) != signal.SIGRTMAX:
        print(signal.Signals(number).name, flush=True)
"""
RECORD_SOMETHING = 'import os; open(os.environ["STEPSCOPE_CAPTURE"] + "/segment", "w").close()\n'


@pytest.fixture(autouse=True)
def empty_working_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("t")))  # A killed supervisor leaves its sockets.
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)


def script(text):
    Path("train.py").write_text(textwrap.dedent(text))
    return "train.py"


def run(*arguments, program="stepscope", **options):
    command = [program, "run", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read_line(stream):
    assert select.select([stream], [], [], PATIENCE_S)[0]
    return stream.readline().decode().strip()


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def helpers_of(supervisor, child):
    """The supervisor's other children, once they have started: the check for faults and the witness."""
    listing = Path(f"/proc/{supervisor.pid}/task/{supervisor.pid}/children")
    wait_until(lambda: len(listing.read_text().split()) > 2)
    return {int(pid) for pid in listing.read_text().split()} - {child}


@contextlib.contextmanager
def listening(*arguments, **options):
    """Runs LISTENER under a supervisor, and gives the supervisor and the listener's ID."""
    command = ["stepscope", "run", script(LISTENER), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0, **options) as supervisor:
        try:
            child = int(read_line(supervisor.stdout))
            helpers_of(supervisor, child)
            yield supervisor, child
        finally:
            supervisor.kill()


def signals_still_to_come(supervisor):
    supervisor.send_signal(signal.SIGRTMAX)
    rest = supervisor.communicate(timeout=PATIENCE_S)[0].decode().split()
    assert supervisor.returncode == 0
    return rest


def test_arguments_streams_and_exit_code_are_the_scripts():
    script("""
        import sys
        print(sys.argv, sys.stdin.read())
        sys.exit(7)
    """)
    arguments = ["train.py", "-o", "x", "--detail", "--", "", "two words", "--help"]
    result = run("--no-gui", *arguments, input="typed")
    assert (result.returncode, result.stdout) == (7, f"{arguments} typed\n")


def test_the_command_is_told_where_to_record(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", "mine")
    monkeypatch.setenv("STEPSCOPE_DETAIL", "stale")
    result = run("-o", "out.stepscope", "--detail=all", "--", "env", "-0")
    variables = dict(entry.split("=", 1) for entry in result.stdout.split("\0") if entry)
    boot = Path(shutil.which("stepscope")).resolve().parents[1] / "python/stepscope/_boot"
    assert variables["PYTHONPATH"] == f"{boot}:mine"
    assert variables["STEPSCOPE_DETAIL"] == "all"
    assert variables["STEPSCOPE_CAPTURE"] == str(tmp_path / "out.stepscope")
    assert f"recording to {variables['STEPSCOPE_CAPTURE']}\n" in result.stderr
    assert f"ipc://{variables['STEPSCOPE_SOCKETS']}/" in result.stderr
    assert not Path(variables["STEPSCOPE_SOCKETS"]).exists()


def test_the_command_inherits_our_mask_dispositions_and_descriptors():
    def prepare():
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    for probe in (["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        for setup in (None, prepare):
            direct = subprocess.check_output(probe, preexec_fn=setup, text=True)
            result = run("--", *probe, preexec_fn=setup)
            assert (result.returncode, result.stdout) == (0, direct)


def test_a_command_that_records_nothing_says_so_and_leaves_nothing():
    result = run("--", "true")
    assert (result.returncode, result.stdout) == (0, "")
    assert "nothing was recorded" in result.stderr
    assert not list(Path().iterdir())


# A segment of a terabyte that takes no room on disk.
RECORD_ENDLESSLY = """
    import os
    with open(os.environ["STEPSCOPE_CAPTURE"] + f"/{1:016}.summary.{0:010}.frames", "w") as segment:
        segment.truncate(1 << 40)
    raise SystemExit(7)
"""


def test_the_check_for_faults_is_quick_however_long_the_capture():
    result = run("-o", "long.stepscope", script(RECORD_ENDLESSLY))
    shutil.rmtree("long.stepscope")
    assert (result.returncode, result.stdout) == (7, "")
    assert "only part of the capture was checked" in result.stderr


def test_the_check_for_faults_can_be_interrupted_and_the_exit_code_stays(monkeypatch):
    monkeypatch.setenv("STEPSCOPE_CHECK_SECONDS", "1000")
    command = ["stepscope", "run", "-o", "long.stepscope", script(RECORD_ENDLESSLY)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as supervisor:
        # The address goes once the command has ended.
        wait_until(lambda: list(Path("long.stepscope").glob("*.frames")))
        wait_until(lambda: not Path("long.stepscope/live-address").exists())
        supervisor.send_signal(signal.SIGINT)
        stderr = supervisor.communicate(timeout=PATIENCE_S)[1]
    shutil.rmtree("long.stepscope")
    assert supervisor.returncode == 7
    assert "cut short" in stderr and "for a report:" in stderr


def test_the_closing_lines_can_be_pasted(tmp_path):
    result = run("-o", "it's a run", script(RECORD_SOMETHING))
    suggestion = result.stderr.partition("for a report:")[2]
    assert shlex.split(suggestion) == ["stepscope", "report", str(tmp_path / "it's a run")]
    assert [path.name for path in Path("it's a run").iterdir()] == ["segment"]


def test_each_run_gets_a_new_capture_named_after_the_script():
    run(script(RECORD_SOMETHING))
    run("--", sys.executable, "-u", "train.py")
    assert len(list(Path().glob("train*.stepscope"))) == 2


def test_it_listens_at_the_given_address_while_the_command_runs(tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    result = run("--listen", f"ipc://{path}", "--", "test", "-S", path)
    assert result.returncode == 0
    assert f"ipc://{path}\n" in result.stderr
    assert not path.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "name a script"),
        ("--", "name a script"),
        ("missing.py", "missing.py"),
        ("python train.py", "put `--` before it"),
        ("-- no-such-program", "no-such-program"),
        ("-- ./train.py", "leave out `--`"),
        ("--frobnicate train.py", "--frobnicate"),
        ("--detail some train.py", "auto or all"),
        ("-o", "-o needs a value"),
        ("-o '' train.py", "-o needs a value"),
        ("-o -- true", "-o needs a value"),
        ("-o taken train.py", "taken"),
        ("-o train.py train.py", "train.py"),
        ("-o train.py/inside train.py", "train.py/inside"),
        ("--listen nonsense train.py", "nonsense"),
        ("--listen ipc://train.py train.py", "train.py"),
        ("--listen ipc://missing/socket train.py", "missing"),
    ],
)
def test_bad_usage_is_one_line_and_nothing_happens(arguments, cause):
    text = 'open("started", "w")'
    script(text)
    Path("taken").mkdir()
    result = run(*shlex.split(arguments))
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert sorted(path.name for path in Path().rglob("*")) == ["taken", "train.py"]
    assert Path("train.py").read_text() == text


def test_an_address_in_use_is_refused_and_left_alone():
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind("busy")
        server.listen()
        assert run("--listen", "ipc://busy", "--", "true").returncode == 2
        assert client.connect_ex("busy") == 0


def test_a_program_that_cannot_start_leaves_nothing():
    Path("launch").write_text("#!/no/such/interpreter\n")
    Path("launch").chmod(0o755)
    result = run("--", "./launch")
    assert result.returncode == 2 and "cannot start ./launch" in result.stderr
    assert list(Path().iterdir()) == [Path("launch")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL, signal.SIGSEGV, signal.SIGPIPE])
def test_it_dies_by_the_commands_signal_after_cleaning_up(number):
    script(f"""
        import os, resource, signal
        print(os.environ["STEPSCOPE_SOCKETS"], end="", flush=True)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if {number} != signal.SIGKILL:
            signal.signal({number}, signal.SIG_DFL)
        signal.raise_signal({number})
    """)
    result = run("train.py")
    assert result.returncode == -number
    assert not Path(result.stdout).exists()


def test_a_closed_stderr_does_not_disturb_the_command():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed:
        command = ["stepscope", "run", "--", "sh", "-c", "sleep 0.3; exit 5"]
        assert subprocess.run(command, stderr=closed, timeout=PATIENCE_S).returncode == 5


@pytest.mark.parametrize("arguments", [(), ("own-group",)])
def test_each_signal_arrives_once_whether_sent_to_the_supervisor_or_its_group(arguments):
    with listening(*arguments, process_group=0) as (supervisor, _):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGRTMIN):
            for send in (os.kill, os.killpg):
                send(supervisor.pid, number)
                assert read_line(supervisor.stdout) == number.name
        assert signals_still_to_come(supervisor) == []


def test_a_signal_sent_by_name_would_miss_the_helper():
    with listening() as (supervisor, child):
        helpers = helpers_of(supervisor, child)
        (helper,) = [pid for pid in helpers if "--closing" not in Path(f"/proc/{pid}/cmdline").read_text()]
        for name in ("comm", "cmdline"):
            wait_until(lambda name=name: "stepscope" not in Path(f"/proc/{helper}/{name}").read_text())


def test_ctrl_c_and_a_hang_up_on_the_terminal_arrive_once():
    keyboard, terminal = pty.openpty()
    take_terminal = lambda: os.close(os.open(os.ttyname(terminal), os.O_RDWR))  # noqa: E731
    with listening(start_new_session=True, preexec_fn=take_terminal) as (supervisor, _):
        os.close(terminal)
        for _ in range(3):
            os.write(keyboard, b"\x03")
            assert read_line(supervisor.stdout) == "SIGINT"
        os.close(keyboard)
        assert signals_still_to_come(supervisor) == ["SIGHUP"]


@pytest.mark.parametrize(
    ("send_stop", "stop", "send_continue"),
    [
        (os.killpg, signal.SIGTSTP, os.killpg),
        (os.kill, signal.SIGTSTP, os.kill),
        (os.killpg, signal.SIGSTOP, os.kill),
    ],
)
def test_the_job_stops_and_continues_as_one(send_stop, stop, send_continue):
    with listening(process_group=0) as (supervisor, child):
        send_stop(supervisor.pid, stop)
        wait_until(lambda: state_of(supervisor.pid) == state_of(child) == "T")
        send_continue(supervisor.pid, signal.SIGCONT)
        wait_until(lambda: state_of(child) != "T")
        assert signals_still_to_come(supervisor) == []


def test_killing_the_supervisor_leaves_no_process():
    with listening() as (supervisor, child):
        processes = {child, *helpers_of(supervisor, child)}
        supervisor.kill()
        wait_until(lambda: all(state_of(pid) == "Z" for pid in processes))


def install_beside_viewer(viewer_text):
    """A copy of the program, which finds the given script where the viewer would be."""
    Path("bin").mkdir()
    Path("python").symlink_to(Path(shutil.which("stepscope")).parents[1] / "python")
    if viewer_text is not None:
        Path("bin/stepscope-viewer").write_text(f"#!{sys.executable}\n{textwrap.dedent(viewer_text)}")
        Path("bin/stepscope-viewer").chmod(0o755)
    return shutil.copy(shutil.which("stepscope"), "bin")


REPORTING_VIEWER = """
    import json, os, signal, sys
    streams = {name: os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")}
    seen = {
        "pid": os.getpid(),
        "session": os.getsid(0),
        "arguments": sys.argv[1:],
        "streams": [path for name, path in streams.items() if os.path.lexists(f"/proc/self/fd/{name}")],
        "advertised": bool(os.listdir(sys.argv[1])),
    }
    with open("partial", "w") as file:
        json.dump(seen, file)
    os.rename("partial", "viewer.json")
    signal.alarm(120)
    signal.pause()
"""


def test_the_viewer_is_detached_and_stays_open(monkeypatch, tmp_path):
    monkeypatch.setenv("DISPLAY", "unused")
    program = install_beside_viewer(REPORTING_VIEWER)
    wait_for_viewer = ("sh", "-c", "until test -e viewer.json; do sleep 0.02; done")
    with Path("inherited").open("w") as inherited:
        result = run("-o", "out", "--", *wait_for_viewer, program=program, pass_fds=[inherited.fileno()])
    seen = json.loads(Path("viewer.json").read_text())
    assert state_of(seen["pid"]) != "Z"
    os.kill(seen["pid"], signal.SIGTERM)
    wait_until(lambda: state_of(seen["pid"]) == "Z")
    assert result.returncode == 0
    assert seen["arguments"] == [str(tmp_path / "out")] and seen["advertised"]
    assert seen["session"] == seen["pid"]
    assert seen["streams"] == ["/dev/null"] * 3


@pytest.mark.parametrize(("options", "display"), [(["--no-gui"], "unused"), ([], "")])
def test_no_viewer_starts_unwanted_or_without_a_display(monkeypatch, options, display):
    monkeypatch.setenv("DISPLAY", display)
    program = install_beside_viewer(None)
    Path("bin/stepscope-viewer").touch(0o644)  # An attempt to start it would be reported.
    result = run(*options, "--", "true", program=program)
    assert result.returncode == 0 and "window" not in result.stderr


@pytest.mark.parametrize("viewer_text", [None, "raise SystemExit(3)"], ids=["missing", "failing"])
def test_a_broken_viewer_is_reported_and_the_command_goes_on(monkeypatch, viewer_text):
    monkeypatch.setenv("DISPLAY", "unused")
    program = install_beside_viewer(viewer_text)
    command = [program, "run", "--", "/bin/cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, bufsize=0, env={**os.environ, "PATH": ""}, **pipes) as supervisor:
        assert "window" in [read_line(supervisor.stderr) for _ in range(3)][-1]
        assert supervisor.communicate(b"alive", timeout=PATIENCE_S)[0] == b"alive"
    assert supervisor.returncode == 0
