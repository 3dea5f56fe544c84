"""Teaches a small transformer to sort digits: it reads twelve, then writes them in order."""

import argparse
import contextlib
import itertools
import math
from collections.abc import Iterator

import stepscope
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

DIGITS = 10
LENGTH = 12
WIDTH = 64
HEADS = 4
DEPTH = 3
BATCH_SIZE = 32
WARMUP_STEPS = 50
VALIDATE_EVERY_STEPS = 100


class SortingProblems(Dataset[Tensor]):
    """Each item is a list of digits followed by the same list, sorted."""

    def __init__(self, size: int) -> None:
        self.digits = torch.randint(DIGITS, (size, LENGTH))

    def __len__(self) -> int:
        return len(self.digits)

    def __getitem__(self, index: int) -> Tensor:
        digits = self.digits[index]
        return torch.cat([digits, digits.sort().values])


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        output: Tensor = self.out(mixed.transpose(1, 2).flatten(2))
        return output


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.attention = Attention()
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x))
        x = x + self.mlp(self.mlp_norm(x))
        return x


class Sorter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(DIGITS, WIDTH)
        self.positions = nn.Parameter(torch.randn(2 * LENGTH - 1, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(DEPTH)))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, DIGITS)

    def forward(self, problems: Tensor) -> Tensor:
        """Scores for each digit of the answer, given all that comes before it."""
        x = self.blocks(self.embedding(problems[:, :-1]) + self.positions)
        scores: Tensor = self.head(self.norm(x[:, -LENGTH:]))
        return scores


def create_optimizer(model: nn.Module) -> torch.optim.Optimizer:
    matrices = [parameter for parameter in model.parameters() if parameter.dim() > 1]
    vectors = [parameter for parameter in model.parameters() if parameter.dim() == 1]
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": vectors, "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, lr=1e-3)


def warm_up_then_decay(step: int, steps: int) -> float:
    return min(1, (step + 1) / WARMUP_STEPS) * (0.55 + 0.45 * math.cos(math.pi * step / steps))


def epochs_of(loader: DataLoader[Tensor]) -> Iterator[Tensor]:
    while True:
        yield from loader


def correct_digits(scores: Tensor, problems: Tensor) -> Tensor:
    return scores.argmax(-1) == problems[:, LENGTH:]


@torch.no_grad()
def share_sorted(model: Sorter, problems: Tensor) -> float:
    return correct_digits(model(problems), problems).all(-1).float().mean().item()


def train(steps: int) -> None:
    loader = DataLoader(SortingProblems(100_000), BATCH_SIZE, shuffle=True)
    held_out = torch.stack([SortingProblems(1)[0] for _ in range(128)])
    model = Sorter()
    optimizer = create_optimizer(model)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: warm_up_then_decay(step, steps))
    stepscope.watch(model, optimizer, name="sorter")

    for step, problems in enumerate(itertools.islice(epochs_of(loader), steps)):
        scores = model(problems)
        loss = nn.functional.cross_entropy(scores.flatten(0, 1), problems[:, LENGTH:].flatten())
        stepscope.log("accuracy", correct_digits(scores, problems).float().mean().item())
        if step % VALIDATE_EVERY_STEPS == 0 or step == steps - 1:
            with stepscope.span("validate"):
                solved = share_sorted(model, held_out)
            print(f"step {step:5}  loss {loss.item():.4f}  unseen lists sorted {solved:4.0%}", flush=True)

        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000, help="default: %(default)s, a few minutes")
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error("--steps must be at least 1")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with contextlib.suppress(KeyboardInterrupt):
        train(steps)


if __name__ == "__main__":
    main()
