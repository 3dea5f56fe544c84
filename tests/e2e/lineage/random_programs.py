"""Makes random programs under an oracle, then runs each plainly as one step.

The oracle knows no schema and no operator. It watches real memory: it runs each operator again with each
argument scrambled, and notes which words were written and which arguments they depended on.
"""

import collections
import contextlib
import ctypes
import json
import random
import sys
from pathlib import Path

import numpy as np
import stepscope
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

WORD = 4
STATEMENTS = 30
VIEWS = [
    "{a}.t()",
    "{a}.narrow(-1, {n}, 2)",
    "{a}.narrow(0, {n}, 2)",
    "{a}.select(0, {n})",
    "{a}.select(-1, {n})",
    "torch.ops.aten.slice({a}, -1, {n}, 99, 2)",
    "{a}.diagonal()",
    "{a}.reshape(-1)",
    "{a}.reshape(4, -1)",
    "{a}.contiguous()",
    "{a}.detach()",
    "{a}.chunk(2)",
    "{a}.as_strided((2, 2), (5, 2), {n})",
]
RESULTS = [
    "{a}.sin()",
    "{a}.tanh()",
    "{a}.mul({b})",
    "{a}.add({b})",
    "{a}.matmul({b})",
    "torch.nn.functional.linear({a}, {b})",
    "torch.var_mean({a}, -1, correction=0)",
    "torch.cat([{a}, {b}])",
]
WRITES = [
    "{a}.add_({b})",
    "{a}.sin_()",
    "{a}.copy_({b})",
    "{a}.fill_(0.5)",
    "torch.cos({a}, out={same})",
    "torch._foreach_add_([{a}, {b}], 0.25)",
]


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def addresses(tensor):
    offsets = np.zeros(1, dtype=np.int64)
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
    return (tensor.data_ptr() + offsets * WORD).tolist()


def word(address):
    return ctypes.c_float.from_address(address)


def contents(tensor):
    return [word(address).value for address in addresses(tensor)]


def identity(tensor):
    return tensor.data_ptr(), tensor.shape, tensor.stride()


def trial(function, inputs, scrambled):
    """The words that a call changes and the values that it returns. Leaves memory as it was."""
    saved = {address: word(address).value for tensor in inputs for address in addresses(tensor)}
    try:
        for address in scrambled:
            word(address).value = random.uniform(-1, 1)
        before = {address: word(address).value for address in saved}
        returned = [contents(tensor) for tensor in tensors_in(function())]
        after = {address: word(address).value for address in saved}
        return {address for address in saved if after[address] != before[address]}, after, returned
    finally:
        for address, value in saved.items():
            word(address).value = value


