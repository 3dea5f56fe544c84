"""Light steps remember what they can from step to step, and must still notice every change."""

import json
import sys

import pytest
from recording import record, run, write_script

LAST_STEP = 159


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    return record(
        tmp_path_factory.mktemp("changed"),
        """
        import threading
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
                self.swapped = nn.Linear(4, 4)
            def forward(self, x):
                self.calls = getattr(self, "calls", 0) + 1
                return self.swapped(self.layers(x)) * getattr(self, "gain", 1)
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.125)
        optimizer.param_groups[0]["shape"] = [1]
        def adopt(*parameters):
            optimizer.param_groups[0]["params"].extend(parameters)
        norms, kept = {}, []
        for step in range(160):
            optimizer.zero_grad()
            if step == 110:
                model.layers.append(nn.Linear(4, 4))
                adopt(*model.layers[2].parameters())
            if step == 115:
                model.gain = nn.Parameter(torch.ones(4))
                adopt(model.gain)
            if step == 120:
                model.layers[0]._buffers["seen"] = torch.zeros(3)
                model.layers[1]._buffers = {"replaced": torch.zeros(2)}
            if step == 125:
                torch.utils.swap_tensors(model.swapped.weight, nn.Parameter(torch.full((4, 4), 3.0)))
            if step == 130:
                optimizer.param_groups[0]["lr"] = 0.0625
                optimizer.param_groups[0]["shape"][0] = 2
            if step == 135:
                kept.append(torch.empty(1 << 20))
            if step == 140:
                other = threading.Thread(target=kept.clear)
                other.start()
                other.join()
            model(torch.ones(2, 4)).tanh().sum().backward()
            norms = {path: p.grad.double().norm().item() for path, p in model.named_parameters()}
            optimizer.step()
        print(json.dumps(norms))
        """,
    )


def test_new_and_swapped_parameters_are_read(changed):
    parameters = changed.parameters()
    assert set(parameters) == set(changed.printed)
    for path, norm in changed.printed.items():
        assert parameters[path]["gradient_norms"][str(LAST_STEP)] == pytest.approx(norm)
    assert min(map(int, parameters["layers.2.weight"]["gradient_norms"])) == 110
    assert min(map(int, parameters["gain"]["gradient_norms"])) == 115


def test_buffers_put_straight_into_a_modules_dicts_are_found(changed):
    assert {each["path"] for each in changed.process["buffers"]} == {"layers.0.seen", "layers.1.replaced"}


def test_hyperparameters_that_are_replaced_or_changed_in_place_are_sent(changed):
    (history,) = changed.process["optimizers"][0]["hyperparameter_history"]
    assert [(each["step"], each["value"]) for each in history["lr"]] == [(0, 0.125), (130, 0.0625)]
    assert [(each["step"], each["value"]) for each in history["shape"]] == [(0, [1]), (130, [2])]


def test_live_bytes_follow_a_block_that_another_thread_frees(changed):
    steps = changed.process["step_history"]
    added = {
        step: steps[step]["live_bytes"] - steps[134]["live_bytes"] for step in (135, 139, 140, LAST_STEP)
    }
    assert added == {135: 4 << 20, 139: 4 << 20, 140: 0, LAST_STEP: 0}
    assert steps[140]["peak_bytes"] > 4 << 20 > steps[141]["peak_bytes"]


def test_torch_has_its_own_allocator_back_after_each_capture(tmp_path):
    script = write_script(
        tmp_path,
        """
        import ctypes, stepscope
        allocator = getattr(ctypes.CDLL("libc10.so"), "_ZN3c1015GetCPUAllocatorEv")
        allocator.restype = ctypes.c_void_p
        own, is_own = allocator(), []
        for name in "ab":
            with stepscope.capture(f"{sys.argv[1]}/{name}.stepscope", findings=False):
                outlives = torch.ones(1000)
                is_own.append(allocator() == own)
            is_own.append(allocator() == own)
        print(json.dumps(is_own))
        """,
    )
    assert json.loads(run(sys.executable, script, tmp_path).stdout) == [False, True, False, True]
