"""The Python package and the C++ header."""

import os
import sys

import pytest
from recording import BUILD, Recording, counts, own_lines, record, record_command, run, write_script

TRAIN = """
    import stepscope
    model = nn.Sequential(nn.Linear(4, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    def train():
        optimizer.zero_grad()
        loss = model(torch.ones(4)).sum()
        loss.backward()
        optimizer.step()
        return loss
"""


def run_script(folder, *parts, **options):
    return run("python", write_script(folder, *parts), cwd=folder, **options)


def test_capture_records_only_its_block_and_can_be_repeated(tmp_path):
    result = run_script(
        tmp_path,
        TRAIN,
        """
        stepscope.log("early", 1); stepscope.step(); stepscope.watch(model); stepscope.stop()
        with stepscope.span("early"):
            train()
        with stepscope.capture("first.stepscope") as capture:
            assert capture.path.endswith("/first.stepscope") and capture.address.startswith("ipc://")
            stepscope.watch(model, optimizer, name="student")
            for step in range(3):
                with stepscope.span("iteration"):
                    loss = train()
                stepscope.log("number", step * 10)
                stepscope.log("tensor", loss)
            stepscope.log("text", "not a number")
        train()
        stepscope.start("second.stepscope", detail="all")
        for _ in range(120):
            train()
        """,
    )
    first, second = Recording(tmp_path / "first.stepscope"), Recording(tmp_path / "second.stepscope")
    assert own_lines(result.stderr) == []
    assert result.stderr.count("log('text')") == 1
    assert (first.process["steps"], counts(first.process["ranges"])["iteration"]) == (3, 3)
    assert list(first.parameters("student")) == ["0.weight", "0.bias"]
    assert first.process["optimizers"][0]["name"] == "student"
    logged = first.process["logged"]
    assert logged.keys() == {"number", "tensor"}
    assert [(each["step"], each["value"]) for each in logged["number"]] == [(0, 0), (1, 10), (2, 20)]
    assert [each["value"] for each in logged["tensor"]] == [
        step["loss"] for step in first.process["step_history"]
    ]
    assert "aten::item" not in counts(first.process["ops"])
    assert second.report["complete"]
    assert second.process["detailed_steps"] == [[0, 119]]


def test_step_overrides_the_inferred_steps_and_capture_joins_stepscope_run(tmp_path):
    recording = record(
        tmp_path,
        TRAIN,
        """
        with stepscope.capture():
            for _ in range(4):
                train(); train(); train()
                stepscope.step()
        train(); stepscope.step()
        """,
    )
    assert recording.process["steps"] == 5
    assert [len(recording.spans(name="aten::linear", step=step)) for step in range(5)] == [3, 3, 3, 3, 1]


def test_annotations_do_not_break_a_compiled_graph(tmp_path):
    recording = record(
        tmp_path,
        """
        import stepscope
        @torch.compile(fullgraph=True, backend="eager")
        def function(x):
            with stepscope.span("inside"):
                stepscope.log("inside", x.sum())
                return x.sin()
        function(torch.ones(2))
        """,
    )
    assert own_lines(recording.result.stderr) == []
    assert recording.spans(name="aten::sin")


def test_an_existing_capture_is_refused_and_left_alone(tmp_path):
    (tmp_path / "taken.stepscope").write_text("precious")
    result = run_script(tmp_path, "import stepscope; stepscope.start('taken.stepscope')", check=False)
    assert "CaptureError" in result.stderr.splitlines()[-1]
    assert "taken.stepscope" in result.stderr.splitlines()[-1]
    assert (tmp_path / "taken.stepscope").read_text() == "precious"


def test_a_torch_that_is_too_old_is_not_recorded_and_training_goes_on(tmp_path):
    result = run_script(
        tmp_path,
        TRAIN,
        """
        torch.version.__version__ = "2.7.1"
        with stepscope.capture("run.stepscope"):
            train()
        print("libstepscope_torch" in open("/proc/self/maps").read())
        """,
    )
    assert result.stdout == "False\n"
    (message,) = result.stderr.splitlines()
    assert "torch 2.7.1 is too old" in message
    assert not (tmp_path / "run.stepscope").exists()


