"""Runs each case as one step. `mark` reads a tensor inside a range, so that a test can find its ID."""

import json
import sys

import stepscope
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.set_num_threads(1)
torch.manual_seed(0)
steps = {}
kept = []


def case(function):
    function()
    steps[function.__name__] = len(steps)
    stepscope.step()


def mark(**tensors):
    for name, tensor in tensors.items():
        with stepscope.span(f"mark {name}"):
            torch.count_nonzero(tensor)


def model_of(**layers):
    model = nn.Sequential()
    for name, layer in layers.items():
        model.add_module(name, layer)
    kept.append(model)
    return model


def learn(model, optimizer=None):
    model(torch.randn(3, 4)).square().mean().backward()
    if optimizer:
        optimizer.step()


norms = model_of(batch=nn.BatchNorm1d(4), instance=nn.InstanceNorm1d(4, track_running_stats=True))


@case
def set_up():
    """Step 0 begins only with its first phase."""
    norms(torch.randn(3, 4, 5))


@case
def training():
    model = model_of(first=nn.Linear(4, 8), act=nn.ReLU(), last=nn.Linear(8, 2))
    model.last.bias.requires_grad_(False)
    model.last.idle = nn.Parameter(torch.ones(2))
    optimizer = torch.optim.Adam(model.parameters())
    F.mse_loss(model(torch.randn(3, 4)), torch.rand(3, 2)).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
    optimizer.zero_grad()


@case
def slices():
    base = torch.zeros(4, 6)
    left, right, row, even = base[:, :3], base[:, 3:], base[1], base[:, ::2]
    odd = base[:, 1::2]
    left.add_(1)
    even.mul_(2)
    mark(base=base, left=left, right=right, row=row, odd=odd, even=even)
    mark(aliased=base.reshape(24), copied=base.t().reshape(24), converted=base.to(torch.float64))


@case
def overwrites():
    target, grown = torch.rand(3), torch.empty(0)
    torch.sin(torch.ones(3), out=target)
    torch.cos(target, out=grown)
    values, indices = torch.zeros(3), torch.zeros(3, dtype=torch.long)
    torch.sort(grown, out=(values, indices))
    mark(target=target, grown=grown, values=values, indices=indices)


@case
def metadata():
    pointed, source = torch.zeros(2), torch.rand(2, 3)
    pointed.set_(source)
    pointed.t_()
    resized = torch.ones(2)
    resized.resize_(64)
    swapped = torch.zeros(5)
    swapped.data = torch.arange(5.0)
    swapped.data.neg_()
    mark(pointed=pointed, source=source, resized=resized, swapped=swapped)


for mode in ("foreach", "fused"):

    def optimize(mode=mode):
        model = model_of(**{mode: nn.Linear(4, 2)})
        learn(model, torch.optim.AdamW(model.parameters(), **{mode: True}))

    optimize.__name__ = mode
    case(optimize)


@case
def norms_train():
    norms(torch.randn(3, 4, 5, requires_grad=True)).sum().backward()


@case
def norms_eval():
    norms.eval()(torch.randn(3, 4, 5, requires_grad=True)).sum().backward()


tied = model_of(encode=nn.Linear(4, 4), decode=nn.Linear(4, 4))
tied.decode.weight = tied.encode.weight


@case
def tied_weights():
    learn(tied)


@case
def zeroed():
    tied.zero_grad(set_to_none=False)
    learn(tied)


@case
def cleared():
    tied.zero_grad()
    learn(tied)
    learn(tied)


@case
def flat():
    model = model_of(packed=nn.Linear(4, 2))
    storage = torch.randn(10)
    nn.utils.vector_to_parameters(storage, model.parameters())
    learn(model, torch.optim.SGD([model.packed.bias], lr=0.1))
    mark(storage=storage)


@case
def twins():
    for name, width in (("Actor", 2), ("Critic", 1)):
        model = model_of(twin=nn.Linear(4, width))
        stepscope.watch(model, name=name)
        learn(model)


class NumpyExp(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        result = torch.from_numpy(2.718 ** x.detach().numpy())
        context.slope = result * 1
        return result

    @staticmethod
    def backward(context, gradient):
        return gradient * context.slope


@case
def function():
    layer = model_of(custom=nn.Linear(4, 2))
    NumpyExp.apply(layer(torch.randn(3, 4))).backward(torch.ones(3, 2))


@case
def checkpointed():
    before, inside = model_of(before=nn.Linear(4, 4)), model_of(inside=nn.Linear(4, 4), squash=nn.Tanh())
    checkpoint(inside, before(torch.randn(3, 4)), use_reentrant=True).sum().backward()


@case
def compiled():
    layer = model_of(traced=nn.Linear(4, 2))
    torch.compile(layer, backend="aot_eager")(torch.randn(3, 4)).backward(torch.ones(3, 2))


@case
def sparse():
    users, items = (model_of(**{name: nn.Embedding(9, 2, sparse=True)}) for name in ("users", "items"))
    optimizer = torch.optim.SGD([*users.parameters(), *items.parameters()], lr=0.1)
    users(torch.arange(3)).sin().sum().backward()
    items(torch.arange(3)).cos().sum().backward()
    optimizer.step()


reassigned = model_of(replaced=nn.Linear(4, 2))  # A step early, so that v0 is its value.


@case
def mended():
    model = model_of(spoiled=nn.Linear(4, 2, bias=False))
    (model(torch.randn(3, 4)) * torch.inf).sum().backward()
    model.spoiled.weight.grad.nan_to_num_(0, 0, 0)
    mark(logarithm=torch.full((3,), -1.0).log_())


@case
def assigned():
    learn(reassigned)
    for parameter in reassigned.parameters():
        parameter.data = parameter.data - parameter.grad
    learn(reassigned)


@case
def hooked():
    model = model_of(eager=nn.Linear(4, 2))
    optimizer = torch.optim.Adam([model.eager.bias])
    model.eager.bias.register_post_accumulate_grad_hook(lambda _: optimizer.step())
    learn(model)


@case
def born():
    kept.append(torch.linspace(0, 1, 7))


@case
def used():
    mark(survivor=kept[-1])


@case
def released():
    kept.pop()


dist.init_process_group("gloo", init_method=f"file://{sys.argv[1]}", rank=0, world_size=1)
shared = nn.parallel.DistributedDataParallel(model_of(bucketed=nn.Linear(4, 2)), gradient_as_bucket_view=True)
shared_optimizer = torch.optim.SGD(shared.parameters(), lr=0.1)


@case
def ddp_first():
    for _ in range(2):  # Buckets are rebuilt after the first pass.
        shared_optimizer.zero_grad()
        learn(shared, shared_optimizer)


@case
def ddp():
    shared_optimizer.zero_grad()
    learn(shared, shared_optimizer)


dist.destroy_process_group()
print(json.dumps(steps))
