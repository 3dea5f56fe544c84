"""Trains one model in several ways on four gloo ranks, and the same model in one piece for reference.

Rank 0 prints the reference's gradient norms: by case, parameter and step.
"""

import copy
import json

import stepscope
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

STEPS = 3
RANKS = 4


class Net(nn.Module):
    """Seven rows split unevenly over four ranks, and two leave some ranks with none."""

    def __init__(self) -> None:
        super().__init__()
        self.up = nn.Linear(5, 8)
        self.down = nn.Linear(8, 7)
        self.head = nn.Linear(7, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.down(self.up(x).tanh()).tanh()).square().mean()


class Placed(nn.Module):
    """Against rows that are split over the ranks, a replicated weight's gradient is a partial sum."""

    def __init__(self, mesh: DeviceMesh) -> None:
        super().__init__()
        self.mesh = mesh
        self.partial = nn.Parameter(distribute_tensor(torch.ones(5, 3), mesh, [Replicate()]))
        self.replicated = nn.Parameter(distribute_tensor(torch.full((4,), 1.5), mesh, [Replicate()]))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = DTensor.from_local(x, self.mesh, [Shard(0)])
        return (rows @ self.partial).to_local().sum() + self.replicated.square().sum().to_local()


def batches(step: int) -> torch.Tensor:
    """By rank, then micro-batch."""
    return torch.randn(RANKS, 2, 6, 5, generator=torch.Generator().manual_seed(step))


def reference(model: nn.Module, shares: list[int], shards: int = 1) -> dict[str, list[float]]:
    scale = shards if torch.__version__.startswith("2.8.") else 1  # Its FSDP sums over gloo, not averages.
    stepscope.watch(model, name="reference")  # Or it would take over from a model that has been freed.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    norms: dict[str, list[float]] = {name: [] for name, _ in model.named_parameters()}
    for step in range(STEPS):
        model.zero_grad()
        for batch in batches(step)[shares].flatten(0, 1):
            torch.autograd.backward(model(batch) * scale / len(shares))
        for name, parameter in model.named_parameters():
            norms[name].append(parameter.grad.double().norm().item())
        optimizer.step()
    return norms


def train(name: str, model: nn.Module, share: int, clip: bool = False) -> None:
    stepscope.watch(model, name=name)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(STEPS):
        optimizer.zero_grad()
        first, second = batches(step)[share]
        if isinstance(model, DistributedDataParallel):
            with model.no_sync():
                model(first).backward()
        else:
            model(first).backward()
        model(second).backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), 1e6)
        optimizer.step()


def sharded(model: Net, mesh: DeviceMesh) -> nn.Module:
    fully_shard(model.up, mesh=mesh)
    fully_shard(model.down, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def main() -> None:
    torch.manual_seed(0)
    start = Net()
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    line = init_device_mesh("cpu", (RANKS,))
    grid = init_device_mesh("cpu", (2, 2), mesh_dim_names=("outer", "inner"))

    train("ddp", DistributedDataParallel(copy.deepcopy(start)), rank)
    train("fsdp", sharded(copy.deepcopy(start), line), rank, clip=True)
    train("hybrid", sharded(copy.deepcopy(start), grid), rank)
    both = parallelize_module(
        copy.deepcopy(start), grid["inner"], {"up": ColwiseParallel(), "down": RowwiseParallel()}
    )
    train("tensor_parallel", sharded(both, grid["outer"]), rank // 2)
    train("alone", copy.deepcopy(start), rank)

    placed = Placed(line)
    optimizer = torch.optim.SGD(placed.parameters(), lr=0)
    placed(batches(0)[rank, 0]).backward()
    optimizer.step()

    stepscope.pause()
    if rank == 0:
        everyone = list(range(RANKS))
        cases = {
            "ddp": (everyone, 1),
            "fsdp": (everyone, 4),
            "hybrid": (everyone, 2),
            "tensor_parallel": ([0, 1], 2),
        }
        print(json.dumps({name: reference(copy.deepcopy(start), *case) for name, case in cases.items()}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
