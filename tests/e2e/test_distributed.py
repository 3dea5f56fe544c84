"""Real gloo ranks on loopback."""

import contextlib
import json
import math
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
from recording import BUILD, PATIENCE_S, Recording, counts, record, record_command, run
from ssh_host import SshHost

JOBS = Path(__file__).parent / "distributed"
SKEW_S = 1000
SKEWED = ("unshare", "--user", "--map-root-user", "--time", "--monotonic", str(SKEW_S), "--fork")


@pytest.fixture(scope="module", autouse=True)
def loopback():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        yield


def report(*sources):
    return json.loads(run("stepscope", "report", *sources, "--json").stdout)


def parameters(process, model):
    return {each["path"]: each for each in process["parameters"] if each["model"] == model}


@pytest.fixture(scope="module")
def spawned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spawned")
    return record_command(folder, JOBS / "collectives.py", folder / "store")


def test_spawned_ranks_know_their_place(spawned):
    processes = spawned.report["processes"]
    assert [(each["rank"], each["world_size"]) for each in processes] == [(0, 2), (1, 2)]
    assert [each["clock"] for each in processes] == [
        {"basis": "same_clock", "offset_us": 0, "uncertainty_us": 0}
    ] * 2
    groups = processes[1]["collectives"]["groups"]
    alone = None if version("torch").startswith("2.8.") else [1]  # That one does not tell.
    assert [(each["ranks"], each["backend"]) for each in groups] == [([0, 1], "gloo"), (alone, "gloo")]


def test_collectives_have_their_sizes_and_match_across_ranks(spawned):
    def listed(rank):
        calls = spawned.report["processes"][rank]["collectives"]["newest"]
        keys = ("kind", "group", "sequence", "peer", "input_bytes", "output_bytes")
        return [tuple(call[key] for key in keys) for call in calls]

    shared = [
        ("barrier", "0", 1, None, 0, 0),
        ("all_reduce", "0", 2, None, 24, 24),
        ("broadcast", "0", 3, 1, 24, 24),
        ("all_gather", "0", 4, None, 24, 48),
        ("reduce_scatter", "0", 5, None, 48, 24),
        ("all_to_all", "0", 6, None, 24, 24),
    ]
    after = ("all_reduce", "0", 7, None, 24, 24)
    assert listed(0)[:9] == [*shared, ("send", "0", 1, 1, 24, 0), ("send", "0", 2, 1, 8, 0), after]
    received = [("recv", "0", 1, 0, 0, 24), ("recv", "0", None, None, 0, 8)]
    assert listed(1)[:10] == [*shared, *received, ("all_reduce", "1", 1, None, 4, 4), after]
    assert (
        listed(0)[9:-1]
        == listed(1)[10:]
        == [("all_reduce", "0", 8 + step, None, 16, 16) for step in range(106)]
    )


def test_no_collective_completes_before_every_rank_has_begun_it(spawned):
    first, second = (each["collectives"]["newest"] for each in spawned.report["processes"])
    assert {call["state"] for call in first[:-1] + second} == {"completed"}
    assert (first[-1]["state"], first[-1]["input_bytes"]) == ("failed", 20)
    for mine, theirs in zip(first[9:-1], second[10:], strict=True):
        assert mine["begin_us"] + mine["duration_us"] >= theirs["begin_us"]
        assert theirs["begin_us"] + theirs["duration_us"] >= mine["begin_us"]


def test_a_collective_that_hangs_in_a_light_step_shows_while_it_does(spawned):
    waiting = json.loads(spawned.path.with_name("while_hung.json").read_text())["processes"][0]
    hung = waiting["collectives"]["newest"][-1]
    assert (hung["state"], hung["step"], hung["duration_us"]) == ("open", 106, None)


def test_light_steps_have_their_time_in_collectives(spawned):
    for process in spawned.report["processes"]:
        light = [step for step in process["step_history"] if step["detail"] == "light"]
        durations = {call["step"]: call["duration_us"] for call in process["collectives"]["newest"]}
        assert light
        assert [step["collective_us"] for step in light] == pytest.approx(
            [durations[step["step"]] for step in light]
        )