def test_the_users_sitecustomize_and_search_path_are_kept(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("MINE = True")
    script = write_script(
        tmp_path,
        "import sitecustomize; print(sitecustomize.MINE, sys.path, type(torch.__loader__), torch.ones(1))",
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    recording = record_command(tmp_path, script, env=environment)
    assert recording.result.stdout == run("python", script, env=environment).stdout
    assert recording.spans(name="aten::ones")


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_loader_workers_are_not_shown_as_processes(tmp_path, start_method):
    recording = record(
        tmp_path,
        f"""
        if __name__ == "__main__":
            data = torch.utils.data.TensorDataset(torch.arange(8.0))
            loader = torch.utils.data.DataLoader(
                data, 2, num_workers=1, multiprocessing_context="{start_method}")
            print(json.dumps(sum(x.sum().item() for (x,) in loader)))
        """,
    )
    assert recording.printed == 28
    assert recording.report["complete"]
    assert counts(recording.process["ops"])["aten::item"] == 4 + 1  # The loader draws a seed.


@pytest.mark.skipif(sys.version_info < (3, 12), reason="3.11 never warns")
def test_fork_warns_about_the_scripts_threads_but_not_about_ours(tmp_path):
    recording = record(
        tmp_path,
        """
        import os, threading
        def fork():
            if os.fork() == 0:
                torch.ones(3).cumsum(0)
                os._exit(0)
            os.wait()
        fork()
        print("now with a thread", file=sys.stderr)
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        fork()
        """,
    )
    first, second, *_ = own_lines(recording.result.stderr)
    assert (first, "is multi-threaded" in second) == ("now with a thread", True)
    assert recording.report["processes"] == []


def test_a_libtorch_program_is_recorded_through_the_header(tmp_path):
    recording = record_command(tmp_path, "--", "libtorch_mlp", 110, env=os.environ | {"OMP_NUM_THREADS": "1"})
    process = recording.process
    assert recording.report["complete"]
    assert (process["steps"], process["detailed_steps"]) == (110, [[0, 99]])
    assert {path: module["calls"] for path, module in recording.modules("Classifier").items()} == {
        "": 100,
        "hidden": 100,
        "out": 100,
    }
    weight = recording.parameters()["out.weight"]
    assert weight["gradient_norms"]["109"] == pytest.approx(
        float(recording.result.stdout.split()[-1]), rel=1e-4
    )
    assert weight["state_tensor_ids"].keys() == {"exp_avg", "exp_avg_sq"}
    assert recording.spans(kind="backward_node", parameter="out.weight", step=5)
    assert process["optimizers"][0]["groups"][0]["lr"] == 0.01
    assert counts(process["ranges"]) == {"make batch": 100}
    assert [point["step"] for point in process["logged"]["accuracy"]] == list(range(110))
    assert all(step["phases_us"]["optimizer"] > 0 and step["loss"] > 0 for step in process["step_history"])
    assert not weight["removed"]


def test_a_libtorch_program_needs_only_to_name_its_model(tmp_path):
    recording = record_command(tmp_path, "--", BUILD / "test-bin" / "plain_libtorch")
    norms = [float(line) for line in recording.result.stdout.split()]
    assert recording.process["steps"] == len(norms) == 120
    assert list(recording.parameters()["weight"]["gradient_norms"].values()) == pytest.approx(norms, rel=1e-4)
    assert all(step["phases_us"]["backward"] > 0 for step in recording.process["step_history"])


def test_a_libtorch_program_keeps_its_steps_when_backward_runs_on_a_thread_for_the_gpu(tmp_path):
    recording = record_command(tmp_path, "--", BUILD / "test-bin" / "plain_libtorch", "worker")
    norms = [float(line) for line in recording.result.stdout.split()]
    assert recording.process["steps"] == len(norms) == 120
    assert list(recording.parameters()["weight"]["gradient_norms"].values()) == pytest.approx(norms, rel=1e-4)
    for step in recording.process["step_history"]:
        assert step["phases_us"]["forward"] > 0 and step["phases_us"]["backward"] > 0


def test_a_libtorch_program_pauses_and_takes_a_size_limit(tmp_path):
    program = BUILD / "test-bin" / "plain_libtorch"
    assert "at least 1MB" in run(program, "pause", "100", check=False, cwd=tmp_path).stderr
    norms = [float(line) for line in run(program, "pause", "5MB", cwd=tmp_path).stdout.split()]
    (path,) = tmp_path.glob("*.stepscope")
    recording = Recording(path)
    assert (recording.process["steps"], recording.process["unrecorded_steps"]) == (100, 20)
    recorded = list(recording.parameters()["weight"]["gradient_norms"].values())
    assert recorded == pytest.approx(norms[:10] + norms[30:], rel=1e-4)


def test_a_libtorch_program_records_by_itself(tmp_path):
    run("libtorch_mlp", 3, cwd=tmp_path)
    (path,) = tmp_path.glob("*.stepscope")
    assert Recording(path).process["steps"] == 3
