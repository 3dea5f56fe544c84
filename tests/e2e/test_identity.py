"""Storage, tensor and parameter IDs, through everything that changes what a tensor is."""

import itertools
import json
import statistics
from pathlib import Path

import pytest
from recording import BUILD, NEEDS_TWO_PROFILERS, Recording, record, record_command, run, write_script

WORKLOAD = Path(__file__).parent.parent / "bench" / "workloads" / "train.py"

# probe() shows a tensor to the capture under a label, as the input of an operator that changes nothing.
PROBE = """
    def probe(label, tensor):
        with torch.profiler.record_function(label):
            torch.ops.aten.is_same_size(tensor, tensor)
"""


def probed(recording):
    """Each label's (tensor ID, storage ID)."""
    spans = recording.spans()
    return {
        label["name"]: (operator["input_tensor_ids"].split()[0], operator["input_storage_ids"].split()[0])
        for label, operator in itertools.pairwise(spans)
        if label["kind"] == "range" and operator["name"] == "aten::is_same_size"
    }


@pytest.fixture(scope="module")
def ids(tmp_path_factory):
    recording = record(
        tmp_path_factory.mktemp("ids"),
        PROBE,
        """
        import numpy
        base = torch.zeros(4, 6)
        probe("base", base); probe("detached", base.detach()); probe("transposed", base.t())
        probe("row 1", base[1]); probe("row 1 again", base[1]); probe("row 2", base[2])
        probe("as integers", base.view(torch.int32)); probe("clone", base.clone())
        base.add_(1); probe("after in-place", base)
        torch.mul(base, 2, out=base); probe("after out=", base)
        torch._foreach_mul_([base], 2); probe("after foreach", base)
        base.share_memory_(); probe("after share_memory_", base)

        other = torch.zeros(3); probe("before set_", other)
        other.set_(base); probe("after set_", other)
        grown = torch.zeros(2); probe("before resize_", grown)
        grown.resize_(5000); probe("after resize_", grown)

        weight, replacement = nn.Parameter(torch.zeros(3)), torch.ones(3)
        probe("before .data", weight); probe("replacement", replacement)
        weight.data = replacement; probe("after .data", weight)

        left, right = torch.zeros(2), torch.ones(7)
        probe("left", left); probe("right", right)
        torch.utils.swap_tensors(left, right); probe("left, swapped", left); probe("right, swapped", right)

        from_numpy = torch.from_numpy(numpy.zeros(5))
        probe("numpy", from_numpy); probe("numpy again", from_numpy); probe("numpy slice", from_numpy[1:])

        class Tagged(torch.Tensor):
            pass
        probe("subclass", base.as_subclass(Tagged))
        meta = torch.zeros(3, device="meta"); probe("meta", meta); probe("meta again", meta)
        probe("sparse", torch.eye(2).to_sparse())
        """,
    )
    return probed(recording)


def test_views_share_a_storage_and_equal_views_share_an_id(ids):
    assert ids["detached"] == ids["subclass"] == ids["base"]
    assert ids["row 1 again"] == ids["row 1"]
    views = [ids[label] for label in ("base", "transposed", "row 1", "row 2", "as integers")]
    assert len({tensor for tensor, _ in views}) == 5
    assert len({storage for _, storage in views}) == 1
    assert ids["clone"][1] != ids["base"][1]


def test_writes_keep_the_id(ids):
    for label in ("after in-place", "after out=", "after foreach", "after share_memory_"):
        assert ids[label] == ids["base"], label


def test_the_id_follows_the_storage_not_the_python_object(ids):
    assert ids["before set_"] != ids["after set_"] == ids["base"]
    assert ids["before .data"] != ids["after .data"] == ids["replacement"]
    assert (ids["left, swapped"], ids["right, swapped"]) == (ids["right"], ids["left"])


def test_resizing_keeps_the_storage_but_makes_another_tensor(ids):
    assert ids["after resize_"][1] == ids["before resize_"][1]
    assert ids["after resize_"][0] != ids["before resize_"][0]


def test_tensors_from_outside_the_allocator_get_what_they_can(ids):
    assert ids["numpy again"] == ids["numpy"]
    assert ids["numpy slice"][1] == ids["numpy"][1] != "None"
    assert ids["meta again"] == ids["meta"] != ("None", "None")
    assert ids["sparse"] == ("None", "None")