def test_operators_of_collectives_are_counted_as_torch_profiler_counts_them(spawned):
    process = spawned.report["processes"][0]
    ours = {name: count for name, count in counts(process["ops"]).items() if name.startswith("c10d::")}
    # These two come after the profiler has stopped.
    ours["c10d::allreduce_"] -= sum(last - first + 1 for first, last in process["detailed_steps"])
    ours.pop("c10d::reduce_", None)
    assert ours == {name: count for name, count in spawned.printed.items() if name.startswith("c10d::")}
    assert sum(ours.values()) == 9


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    launcher = ("python", "-m", "torch.distributed.run", "--nproc-per-node=4", "--local-addr=127.0.0.1")
    rendezvous = ("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0")
    return record_command(
        tmp_path_factory.mktemp("sharded"), "--", *launcher, *rendezvous, JOBS / "sharded.py"
    )


@pytest.mark.parametrize("model", ["ddp", "fsdp", "hybrid", "tensor_parallel"])
def test_every_rank_reports_the_norms_of_the_unsharded_model(sharded, model):
    expected = sharded.printed[model]
    assert [each["rank"] for each in sharded.report["processes"]] == [0, 1, 2, 3]
    for process in sharded.report["processes"]:
        assert process["missing_shards"] is None
        found = parameters(process, model)
        assert found.keys() == expected.keys()
        for path, norms in expected.items():
            assert list(found[path]["gradient_norms"].values())[:3] == pytest.approx(norms, rel=1e-5), path
            assert not found[path]["removed"]
            if model == "fsdp":
                assert list(found[path]["gradient_norms_before_clipping"].values()) == pytest.approx(
                    norms, rel=1e-5
                )


def test_placements_tell_replicas_from_shards_and_independent_models(sharded):
    process = sharded.report["processes"][1]

    def placement(model, path):
        found = parameters(process, model)[path]["placement"]
        return found and (found["shard_ranks"], found["replica_ranks"])

    assert placement("ddp", "up.weight") == ([], [0, 1, 2, 3])
    assert placement("fsdp", "up.weight") == ([0, 1, 2, 3], [])
    assert placement("hybrid", "up.weight") == ([0, 1], [1, 3])
    assert placement("tensor_parallel", "up.weight") == ([0, 1, 2, 3], [])
    assert placement("tensor_parallel", "down.bias") == ([1, 3], [0, 1])
    assert placement("alone", "up.weight") is None
    assert {each["class"] for each in process["modules"] if each["model"] == "fsdp"} == {"Net", "Linear"}


