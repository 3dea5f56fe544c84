"""Memory by category, by module and over steps, against the tensors themselves and torch's own profiler."""

import json
from pathlib import Path

import pytest
from recording import Recording, record_command, run, write_script

HERE = Path(__file__).parent
MODEL_STATE = ("parameter", "gradient", "optimizer_state")
MIB = 1 << 20

# Each case is a capture of its own, and many share one launch of Python.
CASES = """
    import stepscope
    facts = {}

    def stored(tensors):
        storages = [tensor.untyped_storage() for tensor in tensors if tensor is not None]
        return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())

    def sums(parameters, optimizer=None):
        parameters = list(parameters)
        states = optimizer.state.values() if optimizer else []
        return {
            "parameter": stored(parameters),
            "gradient": stored(parameter.grad for parameter in parameters),
            "optimizer_state": stored(tensor for state in states for tensor in state.values()),
        }

    def case(function, name=None):
        name = name or function.__name__
        with stepscope.capture(f"{name}.stepscope"):
            facts[name] = function()
"""

WORKLOADS = f"""
    sys.path.insert(0, {str(HERE.parent / "bench" / "workloads")!r})
    import collections, train
    from torch.profiler._memory_profiler import Action

    def steps(model, inputs, targets):
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
        for _ in range(2):
            optimizer.zero_grad()
            F.cross_entropy(model(inputs), targets).backward()
            optimizer.step()
        return sums(model.parameters(), optimizer) | {{
            "largest_weight": max(parameter.nbytes for parameter in model.parameters()),
            "buffers": stored(model.buffers()),
            "statistics": stored(buffer for buffer in model.buffers() if buffer.is_floating_point()),
        }}

    def peaks_by_torch(workload):
        with torch.profiler.profile(record_shapes=True, profile_memory=True, with_stack=True) as profiler:
            steps(*workload)
        profile = profiler._memory_profile()
        live, peaks = collections.Counter(), collections.Counter()
        def change(key, version, size):
            category = profile._categories.get(key, version)
            name = category.name.lower() if category else "other"
            live[name] += size
            peaks[name] = max(peaks[name], live[name])
        for _, action, (key, version), size in profile.timeline:
            change(key, version, size if action in (Action.PREEXISTING, Action.CREATE) else -size)
            if action == Action.INCREMENT_VERSION:
                change(key, version + 1, size)
        return peaks

    for make in (train.mlp, train.gpt, train.resnet):
        case(lambda: steps(*make()), make.__name__)
        facts[make.__name__]["torch"] = peaks_by_torch(make())
"""

