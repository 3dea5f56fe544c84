"""Three steps with views, in-place writes, nested modules, a _foreach_ update and a name like markup."""

import torch
from torch import nn

torch.set_num_threads(1)
model = nn.Sequential()
model.add_module(
    "body", nn.Sequential(*(nn.Sequential(nn.Linear(8, 8), nn.ReLU(inplace=True)) for _ in range(30)))
)
model.add_module("<b>&head", nn.Linear(8, 3))
optimizer = torch.optim.Adam(model.parameters(), foreach=True)
for _ in range(3):
    optimizer.zero_grad()
    model(torch.randn(4, 8)).square().mean().backward()
    optimizer.step()