def test_a_partial_gradient_has_no_norm_and_a_replicated_one_counts_once(sharded):
    found = parameters(sharded.report["processes"][2], "Placed")
    assert found["partial"]["placement"]["partial"]
    assert (found["partial"]["gradient_norms"], len(found["partial"]["gradient_unreadable_steps"])) == ({}, 1)
    assert list(found["replicated"]["gradient_norms"].values()) == pytest.approx([math.sqrt(4 * 3.0**2)])


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """Two `stepscope run`s into one folder. The second's monotonic clock is ahead, where that is allowed."""
    folder = tmp_path_factory.mktemp("nodes")
    path = folder / "job.stepscope"
    skewed = SKEWED if run("sh", "-c", " ".join((*SKEWED, "true")), check=False).returncode == 0 else ()
    supervisor = ("stepscope", "run", "--no-gui", "--join", "-o", path, "--")
    started = [
        subprocess.Popen(
            [*supervisor, *prefix, "python", JOBS / "node.py", str(rank), folder / "store"],
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank, prefix in enumerate([(), skewed])
    ]
    try:
        printed = [json.loads(each.communicate(timeout=PATIENCE_S)[0]) for each in started]
    finally:
        for each in started:
            each.kill()
    return Recording(path), printed


def test_nodes_that_join_one_folder_give_one_capture(nodes):
    recording, printed = nodes
    assert recording.report["complete"]
    assert [each["kind"] for each in recording.report["findings"] if each["kind"] != "straggler"] == []
    assert not list(recording.path.glob("live-address*"))
    for process, own in zip(recording.report["processes"], printed, strict=True):
        norms = parameters(process, "Net")["weight"]["gradient_norms"]
        assert list(norms.values()) == pytest.approx(own["norms"], rel=1e-6)


def test_ssh_gives_every_rank_of_a_joined_folder(nodes, tmp_path):
    recording, _ = nodes
    with contextlib.closing(SshHost(tmp_path, tmp_path)) as host:
        host.remote_environment["PATH"] += f":{BUILD}/bin"
        remote = run("stepscope", "report", f"ssh://node{recording.path}", "--json", env=host.environment)
    assert json.loads(remote.stdout)["processes"] == recording.report["processes"]


def test_a_skewed_clock_is_aligned_within_the_stated_uncertainty(nodes):
    recording, printed = nodes
    if printed[1]["clock_ahead_of_wall_s"] - printed[0]["clock_ahead_of_wall_s"] < SKEW_S / 2:
        pytest.skip("time namespaces are not allowed here")
    clock = recording.report["processes"][1]["clock"]
    assert clock["basis"] == "collectives"
    assert abs(clock["offset_us"] + SKEW_S * 1e6) <= clock["uncertainty_us"] < SKEW_S * 1e6 / 10
    assert "aligned with rank 0's to within" in run("stepscope", "report", recording.path).stdout

    began_ns = [int(row["begin_ns"]) for row in recording.spans(name="c10d::_reduce_scatter_base_")]
    assert began_ns == sorted(began_ns)
    assert max(began_ns) < SKEW_S * 1e9 / 2
    run("stepscope", "export", recording.path, "-o", recording.path.with_name("job.json"))
    exported = [
        json.loads(recording.path.with_name(name).read_text()) for name in ("job.json", "job.rank1.json")
    ]
    last_us = [
        max(event["ts"] for event in trace["traceEvents"] if event["name"] == "c10d::_reduce_scatter_base_")
        for trace in exported
    ]
    last_ns = [
        max(int(row["begin_ns"]) for row in recording.spans(name="c10d::_reduce_scatter_base_", rank=rank))
        for rank in (0, 1)
    ]
    assert last_us[1] - last_us[0] == pytest.approx((last_ns[1] - last_ns[0]) / 1000, abs=0.01)


def test_nodes_with_folders_of_their_own_merge_when_opened_together(nodes, tmp_path):
    recording, printed = nodes
    for segment in recording.path.glob("*.frames"):
        folder = tmp_path / segment.name.partition(".")[0]
        folder.mkdir(exist_ok=True)
        (folder / segment.name).write_bytes(segment.read_bytes())
    first, second = tmp_path.iterdir()

    for process in report(first, second)["processes"]:
        norms = parameters(process, "Net")["weight"]["gradient_norms"]
        assert list(norms.values()) == pytest.approx(printed[0]["norms"], rel=1e-6)

    (alone,) = report(first)["processes"]
    # The first step is read at the end of its backward pass too.
    assert alone["missing_shards"] == {"readings": 12 + 1, "ranks": [1 - alone["rank"]]}
    assert parameters(alone, "Net")["weight"]["gradient_norms"] == {}
    assert {step["gradient_norm"] for step in alone["step_history"]} == {None}
    assert f"the shards of rank {1 - alone['rank']} are missing" in run("stepscope", "report", first).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("-o", "job"), "already exists"),
        (("--join",), "--join needs -o"),
        (("--join", "-o", "notes"), "is not a capture"),
        (("--join", "-o", "notes/mine.txt"), "is not a capture"),
    ],
)
def test_joining_is_asked_for_and_only_of_captures(tmp_path, options, message):
    (tmp_path / "job").mkdir()
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/mine.txt").write_text("mine")
    result = run("stepscope", "run", "--no-gui", *options, "--", "true", check=False, cwd=tmp_path)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["job", "mine.txt", "notes"]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_persistent_workers_add_nothing_to_the_capture(tmp_path, start_method):
    recording = record(
        tmp_path,
        f"""
        class Squares(torch.utils.data.Dataset):
            def __len__(self):
                return 8
            def __getitem__(self, index):
                return torch.ones(index + 1).cumsum(0)[-1:]

        if __name__ == "__main__":
            loader = torch.utils.data.DataLoader(
                Squares(), 2, num_workers=1, persistent_workers=True,
                multiprocessing_context="{start_method}")
            model = nn.Linear(1, 1)
            optimizer = torch.optim.SGD(model.parameters(), lr=0)
            for epoch in range(3):
                for batch in loader:
                    model(batch).sum().backward()
                    optimizer.step()
        """,
    )
    assert (recording.report["complete"], recording.report["repairs"]) == (True, [])
    found = counts(recording.process["ops"])
    assert (recording.process["steps"], found["aten::addmm"], "aten::cumsum" in found) == (12, 12, False)