SMALL_CASES = """
    import collections, itertools, threading
    import torch.distributed as dist
    from torch.utils.checkpoint import checkpoint

    def network():
        return nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 4))

    def fit(model, steps=5, set_to_none=True, after=lambda loss: None):
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(steps):
            optimizer.zero_grad(set_to_none=set_to_none)
            loss = model(torch.randn(8, 16)).square().mean()
            loss.backward()
            optimizer.step()
            after(loss)
        return sums(model.parameters(), optimizer)

    @case
    def gradients_dropped():
        return fit(network())

    @case
    def gradients_zeroed():
        return fit(network(), set_to_none=False)

    older = network()
    @case
    def late_start():
        return fit(older)
    del older

    @case
    def bare_tensors():
        leaves = [torch.randn(16, 32, requires_grad=True), torch.zeros(32, requires_grad=True)]
        for _ in range(5):
            (torch.randn(8, 16) @ leaves[0] + leaves[1]).tanh().sum().backward()
            found = sums(leaves)
            with torch.no_grad():
                for leaf in leaves:
                    leaf -= 0.1 * leaf.grad
                    leaf.grad = None
        return found

    @case
    def tied():
        model = nn.Sequential(nn.Linear(16, 16, bias=False), nn.Linear(16, 16))
        model[1].weight = model[0].weight
        return fit(model)

    @case
    def flat():
        model = network()
        vector = nn.utils.parameters_to_vector(model.parameters()).detach()
        nn.utils.vector_to_parameters(vector, model.parameters())
        return fit(model)

    @case
    def bucket_views():
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        found = fit(nn.parallel.DistributedDataParallel(network(), gradient_as_bucket_view=True))
        dist.destroy_process_group()
        return found

    @case
    def other_thread():
        kept = []
        def work(loss):
            thread = threading.Thread(target=lambda: kept.append(torch.ones(1 << 18)))
            thread.start()
            thread.join()
        return fit(network(), after=work)

    @case
    def outputs_kept():
        model, kept = network(), []
        @torch.no_grad()
        def evaluate(loss):
            kept.append(model(torch.randn(100, 16)))
            kept[-1].square()
        return fit(model, steps=400, after=evaluate)

    @case
    def concatenated():
        kept = [torch.zeros(0)]
        def extend(loss):
            kept[0] = torch.cat([kept[0], torch.ones(50)])
        return fit(network(), steps=12, after=extend)

    @case
    def recent_losses():
        return fit(network(), steps=20, after=collections.deque(maxlen=6).append)

    def keeping(name, steps, keep):
        def function():
            kept, numbers = [], itertools.count()
            return fit(network(), steps=steps, after=lambda loss: keep(kept, next(numbers), loss))
        case(function, name)

    def stopped(kept, step, loss):
        if step < 5:
            kept.append(torch.ones(1000))

    def emptied(kept, step, loss):
        if step % 10 == 0:
            kept.clear()
        kept.append(torch.ones(1000))

    def periodic(kept, step, loss):
        if step % 7 == 0:
            kept.append(torch.ones(700))

    def joined_now_and_then(kept, step, loss):
        if step % 2 == 0:
            kept[:] = [torch.cat([*kept, torch.ones(50)])]

    def losses_joined(kept, step, loss):
        kept[:] = [torch.cat([*kept, loss.detach().expand(25)])]

    def in_light_steps(kept, step, loss):
        if step > 200 and step % 50 == 7:
            kept.append(torch.ones(50 * 256))

    def mostly_in_light_steps(kept, step, loss):
        in_light_steps(kept, step, loss)
        kept.append(loss.detach())

    for keep in (stopped, emptied, periodic, joined_now_and_then, losses_joined):
        keeping(keep.__name__, 40, keep)
    for keep in (in_light_steps, mostly_in_light_steps):
        keeping(keep.__name__, 600, keep)

    @case
    def growing_batch():
        model = network()
        optimizer = torch.optim.Adam(model.parameters())
        for size in range(8, 20):
            output = model(torch.randn(size, 16))
            output.sum().backward()
            optimizer.step()

    @case
    def final_evaluation():
        model = network()
        fit(model)
        kept = [model(torch.randn(256, 16)).sum() for _ in range(30)]

    @case
    def compiled():
        return fit(torch.compile(network(), backend="aot_eager"))

    class Checkpointed(nn.Sequential):
        def forward(self, x):
            x = x + torch.zeros((), requires_grad=True)
            for layer in self:
                x = checkpoint(layer, x, use_reentrant=True)
            return x

    @case
    def checkpointed():
        return fit(Checkpointed(*network()))

    @case
    def data_assigned():
        model = network()
        for _ in range(5):
            model(torch.randn(1, 16)).sum().backward()
            found = sums(model.parameters())
            for parameter in model.parameters():
                parameter.data = parameter.data - 0.01 * parameter.grad
            model.zero_grad()
        return found
"""


class Cases:
    def __init__(self, folder, source):
        script = write_script(folder, CASES, source, "print(json.dumps(facts))", name="cases.py")
        self.facts = json.loads(run("python", script, cwd=folder).stdout.splitlines()[-1])
        self.recordings = {name: Recording(folder / f"{name}.stepscope") for name in self.facts}

    def memory(self, name):
        memory = self.recordings[name].process["memory"]
        assert memory["complete"]
        return memory

    def by_module(self, name, category):
        return {path: each["memory"][category] for path, each in self.recordings[name].modules().items()}


@pytest.fixture(scope="module")
def workloads(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("workloads"), WORKLOADS)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("small"), SMALL_CASES)