class Oracle(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.line = 0
        self.alive = []  # So that no address is used twice.
        self.provenance = collections.defaultdict(frozenset)
        self.writers = collections.defaultdict(set)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        def call():
            return operator(*args, **(kwargs or {}))

        inputs = tensors_in(args, kwargs)
        changed, after, returned = trial(call, inputs, [])
        trials = [trial(call, inputs, addresses(tensor)) for tensor in inputs]
        written = changed.union(*(each[0] for each in trials))
        result = call()
        outputs = tensors_in(result)
        old = {tensor.untyped_storage().data_ptr() for tensor in inputs}

        effects = {address: (after[address], [each[1][address] for each in trials]) for address in written}
        for place, output in enumerate(outputs):
            if output.untyped_storage().data_ptr() not in old:
                for index, address in enumerate(addresses(output)):
                    effects[address] = (returned[place][index], [each[2][place][index] for each in trials])
        sources = [self.provenance_of(tensor) for tensor in inputs]
        for address, (value, others) in effects.items():
            used = [source for source, other in zip(sources, others, strict=True) if other != value]
            self.provenance[address] = frozenset({self.line}).union(*used)
        for address in written:
            self.writers[address].add(self.line)
        self.alive += inputs + outputs
        return result

    def provenance_of(self, tensor):
        return frozenset().union(*(self.provenance[address] for address in addresses(tensor)))

    def writers_of(self, tensor):
        return set().union(*(self.writers[address] for address in addresses(tensor)))


class Program:
    def __init__(self):
        self.oracle = Oracle()
        self.lines = []
        self.scope = {"torch": torch}
        self.names = []
        self.first_seen = {}
        self.operands = {}
        self.backward_line = None
        self.code = None

    def run(self, statement, operands=(), watched=True):
        line = self.oracle.line = len(self.lines) + 1
        facts = [self.facts(self.scope[name]) for name in operands]
        with self.oracle if watched else contextlib.nullcontext():
            result = eval(statement, self.scope)
        names = [f"v{line}_{place}" for place in range(len(tensors_in(result)))]
        self.lines.append(f"[{', '.join(names)}] = tensors_in({statement})")
        self.operands[line] = facts
        for name, tensor in zip(names, tensors_in(result), strict=True):
            self.scope[name] = tensor
            if identity(tensor) not in self.first_seen:
                self.first_seen[identity(tensor)] = line
                self.names.append(name)
        return names

    def facts(self, tensor):
        since = self.first_seen[identity(tensor)]
        return {
            "writers": sorted(line for line in self.oracle.writers_of(tensor) if line > since),
            "provenance": sorted(self.oracle.provenance_of(tensor)),
        }

    def try_statement(self, choose, template):
        a, b = choose.choice(self.names), choose.choice(self.names)
        same = choose.choice([name for name in self.names if self.scope[name].shape == self.scope[a].shape])
        operands = [name for key, name in (("{a}", a), ("{b}", b), ("{same}", same)) if key in template]
        if not all(self.scope[name].dim() and self.scope[name].numel() <= 32 for name in operands):
            return
        if "copy_" in template and set(addresses(self.scope[a])) & set(addresses(self.scope[b])):
            return  # A word copied onto itself cannot be seen to be written.
        try:
            self.run(template.format(a=a, b=b, same=same, n=choose.randrange(2)), operands)
        except (RuntimeError, IndexError) as error:
            if any(self.oracle.line in lines for lines in self.oracle.writers.values()):
                raise RuntimeError("modified by a statement that then failed") from error


def generate(choose, path, with_backward):
    program = Program()
    leaves = [program.run(f"torch.rand(4, 4, requires_grad={with_backward})")[0] for _ in range(2)]
    program.run("torch.rand(4, 4)")
    while len(program.lines) < STATEMENTS:
        (kind,) = choose.choices([VIEWS, RESULTS, WRITES], [3, 2, 1 if with_backward else 4])
        program.try_statement(choose, choose.choice(kind))
    if with_backward:
        roots = [name for name in program.names if program.scope[name].requires_grad][-4:]
        seeds = [program.run(f"torch.rand({list(program.scope[name].shape)})")[0] for name in roots]
        program.run(f"torch.autograd.backward([{', '.join(roots)}], [{', '.join(seeds)}])")
        program.backward_line = len(program.lines)
        for leaf in leaves:
            program.run(f"{leaf}.grad")
    program.run(f"torch.block_diag({', '.join(program.names)})", list(program.names), watched=False)
    path.write_text("\n".join(program.lines))  # To read when the test fails.
    program.code = compile(path.read_text(), path, "exec")
    replay(program)  # Torch notices more spoiling writes without the oracle.
    return program


def replay(program):
    exec(program.code, {"torch": torch, "tensors_in": tensors_in})


def main(folder, count):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random.seed(0)
    choose = random.Random(1)
    programs = []
    while len(programs) < count:
        path = folder / f"step_{len(programs) + 1}.py"
        try:
            programs.append(generate(choose, path, with_backward=len(programs) % 2 == 1))
        except RuntimeError as error:
            if "modified" not in str(error):  # A write spoiled what backward needs.
                raise
    stepscope.start(folder / "run.stepscope", detail="all")
    stepscope.step()
    for program in programs:
        replay(program)
        stepscope.step()
    stepscope.stop()
    print(json.dumps([{"operands": each.operands, "backward": each.backward_line} for each in programs]))


main(Path(sys.argv[1]), int(sys.argv[2]))
