"""Two gloo ranks from mp.spawn, which learn their rank only from init_process_group, call every collective.

Rank 0 prints what torch.profiler counted of them.
"""

import collections
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

LIGHT_FROM_STEP = 100
STEPS = 106
LATE_S = 0.05


def call_each(rank: int, alone: dist.ProcessGroup) -> None:
    mine = torch.full((6,), rank + 1.0)
    dist.barrier()
    dist.all_reduce(mine)
    dist.broadcast(mine, 1)
    whole = torch.empty(12)
    getattr(dist, "all_gather_single", dist.all_gather_into_tensor)(whole, mine)
    part = torch.empty(6)
    getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)(part, whole)
    dist.all_to_all_single(torch.empty(6), mine)
    if rank == 0:
        dist.send(part, 1)
        dist.send(part[:2], 1)
    else:
        dist.irecv(mine, 0).wait()
        assert dist.recv(mine[:2]) == 0
        dist.all_reduce(torch.ones(1), group=alone)
    assert (mine.tolist(), part.tolist()) == ([6.0 if rank else 3.0] * 6, [6.0] * 6)
    dist.all_reduce(torch.ones(3, dtype=torch.float64), async_op=True).wait()


def report_once_rank_0_hangs() -> str:
    while True:
        command = ["stepscope", "report", os.environ["STEPSCOPE_CAPTURE"], "--json"]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        last = json.loads(text)["processes"][0]["collectives"]["newest"][-1]
        if last["kind"] == "reduce":
            return text
        time.sleep(0.1)


def main(rank: int, store: str) -> None:
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    alone = dist.new_group([1])
    with torch.profiler.profile() as profile:
        call_each(rank, alone)
    weight = torch.nn.Parameter(torch.ones(4))
    optimizer = torch.optim.SGD([weight], lr=0.01)
    for step in range(STEPS):
        optimizer.zero_grad()
        weight.square().sum().backward()
        if rank == 1 and step >= LIGHT_FROM_STEP:
            time.sleep(LATE_S)
        dist.all_reduce(weight.grad)
        optimizer.step()

    # Rank 1 leaves without this one, so rank 0 waits in it until that closes the connection.
    if rank == 1:
        Path(store).with_name("while_hung.json").write_text(report_once_rank_0_hangs())
        return
    try:
        dist.reduce(torch.ones(5), 0)
    except RuntimeError:
        print(json.dumps(collections.Counter(event.name for event in profile.events())))


if __name__ == "__main__":
    mp.spawn(main, (sys.argv[1],), nprocs=2)
