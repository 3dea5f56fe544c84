"""What docs/faults.md promises of a real trainer that is killed, hangs, or loses its disk or buffers."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from recording import BUILD, NO_DRIVER, PATIENCE_S, Recording, counts, run
from trainers import Trainer, preloaded, start_nursery, wait_until


@pytest.fixture(scope="module")
def nursery(tmp_path_factory):
    with start_nursery(tmp_path_factory.mktemp("t")) as process:
        yield process


@pytest.fixture
def launch(nursery, tmp_path):
    trainers = []

    def launch(*parts):
        folder = tmp_path / str(len(trainers))
        folder.mkdir()
        trainers.append(Trainer(nursery, folder, *parts))
        return trainers[-1]

    yield launch
    for trainer in trainers:
        trainer.kill()


def opened(process):
    return {item["name"]: item for item in process["open"]}


# Says after each step how long it has run, less what a busy machine has kept its threads waiting.
ENDLESS = """
    def save():
        with stepscope.span("checkpoint"):
            threading.Event().wait()

    def unhindered_s():
        tasks = os.listdir("/proc/self/task")
        waits_ns = (open(f"/proc/self/task/{task}/schedstat").read().split()[1] for task in tasks)
        return time.monotonic() - sum(map(int, waits_ns)) / 1e9

    start()
    threading.Thread(target=save, daemon=True).start()
    while True:
        train(1)
        say(stepped_s=unhindered_s())
        time.sleep(0.01)
"""


def killed_while_training(launch, number):
    trainer = launch(ENDLESS)
    trainer.watch_until(lambda process: "checkpoint" in opened(process))
    steps = len(trainer.said("stepped_s"))
    wait_until(lambda: len(trainer.said("stepped_s")) > steps + 40)
    os.kill(trainer.pid, number)
    assert trainer.wait() == -number
    return Recording(trainer.path), trainer.said("stepped_s")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGABRT])
def test_a_killed_trainer_loses_under_a_quarter_second_and_shows_what_was_open(launch, number):
    # The kernel tells of a wait only once it is over, so the kill may hide one.
    for _ in range(3):
        recording, stepped_s = killed_while_training(launch, number)
        process = recording.process
        assert 0 < process["steps"] <= len(stepped_s) + 1
        lost_s = stepped_s[-1] - stepped_s[min(process["steps"], len(stepped_s) - 1)]
        if lost_s <= 0.25:
            break
    assert lost_s <= 0.25
    assert counts(process["ops"])["aten::relu"] >= process["steps"]
    assert (recording.report["complete"], process["interrupted"]) == (False, False)
    checkpoint = opened(process)["checkpoint"]
    assert checkpoint["begin_us"] + checkpoint["open_us"] > process["step_history"][-1]["begin_us"]
    assert "checkpoint" not in counts(process["ranges"])


def test_ctrl_c_loses_nothing_and_is_named(launch):
    recording, stepped_s = killed_while_training(launch, signal.SIGINT)
    assert (recording.report["complete"], recording.process["interrupted"]) == (False, True)
    assert recording.process["steps"] - len(stepped_s) in (0, 1)
    assert [span["unfinished"] for span in recording.spans(name="checkpoint")] == ["1"]
    assert "interrupted with Ctrl-C" in run("stepscope", "report", recording.path).stdout


# The third layer's operator waits for a byte, and keeps the GIL meanwhile.
HANGING = """
    os.mkfifo("release")
    release = os.open("release", os.O_RDWR)
    library = torch.library.Library("demo", "DEF")
    library.define("hang(Tensor x) -> ()")
    def wait_with_gil(x):
        ctypes.PyDLL(None).read(release, ctypes.create_string_buffer(1), 1)
    library.impl("hang", wait_with_gil, "CompositeExplicitAutograd")

    class Gate(nn.Module):
        hangs = False
        def forward(self, x):
            if self.hangs:
                torch.ops.demo.hang(x.detach())
            return x

    model.append(Gate())
