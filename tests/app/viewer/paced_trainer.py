"""Trains as many steps as each line of stdin asks for, and answers with the last gradient's norm."""

import sys

import torch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

for line in sys.stdin:
    for _ in range(int(line)):
        optimizer.zero_grad()
        model(torch.randn(4, 8)).square().mean().backward()
        optimizer.step()
    print(model[0].weight.grad.double().norm().item(), flush=True)
