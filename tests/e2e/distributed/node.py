"""One rank of a small FSDP2 job, started by hand as on a node of its own: node.py RANK STORE."""

import json
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


class Net(nn.Linear):
    pass


rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method=f"file://{sys.argv[2]}", rank=rank, world_size=2)
torch.manual_seed(0)
model = fully_shard(Net(4, 3), mesh=init_device_mesh("cpu", (2,)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
norms = []
for step in range(12):
    optimizer.zero_grad()
    model(torch.full((2, 4), rank + step / 10)).square().mean().backward()
    norms.append(model.weight.grad.full_tensor().double().norm().item())
    optimizer.step()
dist.destroy_process_group()
print(json.dumps({"norms": norms, "clock_ahead_of_wall_s": time.monotonic() - time.time()}))
