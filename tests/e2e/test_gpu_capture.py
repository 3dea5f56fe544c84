"""Real torch under `stepscope run`, with the CUPTI double as its GPU. Records arrive shuffled and late."""

import os
from pathlib import Path

import pytest
from recording import NO_DRIVER, counts, record

STEPS = 103
MODEL = """
import pretend_gpu, stepscope
gpu = pretend_gpu.Gpu()

class Fused(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        gpu.launch("fused_forward", 11)
        return x.view_as(x)

    @staticmethod
    def backward(context, gradient):
        gpu.launch("fused_backward", 13)
        return gradient

class Replayed(nn.Module):
    def forward(self, x):
        gpu.replay_graph(3)
        return x

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.act, self.graph = nn.Linear(8, 8), nn.ReLU(), Replayed()
        self.second = nn.Linear(8, 2)

    def forward(self, x):
        return self.second(Fused.apply(self.graph(self.act(self.first(x)))))

model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

def train(batch):
    optimizer.zero_grad()
    model(batch).pow(2).mean().backward()
    optimizer.step()
"""


def record_on_gpu(folder, script):
    search = os.pathsep.join([os.environ["PYTHONPATH"], str(Path(__file__).parent / "gpu")])
    return record(folder, MODEL, script, env={**os.environ, "PYTHONPATH": search})


def by_key(rows, key):
    return {row[key]: row for row in rows}


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    # The forked worker runs operators too. The double aborts if it calls CUPTI.
    return record_on_gpu(
        tmp_path_factory.mktemp("gpu"),
        f"""
        gpu.memory(pretend_gpu.RESERVED, 2 << 20)
        gpu.memory(pretend_gpu.ALLOCATED, 1 << 20, address=512)
        data = torch.ones(4 * {STEPS}, 8)
        for step, batch in enumerate(torch.utils.data.DataLoader(data, 4, num_workers=1)):
            with stepscope.span("marker"):
                # That of the last detailed step runs on into the light ones.
                gpu.launch("marker", 200_000 if step == 99 else step, stream=20)
            if step == 101:
                gpu.memory(pretend_gpu.OUT_OF_MEMORY, 1 << 30, free=4096)
            train(batch)
        """,
    )


def detailed_steps(process):
    return [step for first, last in process["detailed_steps"] for step in range(first, last + 1)]


def test_every_kernel_of_every_detailed_step_arrives_and_no_other(training):
    process = training.process
    detailed = len(detailed_steps(process))
    assert 100 <= detailed < process["steps"] == STEPS
    kernels = counts(process["kernels"])
    assert kernels["sgemm_with_bias"] == 2 * detailed
    assert kernels["sgemm"] == kernels["graph_node"] == 3 * detailed
    assert kernels["void at::native::relu_kernel<float>(float*)"] == kernels["marker"] == detailed
    assert (process["dropped"], training.report["complete"]) == (0, True)
    assert process["gpu_notice"] in (None, NO_DRIVER)
    assert process["gpu"]["launch_delay"]["without_launch"] == 0
    assert process["gpu"]["devices"][0]["name"] == "Pretend GPU"


def test_kernels_lie_under_their_operators(training):
    detailed = len(detailed_steps(training.process))
    ops = by_key(training.process["gpu"]["ops"], "name")
    for name, self_us, total_us in [
        ("aten::addmm", 80, 80),
        ("aten::linear", 0, 80),
        ("aten::mm", 105, 105),
        ("AddmmBackward0", 0, 105),
        ("Fused", 11, 11),
        ("FusedBackward", 13, 13),
    ]:
        assert (ops[name]["gpu_self_us"], ops[name]["gpu_total_us"]) == (
            self_us * detailed,
            total_us * detailed,
        )


def test_kernels_lie_under_their_modules_forward_and_backward(training):
    detailed = len(detailed_steps(training.process))
    modules = by_key(training.process["gpu"]["modules"], "path")
    per_step = {
        path: (each["gpu_forward_us"] / detailed, each["gpu_backward_us"] / detailed)
        for path, each in modules.items()
    }
    # A layer's backward has a product for its weight, one for its input if that needs it, and a sum.
    assert per_step["first"] == (40, 35 + 8)
    assert per_step["second"] == (40, 35 + 35 + 8)
    assert per_step["act"] == (6, 7)
    assert per_step["graph"] == (3 * 2, 0)
    assert per_step[""] == (40 + 6 + 6 + 11 + 40, 43 + 7 + 13 + 78)


def test_kernels_count_for_the_step_that_launched_them(training):
    times = [step["gpu_us"] for step in training.process["step_history"]]
    usual_us = times[1] - 1
    assert times[1:100] == [usual_us + step for step in range(1, 99)] + [usual_us + 200_000]
    light = set(range(STEPS)) - set(detailed_steps(training.process))
    assert {times[step] for step in light} == {None}


def test_running_out_of_memory_is_a_finding_of_its_step(training):
    (finding,) = [each for each in training.report["findings"] if each["kind"] == "out_of_memory"]
    assert finding["step"] == 101


def test_torch_profiler_gets_cupti_and_the_recording_goes_on(tmp_path):
    recording = record_on_gpu(
        tmp_path,
        """
        batch = torch.ones(4, 8)
        train(batch)
        held_before = gpu.is_subscribed()
        with torch.profiler.profile() as profiler:
            held_inside = gpu.is_subscribed()
            train(batch)
        train(batch)
        products = [event.name for event in profiler.events()].count("aten::addmm")
        print(json.dumps([held_before, held_inside, gpu.is_subscribed(), products]))
        """,
    )
    assert recording.printed == [True, False, False, 2]
    process = recording.process
    assert (counts(process["ops"])["aten::addmm"], counts(process["kernels"])["sgemm_with_bias"]) == (6, 2)
    assert "torch.profiler holds CUPTI" in process["gpu_notice"]
    assert recording.result.stderr.count("stepscope: GPU work is no longer recorded: torch.profiler") == 1
    assert [step["gpu_us"] for step in process["step_history"][1:]] == [None, None]