def model_state(by_category):
    return {category: by_category[category] for category in MODEL_STATE}


@pytest.mark.parametrize("name", ["mlp", "gpt", "resnet"])
def test_workload_state_equals_the_sums_of_its_tensors(workloads, name):
    memory, expected = workloads.memory(name), model_state(workloads.facts[name])
    assert model_state(memory["peak_by_category"]) == expected
    assert model_state(workloads.recordings[name].modules()[""]["memory"]) == expected
    assert memory["unseen_by_device"] == {}
    # The allocator keeps its own count of the peak, apart from the events.
    steps = workloads.recordings[name].process["step_history"]
    assert memory["peak_bytes"] == max(step["peak_bytes"] for step in steps)
    assert sum(group["bytes"] for group in memory["at_peak"]["alive"]) == memory["peak_bytes"]


@pytest.mark.parametrize("name", ["mlp", "gpt", "resnet"])
def test_workload_differs_from_torchs_profiler_only_as_the_docs_say(workloads, name):
    ours, facts = workloads.memory(name)["peak_by_category"], workloads.facts[name]
    theirs = facts["torch"]
    for category in ("gradient", "optimizer_state", "activation", "autograd_detail"):
        assert ours[category] == theirs[category] > 0, category

    def but_for_scalars(size):
        return pytest.approx(size, abs=16)

    assert theirs["parameter"] == ours["parameter"] + facts["largest_weight"]
    assert theirs["input"] == but_for_scalars(ours["input"] + facts["statistics"])
    assert ours["other"] == but_for_scalars(facts["buffers"])
    counters = facts["buffers"] - facts["statistics"]
    # Ours are torch's temporaries and what it leaves without a category. Whether the two peak together
    # depends on the processor's convolution kernels.
    uncategorised = theirs["other"] - counters
    assert uncategorised - 16 <= ours["temporary"] <= uncategorised + theirs["temporary"] + 16
    assert ours["temporary"] > theirs["temporary"] > 0


@pytest.mark.parametrize(
    "name", ["gradients_dropped", "gradients_zeroed", "late_start", "bare_tensors", "tied", "flat"]
)
def test_state_is_counted_once_and_is_not_growth(small, name):
    memory = small.memory(name)
    assert model_state(memory["peak_by_category"]) == small.facts[name]
    assert memory["peak_by_category"]["activation"] > 0
    assert (memory["growth"]["step"], memory["growth"]["groups"]) == (4, [])


def test_parameters_older_than_the_capture_are_marked_unseen(small):
    memory, expected = small.memory("late_start"), small.facts["late_start"]["parameter"]
    assert {key: size for key, size in memory["unseen_by_device"]["cpu"].items() if size} == {
        "parameter": expected
    }
    assert sum(group["bytes"] for group in memory["at_peak"]["alive"] if group["unseen"]) == expected
    assert small.by_module("late_start", "parameter")[""] == expected


def test_modules_that_share_a_storage_get_their_own_part_of_it(small):
    assert small.by_module("tied", "parameter") == {"": 1024 + 64, "0": 1024, "1": 1024 + 64}
    parts = {"": 2176 + 528, "0": 2176, "1": 0, "2": 528}
    assert small.by_module("flat", "parameter") == parts
    assert small.by_module("bucket_views", "gradient") == parts
    at_peak = small.memory("bucket_views")["at_peak"]["by_category"]
    assert at_peak["gradient"] == small.facts["bucket_views"]["gradient"] == parts[""]


def test_activations_belong_to_the_module_that_made_them(small):
    # Tanh saves its own result, so the first layer's is gone by the time of backward.
    assert small.by_module("gradients_dropped", "activation") == {"": 1024 + 128, "0": 0, "1": 1024, "2": 128}


def test_allocations_on_other_threads_are_traced(small):
    (group,) = small.memory("other_thread")["growth"]["groups"]
    assert (group["op"], group["bytes"], group["bytes_per_step"]) == ("aten::ones", 4 * MIB, MIB)