@pytest.mark.parametrize("set_to_none", [True, False])
def test_flat_parameters_older_than_the_capture_are_told_apart(tmp_path, set_to_none):
    script = write_script(
        tmp_path,
        f"""
        import stepscope
        model = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False))
        flat = torch.randn(32)
        for index, parameter in enumerate(model.parameters()):
            parameter.data = flat[16 * index : 16 * (index + 1)].view(4, 4)
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        with stepscope.capture("run.stepscope"):
            for _ in range(3):
                optimizer.zero_grad(set_to_none={set_to_none})
                model(torch.ones(4)).sum().backward()
                optimizer.step()
        """,
    )
    run("python", script, cwd=tmp_path)
    recording = Recording(tmp_path / "run.stepscope")
    first, second = recording.process["parameters"]
    assert first["storage_id"] == second["storage_id"]
    assert first["tensor_id"] != second["tensor_id"]
    updated = recording.spans(name="aten::_fused_adam_", step=2)[0]["input_tensor_ids"].split()
    for parameter in (first, second):
        known = (
            parameter["tensor_id"],
            parameter["gradient_tensor_id"],
            parameter["state_tensor_ids"]["exp_avg"],
        )
        assert {str(each) for each in known} <= set(updated)
    gradients = {
        span["output_tensor_ids"] for span in recording.spans(kind="backward_node", parameter="0.weight")
    }
    assert len(gradients) == (3 if set_to_none else 1)


def test_gradients_in_one_ddp_bucket_are_told_apart(tmp_path):
    recording = record(
        tmp_path,
        f"""
        import os
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group("gloo", "file://{tmp_path}/store", rank=0, world_size=1)
        model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
        wrapped = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
        optimizer = torch.optim.SGD(wrapped.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            wrapped(torch.randn(2, 4)).square().sum().backward()
            optimizer.step()
        torch.distributed.destroy_process_group()
        print(json.dumps({{name: p.grad.double().norm().item() for name, p in model.named_parameters()}}))
        """,
    )
    parameters = recording.parameters()
    assert len({each["gradient_storage_id"] for each in parameters.values()}) == 1
    updates = {tuple(span["input_tensor_ids"].split()) for span in recording.spans(name="aten::add_", step=2)}
    for path, each in parameters.items():
        assert (str(each["tensor_id"]), str(each["gradient_tensor_id"])) in updates
        assert each["gradient_norms"]["2"] == pytest.approx(recording.printed[path])
    assert len({each["gradient_tensor_id"] for each in parameters.values()}) == 4


@NEEDS_TWO_PROFILERS
@pytest.mark.parametrize("workload", ["mlp", "gpt"])
def test_capture_changes_no_allocation(tmp_path, workload):
    def allocations(trace):
        events = json.loads(trace.read_text())["traceEvents"]
        memory = sorted(
            (event for event in events if event["name"] == "[memory]"), key=lambda event: event["ts"]
        )
        sizes = [event["args"]["Bytes"] for event in memory]
        return sorted(sizes), max(event["args"]["Total Allocated"] for event in memory)

    command = [WORKLOAD, workload, "--steps", 3, "--torch-profiler", "full", "--trace"]
    run("python", *command, tmp_path / "plain.json")
    recording = record_command(tmp_path, *command, tmp_path / "captured.json")
    assert recording.process["detailed_steps"] == [[0, 2]]
    sizes, peak_bytes = allocations(tmp_path / "plain.json")
    assert len(sizes) > 1000
    assert allocations(tmp_path / "captured.json") == (sizes, peak_bytes)


def test_the_id_tables_stay_bounded_over_100_000_detailed_steps(tmp_path):
    script = write_script(
        tmp_path,
        f"""
        import ctypes, stepscope
        table_size = ctypes.CDLL({str(BUILD / "lib" / "libstepscope_core.so")!r}).ss_id_table_size
        weight, sizes = torch.ones(4, requires_grad=True), []
        with stepscope.capture("run.stepscope", detail="all"):
            for step in range(100_000):
                weight.grad = None
                weight.dot(torch.ones(8)[4:]).backward()
                stepscope.step()
                if step % 1000 == 0:
                    sizes.append(table_size())
        print(json.dumps(sizes))
        """,
    )
    sizes = json.loads(run("python", script, cwd=tmp_path).stdout)
    # Every step makes four storages and five tensors, so a table that kept them would be far larger.
    assert 0 < statistics.median(sizes[50:]) < 5000
    assert "100,000 finished" in run("stepscope", "report", tmp_path / "run.stepscope").stdout