"""


def test_a_hung_operator_shows_live_and_counts_once_it_has_ended(launch):
    trainer = launch(HANGING, "start(); train(3); Gate.hangs = True; train(1); wait_for('go')")
    hung = trainer.watch_until(lambda process: {"forward", "demo::hang"} <= set(opened(process)))
    assert [(item["kind"], item["name"]) for item in hung["open"]] == [
        ("phase", "forward"),
        ("module", "model"),
        ("module", "3"),
        ("operator", "demo::hang"),
    ]
    operator = hung["open"][-1]
    assert operator["inputs"] == "f32[4, 1]" and operator["source"].startswith("train.py:")
    assert hung["steps"] == 3 and "demo::hang" not in counts(hung["ops"])
    later = trainer.watch_until(lambda process: process["open"][-1]["open_us"] > operator["open_us"])

    (trainer.folder / "release").write_text("x")
    ended = trainer.watch_until(lambda process: process["steps"] == 4 and not process["open"])
    (total,) = (each for each in ended["ops"] if each["name"] == "demo::hang")
    assert total["count"] == 1 and total["total_us"] >= later["open"][-1]["open_us"]
    trainer.tell("go")
    assert not trainer.finish().process["interrupted"]


def test_a_trainer_killed_in_a_hang_says_where_in_reports_and_exports(launch, tmp_path):
    trainer = launch(HANGING, "start(); train(3); Gate.hangs = True; train(1)")

    def has_hung_long(process):
        hang = opened(process).get("demo::hang")
        return hang and hang["open_us"] > 2.1e6 + process["step_history"][-1]["duration_us"]

    trainer.watch_until(has_hung_long, on_disk=True)
    recording = trainer.kill()
    text = run("stepscope", "report", recording.path).stdout
    assert "had been in demo::hang at train.py:" in text and f"On thread {trainer.pid} (main)" in text

    run("stepscope", "export", recording.path, "-o", tmp_path / "packed.stepscope")
    assert Recording(tmp_path / "packed.stepscope").process["open"] == recording.process["open"]
    run("stepscope", "export", recording.path, "-o", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    unfinished = {each["name"]: each for each in events if each.get("args", {}).get("finished") is False}
    assert {"demo::hang", "forward", "nn.Module: Gate_0"} <= set(unfinished)
    assert unfinished["demo::hang"]["dur"] == pytest.approx(recording.process["open"][-1]["open_us"])


UNTIL_A_LIGHT_STEP = """
    start("auto")
    is_detailed = ctypes.CDLL(stepscope._native.__file__).ss_detailed
    is_detailed.restype = ctypes.c_bool
    while is_detailed():
        train(1)
"""


def test_a_hang_in_a_light_step_shows_its_phase(launch):
    trainer = launch(HANGING, UNTIL_A_LIGHT_STEP, "say(hangs=True); Gate.hangs = True; train(1)")
    trainer.hear("hangs")
    hung = trainer.watch_until(lambda process: any(item["open_us"] > 1e6 for item in process["open"]))
    assert [(item["kind"], item["name"]) for item in hung["open"]] == [("phase", "forward")]


def test_a_collective_that_a_rank_never_joins_shows_live_in_a_light_step(launch):
    trainer = launch(
        """
        import torch.distributed as dist
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        rank = 0 if os.fork() else 1
        dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
        if rank == 1:
            dist.barrier()
            time.sleep(1000)
        """,
        UNTIL_A_LIGHT_STEP,
        "dist.barrier(); dist.all_reduce(torch.ones(256))",
    )
    hung = trainer.watch_until(lambda process: any("all_reduce" in name for name in opened(process)))
    (call,) = hung["open"]
    assert (call["kind"], call["name"], call["inputs"]) == (
        "collective",
        "all_reduce #2 in default_pg",
        "1.00 KiB",
    )
    trainer.watch_until(lambda process: process["open"][0]["open_us"] > call["open_us"])


# Trains ten steps before the fault and 200 with it.
WITH_A_FAULT = """
    start()
    train(10)
    wait_for("fault")
    train(200)
    wait_for("end")
    train(5)
