"""Trains with markup, escape codes and a formula in every name that a script can choose."""

import threading

import stepscope
import torch
from torch import nn

NAME = '=1+1<b><img src="x">&amp;\x1b[31m\x1b]0;title\x07\x9b\u202e%1{}\nend'
LAYER = f"""
def forward(self, x):
    with torch.profiler.record_function({NAME!r}):
        return x @ getattr(self, {NAME!r}) / self.divisor
"""
methods = {}
exec(compile(LAYER, NAME, "exec"), {"torch": torch}, methods)
layer = type(NAME, (nn.Module,), methods)()
layer.register_parameter(NAME, nn.Parameter(torch.ones(4, 4)))
model = nn.Sequential()
model.add_module(NAME, layer)
optimizer = type(NAME, (torch.optim.SGD,), {})([{"params": model.parameters(), NAME: NAME}], lr=0.01)
stepscope.watch(model, optimizer, name=NAME)
threading.current_thread().name = NAME

for step in range(4):
    layer.divisor = 3 - step  # A finding, whose text has the names too.
    optimizer.zero_grad()
    with stepscope.span(NAME):
        model(torch.ones(2, 4)).sum().backward()
    optimizer.step()
    optimizer.state[getattr(layer, NAME)][NAME] = torch.ones(4, 4)
    stepscope.log(NAME, step)
