"""Three gloo ranks on loopback run each case in turn, under a recording of its own: rank_cases.py FOLDER."""

import contextlib
import os
import sys
import time
from pathlib import Path

import stepscope
import torch
import torch.distributed as dist
import torch.multiprocessing as mp
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset

RANKS = 3
STEPS = 14
ONSET = 3
DELAY_S = 0.25  # Far beyond what a busy machine adds.


class Pause(nn.Module):
    delay_s = 0.0

    def forward(self, x):
        time.sleep(self.delay_s)
        return torch.tanh(x)  # The line after the pause.


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(16, 32)
        self.pause = Pause()
        self.head = nn.Linear(32, 4)

    def forward(self, x):
        return self.head(self.pause(self.body(x)))


def batches():
    data = torch.randn(8 * STEPS, 16, generator=torch.Generator().manual_seed(dist.get_rank()))
    return data.split(8)


def train(model, parameters=None, data=None, before_update=lambda step: None):
    optimizer = torch.optim.SGD(parameters or model.parameters(), lr=0.1)
    for step, x in enumerate(data or batches()):
        optimizer.zero_grad()
        F.cross_entropy(model(x), x[:, :4].argmax(dim=1)).backward()
        before_update(step)
        optimizer.step()


def slow_loader():
    made = 0

    def collate(rows):
        nonlocal made
        if dist.get_rank() == 1 and made >= ONSET:
            time.sleep(DELAY_S)
        made += 1
        return torch.stack([x for (x,) in rows])

    loader = DataLoader(TensorDataset(torch.cat(batches())), batch_size=8, collate_fn=collate)
    train(DistributedDataParallel(Net()), data=loader)


def slow_module():
    net = Net()
    net.pause.delay_s = DELAY_S if dist.get_rank() == 2 else 0
    train(DistributedDataParallel(net))


def changed_gradient():
    net = Net()

    def change(step):
        if dist.get_rank() == 1 and step >= ONSET:
            net.head.bias.grad.mul_(1.01)

    train(DistributedDataParallel(net), before_update=change)


def outside_ddp():
    net, extra = Net(), nn.Linear(4, 4)
    train(nn.Sequential(DistributedDataParallel(net), extra))


def healthy_accumulation_and_checkpoints():
    ddp = DistributedDataParallel(Net())
    optimizer = torch.optim.SGD(ddp.parameters(), lr=0.1)
    for step, batch in enumerate(batches()):
        for part, x in enumerate(batch.chunk(2)):
            with ddp.no_sync() if part == 0 else contextlib.nullcontext():
                F.cross_entropy(ddp(x), x[:, :4].argmax(dim=1)).backward()
        nn.utils.clip_grad_norm_(ddp.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
        if dist.get_rank() == 0 and step % 4 == 0:
            time.sleep(DELAY_S)


def healthy_fsdp():
    net, mesh = Net(), init_device_mesh("cpu", (RANKS,))
    for module in (net.body, net):
        fully_shard(module, mesh=mesh)
    train(net)


def healthy_independent_models():
    train(Net(), before_update=lambda step: dist.barrier())


CASES = (
    slow_loader,
    slow_module,
    changed_gradient,
    outside_ddp,
    healthy_accumulation_and_checkpoints,
    healthy_fsdp,
    healthy_independent_models,
)


def run_rank(rank, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=RANKS)
    for case in CASES:
        torch.manual_seed(0)
        with stepscope.capture(folder / f"{case.__name__}.stepscope", findings=False):
            case()
            dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    mp.start_processes(run_rank, args=(Path(sys.argv[1]),), nprocs=RANKS, start_method="spawn")
