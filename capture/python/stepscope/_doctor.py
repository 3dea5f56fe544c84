"""The half of `stepscope doctor` that needs torch: `python -m stepscope._doctor PART FOLDER`.

It records small workloads into FOLDER, and notes in facts.json what torch itself says of them. The command
then compares the two.
"""

import contextlib
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

import stepscope
from stepscope._doctor_device import Device
from stepscope._installation import check_python
from stepscope._torch_build import TorchFiles

_LAST_DETAILED_STEP = 99
_STEPS = 110
_BLOCK_BYTES = 50_000_001


class _Facts:
    """Written at once, so that a crash loses only what comes after it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / "facts.json"
        self._known = json.loads(self._path.read_text()) if self._path.exists() else {}

    def note(self, **facts: object) -> None:
        self._known.update(facts)
        self._path.write_text(json.dumps(self._known, allow_nan=False))  # One would spoil the whole file.

    def record(self, name: str) -> stepscope.Capture:
        return stepscope.capture(self.folder / f"{name}.stepscope", findings=False)


class _Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(64, 128)
        self.second = nn.Linear(128, 8)

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = self.second(self.first(batch).relu())
        return output


def _training_on(device: str) -> tuple[_Model, Callable[[], torch.Tensor], Callable[[], object]]:
    """A model, its forward and backward pass, and its update."""
    torch.manual_seed(0)
    model = _Model().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    batch = torch.randn(32, 64, device=device)

    def passes() -> torch.Tensor:
        optimizer.zero_grad()
        loss: torch.Tensor = model(batch).square().mean()
        loss.backward()
        return loss.detach()

    return model, passes, optimizer.step


def _train_briefly(device: str) -> None:
    _, passes, update = _training_on(device)
    for _ in range(3):
        passes()
        update()


def _record_training(facts: _Facts, device: Device) -> None:
    with facts.record("training"):
        facts.note(gpu=device.start())
        model, passes, update = _training_on(device.name)
        paths = [path for path, _ in model.named_parameters()]
        values = torch.zeros(_STEPS, 1 + len(paths), device=device.name)
        with device.forbidding_synchronisation():
            for step in range(_STEPS):
                loss = passes()
                norms = [each.grad.norm() for each in model.parameters() if each.grad is not None]
                values[step].copy_(torch.stack([loss, *norms]))
                if step == _LAST_DETAILED_STEP:
                    with stepscope.span("into the light steps"):
                        spin_ms = device.spin()
                update()
        device.synchronize()
    losses, *columns = values.T.tolist()
    facts.note(losses=losses, norms=dict(zip(paths, columns, strict=True)), spin_ms=spin_ms())


def _record_clock_and_memory(facts: _Facts, device: Device) -> None:
    held = [device.allocate(_BLOCK_BYTES // 2)]
    with facts.record("memory"):
        with stepscope.span("clock"):
            device.spin()
            device.synchronize()
        held.append(device.allocate(_BLOCK_BYTES))
        device.run_out_of_memory()
        requested, reserved = device.requested_and_reserved_bytes()
    facts.note(block_bytes=_BLOCK_BYTES, requested_bytes=requested, reserved_bytes=reserved)


def _record_graph(facts: _Facts, device: Device) -> None:
    with facts.record("graph"):
        _, passes, update = _training_on(device.name)
        replay = device.graph_of(lambda: (passes(), update()))
        for _ in range(3):
            with stepscope.span("replay"):
                replay()


def _exit_while_recording(facts: _Facts, device: Device) -> None:
    facts.record("exit")
    with stepscope.span("at exit"):
        device.spin()


def _hand_over(facts: _Facts, device: Device) -> None:
    with facts.record("hand-over"):
        device.start()
        _train_briefly(device.name)
        facts.note(
            profiler_kernels=device.kernels_seen_by_torch_profiler(lambda: _train_briefly(device.name))
        )


def _loaded_cupti() -> str:
    found = re.search(r"/.*libcupti.*", Path("/proc/self/maps").read_text())
    return found[0] if found else ""


def main(part: str, folder: Path, device: Device | None) -> None:
    """A hand-over lasts for the life of a process, so it is a part of its own."""
    facts = _Facts(folder)
    if part == "hand-over" and device is not None:
        return _hand_over(facts, device)
    facts.note(torch=str(torch.__version__), cuda=torch.version.cuda or "", python=sys.executable)
    facts.note(cupti=_loaded_cupti(), has_gpu=device is not None)
    try:
        check_python()
        from stepscope import _shim

        with contextlib.redirect_stderr(sys.stdout):  # Which the command shows, while it logs stderr.
            _shim.connect()
    except ImportError as error:
        return facts.note(build_error=str(error))
    if not hasattr(sys, "monitoring"):
        facts.note(limits="on 3.11, capture costs more and yields to other profilers; 3.12 is better")
    try:
        TorchFiles.find().cuda()
    except ImportError as error:
        facts.note(cuda_error=str(error))
    with facts.record("cpu"):
        _train_briefly("cpu")
    if device is not None:
        for workload in (_record_training, _record_clock_and_memory, _record_graph, _exit_while_recording):
            workload(facts, device)
    return None


if __name__ == "__main__":
    main(
        sys.argv[1], Path(sys.argv[2]), Device() if torch.version.cuda and torch.cuda.is_available() else None
    )