def test_growth_leads_to_the_operator_that_saved_the_tensors(tmp_path):
    recording = record_command(tmp_path, HERE / "scenarios" / "memory_growth.py")
    top = recording.process["memory"]["growth"]["groups"][0]
    assert (top["op"], top["saved_by"]["op"]) == ("aten::sub", "aten::pow")
    assert top["saved_by"]["source"].endswith("memory_growth.py:32")
    assert (top["category"], top["count"], top["bytes_per_step"]) == ("activation", 29, MIB)
    text = run("stepscope", "report", recording.path).stdout
    assert "saved for backward by aten::pow at memory_growth.py:32" in text


def test_growth_under_sampled_detail_and_with_no_graph_to_blame(small):
    growth, each = small.memory("outputs_kept")["growth"], 100 * 4 * 4
    assert small.recordings["outputs_kept"].process["detailed_steps"] != [[0, 399]]
    (group,) = growth["groups"]
    assert (group["op"], group["module"], group["saved_by"]) == ("aten::linear", "2", None)
    assert group["bytes_per_step"] == growth["live_bytes_per_step"] == each
    assert group["bytes"] + growth["untraced_bytes"] == growth["step"] * each


def test_a_tensor_that_is_replaced_by_a_longer_one_is_growth(small):
    (group,) = small.memory("concatenated")["growth"]["groups"]
    assert (group["op"], group["count"], group["bytes_per_step"]) == ("aten::cat", 1, 200)


def test_a_window_over_recent_steps_is_not_growth(small):
    growth = small.memory("recent_losses")["growth"]
    assert (growth["step"], growth["groups"], growth["live_bytes_per_step"]) == (19, [], 0)


@pytest.mark.parametrize("name", ["stopped", "emptied", "growing_batch"])
def test_what_does_not_keep_piling_up_is_not_growth(small, name):
    growth = small.memory(name)["growth"]
    assert growth["step"] is not None
    assert (growth["groups"], growth["untraced_bytes_per_step"], growth["later_peak_bytes"]) == ([], 0, None)


@pytest.mark.parametrize(
    ("name", "op", "rate"),
    [
        ("periodic", "aten::ones", 400),
        ("joined_now_and_then", "aten::cat", 100),
        ("losses_joined", "aten::cat", 100),
    ],
)
def test_growth_may_pause_and_may_come_from_the_model(small, name, op, rate):
    (group,) = small.memory(name)["growth"]["groups"]
    assert (group["op"], group["bytes_per_step"]) == (op, pytest.approx(rate, rel=0.2))


@pytest.mark.parametrize("name", ["in_light_steps", "mostly_in_light_steps"])
def test_growth_in_light_steps_leads_the_report(small, name):
    assert small.memory(name)["growth"]["untraced_bytes_per_step"] == pytest.approx(1024, rel=0.01)
    lines = run("stepscope", "report", small.recordings[name].path).stdout.splitlines()
    assert "made in light steps" in lines[lines.index("Tensors that pile up") + 2]


def test_a_rise_after_the_last_step_is_told(small):
    assert small.memory("final_evaluation")["growth"]["later_peak_bytes"] > 30 * 256 * (16 + 32) * 4
    assert (
        "after the last step" in run("stepscope", "report", small.recordings["final_evaluation"].path).stdout
    )


@pytest.mark.parametrize("name", ["compiled", "checkpointed"])
def test_a_region_that_hides_its_parameters_has_inputs_and_activations(small, name):
    peaks = small.memory(name)["peak_by_category"]
    assert peaks["input"] >= 8 * 16 * 4
    assert peaks["activation"] >= 8 * 32 * 4
    # The checkpoint's own leaf is a scalar.
    assert peaks["gradient"] == pytest.approx(small.facts[name]["gradient"], abs=8)


def test_an_update_by_hand_is_no_input_and_keeps_the_modules_gradients(small):
    assert small.memory("data_assigned")["peak_by_category"]["input"] == 16 * 4
    assert small.by_module("data_assigned", "gradient")[""] == small.facts["data_assigned"]["gradient"]
