"""Beside the tools that come with torch. Libraries that must be downloaded are in tests/integrations."""

import json
import sys

import pytest
from recording import NEEDS_TWO_PROFILERS, counts, record, run

MODEL = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 1)

    def forward(self, batch):
        return self.second(self.first(batch).tanh())

model = called = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
norms = []

def train(steps, batch_size=4):
    for _ in range(steps):
        optimizer.zero_grad()
        called(torch.randn(batch_size, 8)).square().mean().backward()
        norms.append(model.first.weight.grad.norm().item())
        optimizer.step()
"""


def first_norms(recording):
    return list(recording.parameters()["first.weight"]["gradient_norms"].values())


def test_inductor_compiles_and_recompiles_in_a_light_step(tmp_path):
    recording = record(
        tmp_path,
        MODEL,
        """
        import torch._functorch.config, torch._inductor.config
        torch._functorch.config.enable_autograd_cache = False  # Or an earlier run's backward is loaded.
        torch._inductor.config.cpp.vec_isa_ok = False  # Spares half a minute of probing the compiler.
        called = torch.compile(model, dynamic=False)
        train(103)
        train(2, batch_size=6)
        print(json.dumps(norms))
        """,
    )
    compilations = recording.process["compilations"]
    assert [(each["subject"], each["earlier"], each["step"]) for each in compilations] == [
        ("Net.forward", 0, 0),
        ("the backward pass", 0, 0),
        ("Net.forward", 1, 103),
        ("the backward pass", 1, 103),
    ]
    assert all(each["duration_us"] > 0 and "train.py:" in each["source"] for each in compilations)
    assert first_norms(recording) == pytest.approx(recording.printed, rel=1e-5)
    assert "of which 2 recompiles, the last in step 103" in run("stepscope", "report", recording.path).stdout


def test_a_torchvision_model(tmp_path):
    recording = record(
        tmp_path,
        """
        import torchvision
        model = torchvision.models.mobilenet_v3_small(num_classes=5)
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(2):
            optimizer.zero_grad()
            F.cross_entropy(model(torch.randn(4, 3, 32, 32)), torch.randint(5, (4,))).backward()
            norms = {path: each.grad.double().norm().item() for path, each in model.named_parameters()}
            optimizer.step()
        print(json.dumps(norms))
        """,
    )
    recorded = {path: each["gradient_norms"]["1"] for path, each in recording.parameters().items()}
    assert recorded == pytest.approx(recording.printed, rel=1e-5)
    assert recording.modules()["features.1.block.1.fc1"]["calls"] == 2


PROFILED = """
train(2)
with torch.profiler.profile(record_shapes=True, profile_memory=True, with_stack={with_stack}) as profiler:
    train(3)
train(2)
print(json.dumps({{each.key: each.count for each in profiler.key_averages() if "aten::" in each.key}}))
"""


@pytest.mark.parametrize("with_stack", [False, pytest.param(True, marks=NEEDS_TWO_PROFILERS)])
def test_torch_profiler_and_stepscope_each_see_everything(tmp_path, with_stack):
    recording = record(tmp_path, MODEL, PROFILED.format(with_stack=with_stack))
    assert recording.printed == json.loads(run(sys.executable, tmp_path / "train.py").stdout)
    assert counts(recording.process["ops"])["aten::addmm"] == 14
    assert recording.modules()["first"]["calls"] == len(first_norms(recording)) == 7


@pytest.mark.parametrize("where", ["main", "thread"])
def test_cprofile_keeps_its_place(tmp_path, where):
    recording = record(
        tmp_path,
        MODEL,
        """
        import concurrent.futures, cProfile, pstats
        profiler = cProfile.Profile()
        def work():
            train(2)
            with profiler:
                train(3)
            train(2)
        work() if sys.argv[1] == "main" else concurrent.futures.ThreadPoolExecutor().submit(work).result()
        calls = {key[2]: row[0] for key, row in pstats.Stats(profiler).stats.items() if key[0] == __file__}
        print(json.dumps({"calls": calls["forward"], "norms": norms}))
        """,
        arguments=[where],
    )
    norms = recording.printed["norms"]
    assert recording.printed["calls"] == 3
    if sys.version_info < (3, 12):
        assert "recording is paused while another profiler runs" in recording.result.stderr
        assert len(recording.process["pauses"]) == 1
        del norms[2:5]
    assert first_norms(recording) == pytest.approx(norms, rel=1e-5)