def test_forks_while_our_threads_are_busy_never_hang(tmp_path):
    recording = record(
        tmp_path,
        """
        import os, threading, warnings
        import stepscope
        warnings.simplefilter("ignore", DeprecationWarning)
        done = threading.Event()
        def keep_busy():
            while not done.is_set():
                stepscope.log("busy", 1.0)
                torch.ones(64, 64).softmax(0)
        thread = threading.Thread(target=keep_busy)
        thread.start()
        model = nn.Linear(4, 4)
        data = torch.utils.data.TensorDataset(torch.ones(2, 4))
        for epoch in range(25):
            for (x,) in torch.utils.data.DataLoader(data, 2, num_workers=1, multiprocessing_context="fork"):
                model(x)
            if os.fork() == 0:
                model(torch.ones(4).cumsum(0))
                stepscope.log("child", 1.0)
                stepscope.step()
                os._exit(0)
            assert os.wait()[1] == 0
        done.set()
        thread.join()
        """,
        options=("--detail", "all"),
    )
    assert (recording.report["complete"], recording.report["repairs"]) == (True, [])
    found = counts(recording.process["ops"])
    assert ("aten::cumsum" in found, "aten::stack" in found, list(recording.process["logged"])) == (
        False,
        False,
        ["busy"],
    )
    assert found["aten::addmm"] == 25 or recording.process["dropped"] > 0


def test_compiled_sparse_and_object_collectives_work_and_tracing_records_none(tmp_path):
    recording = record(
        tmp_path,
        """
        import time
        import torch.distributed as dist
        from torch.distributed import _functional_collectives as functional
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)

        @torch.compile(backend="aot_eager", fullgraph=True)
        def spread(x):
            dist.all_reduce(x)
            return functional.reduce_scatter_tensor(x * 2, "sum", 0, dist.group.WORLD) + 1

        results = [spread(torch.ones(3)).tolist()]
        with torch.inference_mode():
            dist.all_reduce(torch.eye(2).to_sparse())
        dist.monitored_barrier()
        dist.all_gather_object(gathered := [None], "mine")
        print(json.dumps(results + gathered))
        dist.destroy_process_group()
        # Compiled code keeps the group alive, and gloo's thread aborts if it frees a tensor as Python exits.
        time.sleep(0.5)
        """,
    )
    assert recording.printed == [[3, 3, 3], "mine"]
    calls = recording.process["collectives"]["newest"]
    assert {call["state"] for call in calls} == {"completed"}
    assert [(call["kind"], call["input_bytes"]) for call in calls[:4]] == [
        ("all_reduce", 12),
        ("reduce_scatter", 12),
        ("all_reduce", 2 * (16 + 4)),
        ("barrier", 0),
    ]
    assert [call["kind"] for call in calls[4:]] == ["all_gather"] * 2


def test_a_traces_collectives_have_their_sizes(tmp_path):
    def event(time_us, name, **more):
        arguments = {"Collective name": name, "dtype": "BFloat16", "In msg nelems": 5, "Out msg nelems": 10}
        group = {"Process Group Name": "3", "Group size": 2, "Process Group Ranks": "[4, 6]"}
        head = {"ph": "X", "cat": "cpu_op", "name": "record_param_comms", "pid": 1, "tid": 1}
        return head | {"ts": time_us, "dur": 2, "args": arguments | group | more}

    events = [event(30, "_allgather_base", Seq=42), event(20, "wait"), event(10, "all_to_allv", Seq=41)]
    trace = {"distributedInfo": {"rank": 6, "world_size": 8}, "traceEvents": events}
    (tmp_path / "trace.json").write_text(json.dumps(trace))
    (process,) = report(tmp_path / "trace.json")["processes"]
    assert (process["world_size"], process["collectives"]["groups"][0]["ranks"]) == (8, [4, 6])
    keys = ("kind", "sequence", "input_bytes", "output_bytes", "begin_us", "state")
    assert [tuple(call[key] for key in keys) for call in process["collectives"]["newest"]] == [
        ("all_to_all", 41, 10, 20, 0, "issued"),
        ("all_gather", 42, 10, 20, 20, "issued"),
    ]