"""


@pytest.mark.parametrize(
    ("fault", "cause"), [("full", "No space left"), ("removed", "removed"), ("hung", "not responding")]
)
def test_training_the_live_view_and_the_exit_go_on_without_the_disk(launch, fault, cause):
    trainer = launch(WITH_A_FAULT)
    trainer.watch_until(lambda process: process["steps"] == 10, on_disk=True)
    if fault == "removed":
        shutil.rmtree(trainer.path)
    else:
        trainer.tell(f"run.stepscope.{fault}")
    trainer.tell("fault")
    live = trainer.watch_until(lambda process: process["steps"] == 210)
    assert (counts(live["ops"])["aten::relu"], live["dropped"]) == (210, 0)
    trainer.tell("end")
    recording = trainer.finish()
    (warning,) = trainer.warnings
    assert cause in warning
    if fault != "removed":
        assert (recording.report["complete"], recording.process["steps"]) == (False, 10)


def test_run_returns_the_scripts_code_from_a_disk_that_has_hung(tmp_path):
    path = tmp_path / "run.stepscope"
    command = ["stepscope", "run", "--no-gui", "-o", path, "--", "sh", "-c", 'touch "$0.hung"; exit 7', path]
    assert run(*command, check=False, env=os.environ | {"LD_PRELOAD": preloaded()}).returncode == 7


def test_a_limit_on_file_size_sends_the_trainer_no_signal(launch):
    trainer = launch("""
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
        start()
        train(300)
    """)
    assert not trainer.finish().report["complete"]
    (warning,) = trainer.warnings
    assert "File too large" in warning


def test_with_overrun_buffers_shown_plus_dropped_is_what_ran(launch):
    trainer = launch("""
        hold_drain = ctypes.CDLL(None).hold_drain
        parts = [torch.ones([1] * 12)] * 300
        def work(rounds):
            for _ in range(rounds):
                with stepscope.span("join"):
                    torch.cat(parts).sum()

        with stepscope.capture("once.stepscope", detail="all", findings=False):
            work(1)
        start()
        hold_drain(True)
        threads = [threading.Thread(target=work, args=[400]) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        hold_drain(False)
    """)
    process = trainer.finish().process
    assert process["spans"] > 0 and process["dropped"] > 0
    spans_in_round = Recording(trainer.folder / "once.stepscope").process["spans"]
    assert process["spans"] + process["dropped"] == 4 * 400 * spans_in_round


def assert_flat(early, late):
    assert (late["threads"], late["descriptors"]) == (early["threads"], early["descriptors"])
    assert late["heap_bytes"] - early["heap_bytes"] < 200_000
    assert late["mappings"] - early["mappings"] < 20


def test_a_thousand_recordings_from_python_leave_nothing_behind(launch):
    trainer = launch("""
        import gc, shutil
        class Heap(ctypes.Structure):
            _fields_ = [("fields", ctypes.c_size_t * 10)]
        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Heap

        for cycle in range(1000):
            with stepscope.capture("run.stepscope", detail="all", findings=False):
                train(1)
            if cycle in (99, 999):
                gc.collect()
                heap = mallinfo().fields
                say(held={
                    "threads": len(os.listdir("/proc/self/task")),
                    "descriptors": len(os.listdir("/proc/self/fd")),
                    "mappings": len(open("/proc/self/maps").readlines()),
                    "heap_bytes": heap[4] + heap[7],
                    "objects": sys.getallocatedblocks(),
                })
            if cycle < 999:
                shutil.rmtree("run.stepscope")
    """)
    last = trainer.finish()
    early, late = trainer.said("held")
    assert_flat(early, late)
    assert late["objects"] - early["objects"] < 450
    assert (last.report["complete"], last.process["steps"], trainer.warnings) == (True, 1, [])


def test_a_thousand_recordings_from_cpp_leave_nothing_behind(tmp_path):
    result = run(BUILD / "test-bin" / "many_recordings", tmp_path / "run.stepscope")
    assert_flat(*map(json.loads, result.stdout.splitlines()))
    assert result.stderr in ("", f"stepscope: {NO_DRIVER}\n")
    assert Recording(tmp_path / "run.stepscope").process["steps"] == 1


FORKS = """
    for _ in range(2):
        train(1)
        if (child := os.fork()) == 0:
            torch.ones(3).sum()
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.parametrize(
    ("ending", "is_complete"),
    [
        pytest.param("os._exit(0)", False, id="os._exit"),
        pytest.param(
            "threading.Thread(target=ctypes.CDLL(None).exit, args=[0]).start(); time.sleep(1000)",
            False,
            id="exit from a thread",
        ),
        pytest.param(
            "threading.Thread(target=stepscope.stop).start(); train(20)", True, id="stop from a thread"
        ),
        pytest.param(FORKS, True, id="forked children"),
    ],
)
def test_the_exit_does_not_hang(launch, ending, is_complete):
    trainer = launch("start(); train(3); wait_for('end')\n", ending)
    trainer.watch_until(lambda process: process["steps"] == 3, on_disk=True)
    trainer.tell("end")
    recording = trainer.finish()
    assert (recording.report["complete"], trainer.warnings) == (is_complete, [])
    assert "multi-threaded" not in trainer.stderr
    assert recording.process["steps"] >= 3


def test_daemon_threads_in_operators_do_not_hold_up_the_exit(launch):
    trainer = launch("""
        def compute():
            while True:
                torch.ones(8).add(1)
        def block():
            with stepscope.span("blocked"):
                threading.Event().wait()
        start()
        for target in (compute, compute, block):
            threading.Thread(target=target, daemon=True).start()
        train(3)
    """)
    # Torch aborts, with or without us, if such a thread comes back from an operator while Python is exiting.
    assert trainer.wait() in (0, -signal.SIGABRT)
    recording = Recording(trainer.path)
    assert (recording.report["complete"], recording.process["steps"], trainer.warnings) == (True, 3, [])


def test_a_stopped_viewer_holds_up_neither_training_nor_the_exit_and_then_catches_up(launch, tmp_path):
    trainer = launch("start(); train(10); wait_for('stopped'); train(300)")
    followed = tmp_path / "followed.stepscope"
    command = [BUILD / "test-bin" / "follow_run", trainer.hear("address"), followed]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as viewer:
        try:
            assert viewer.stdout.readline()
            viewer.send_signal(signal.SIGSTOP)
            trainer.tell("stopped")
            recording = trainer.finish()
            viewer.send_signal(signal.SIGCONT)
            assert viewer.wait(PATIENCE_S) == 0
        finally:
            viewer.kill()
    assert recording.process["steps"] == 310
    assert Recording(followed).report == recording.report
