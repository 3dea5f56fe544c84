"""The training loop that the step benchmarks time."""

import torch
from workloads import train


def tiny():
    """For runs of many steps."""
    return torch.nn.Linear(4, 4), torch.randn(2, 4), torch.randint(4, (2,))


class Trainer:
    def __init__(self, workload):
        torch.set_num_threads(1)
        torch.manual_seed(0)
        self.model, self.inputs, self.targets = tiny() if workload == "tiny" else getattr(train, workload)()
        optimizer = torch.optim.SGD if workload == "tiny" else torch.optim.AdamW
        self.optimizer = optimizer(self.model.parameters(), lr=1e-4)

    def train(self, steps):
        for _ in range(steps):
            self.optimizer.zero_grad()
            torch.nn.functional.cross_entropy(self.model(self.inputs), self.targets).backward()
            self.optimizer.step()


def full_profiler():
    return torch.profiler.profile(record_shapes=True, profile_memory=True, with_stack=True)
