"""Operators, ranges and backward nodes, checked against torch.profiler and against what the script did."""

import collections
import json

import pytest
from recording import BUILD, Recording, counts, record, run, write_script

ACCUMULATE = "torch::autograd::AccumulateGrad"
CUSTOM_OPERATORS = BUILD / "lib" / "libcustom_operators.so"  # An installed copy has none.

EVERY_KIND = f"""
    has_library = {CUSTOM_OPERATORS.exists()}
    if has_library:
        torch.ops.load_library({str(CUSTOM_OPERATORS)!r})

    @torch.library.custom_op("demo::halve", mutates_args=())
    def halve(x: torch.Tensor) -> torch.Tensor:
        return x / 2
    halve.register_autograd(lambda context, gradient: gradient / 2)

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x ** 3
        @staticmethod
        def backward(context, gradient):
            return 3 * context.saved_tensors[0] ** 2 * gradient

    def train():
        model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3))
        optimizer = torch.optim.Adam(model.parameters(), foreach=True)
        for (x,) in torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.randn(12, 8)), 4):
            with torch.profiler.record_function("my range"):
                torch.ops.legacy.column_sums(torch.ops.extension.twice(x)) if has_library else x.sum(0)
            optimizer.zero_grad()
            Cube.apply(halve(model(x))).sum().backward()
            optimizer.step()

    import torch._dynamo  # Its import runs operators, which only one of the two profilers would see.
    if sys.argv[1] == "torch.profiler":
        with torch.profiler.profile() as profiler:
            train()
        profiler.export_chrome_trace(sys.argv[2])
    else:
        import stepscope
        with stepscope.capture(sys.argv[2]):
            train()
"""


@pytest.fixture(scope="module")
def every_kind(tmp_path_factory):
    folder = tmp_path_factory.mktemp("every_kind")
    run("python", write_script(folder, EVERY_KIND), "stepscope", folder / "run.stepscope")
    return Recording(folder / "run.stepscope")


def test_counts_equal_those_of_torch_profiler(every_kind, tmp_path):
    run("python", write_script(tmp_path, EVERY_KIND), "torch.profiler", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]

    for key, category in (("ops", "cpu_op"), ("ranges", "user_annotation")):
        expected = collections.Counter(event["name"] for event in events if event.get("cat") == category)
        assert counts(every_kind.process[key]) == expected
    assert {"Cube", "CubeBackward", ACCUMULATE} <= counts(every_kind.process["ops"]).keys()
    assert counts(every_kind.process["ranges"])["my range"] == 3


def test_custom_operators_carry_their_tensors(every_kind):
    def tensors(name):
        return {(span["inputs"], span["outputs"]) for span in every_kind.spans(name=name)}

    assert tensors("extension::twice") == {("f32[4, 8]", "f32[4, 8]")}
    assert tensors("legacy::column_sums") == {("f32[4, 8]", "f32[8]")}
    assert tensors("Cube") == {("f32[4, 3]", "f32[4, 3]")}
    assert "demo::halve" in counts(every_kind.process["ops"])  # Newer releases of torch do not report it.
    assert tensors("demo::halve") == {("f32[4, 3]", "f32[4, 3]")}


def test_backward_nodes_know_their_forward_operator_and_module(every_kind):
    nodes = every_kind.spans(kind="backward_node", step=1)
    links = [(node["name"], node["forward_name"], node["module"]) for node in nodes]
    assert ("CubeBackward", "Cube", "") in links
    assert ("ReluBackward0", "aten::relu", "2") in links
    assert ("NativeBatchNormBackward0", "aten::native_batch_norm", "1") in links
    assert [module for name, _, module in links if name == "AddmmBackward0"] == ["3", "0"]
    accumulated = {node["parameter"] for node in nodes if node["name"] == ACCUMULATE}
    assert accumulated == every_kind.parameters().keys()
    assert all(module["backward_us"] > 0 and module["calls"] == 3 for module in every_kind.modules().values())


def test_phases_add_up_to_the_step(every_kind):
    assert every_kind.process["steps"] == 3
    for step in every_kind.process["step_history"]:
        assert all(time_us > 0 for time_us in step["phases_us"].values())
        assert sum(step["phases_us"].values()) == pytest.approx(step["duration_us"])


def test_autograd_prints_undefined_grad_outputs(tmp_path):
    recording = record(tmp_path, "torch.var_mean(torch.randn(4, requires_grad=True))[1].backward()")
    assert run("stepscope", "autograd", recording.path, "--step", 0).stdout.splitlines() == [
        "Executing: VarMeanBackward0 with grad_outputs: [None,f32[]]",
        f"Executing: {ACCUMULATE} with grad_outputs: [f32[4]]",
    ]


def test_every_thread_is_recorded_and_linked(tmp_path):
    recording = record(
        tmp_path,
        """
        import threading
        weight = torch.ones(3, requires_grad=True)
        results = []
        work = lambda: results.extend(weight.sin() for _ in range(500))
        threads = [threading.Thread(target=work) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        torch.stack(results).sum().backward()
        """,
    )
    forward = recording.spans(name="aten::sin")
    assert sorted(collections.Counter(span["thread"] for span in forward).values()) == [500] * 4
    linked = [node["forward_span_id"] for node in recording.spans(name="SinBackward0")]
    assert sorted(linked) == sorted(span["span_id"] for span in forward)


def test_odd_tensors_errors_and_ranges_are_recorded_as_they_were(tmp_path):
    recording = record(
        tmp_path,
        """
        import warnings
        warnings.simplefilter("ignore")
        torch.eye(3).to_sparse().neg()
        torch.eye(3).to_sparse_csr().neg()
        torch.ones(2, 2).to_mkldnn().relu()
        torch.ones(5, device="meta").cos()
        torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]).tanh()
        torch.nested.nested_tensor([torch.ones(2, 1), torch.ones(3, 1)], layout=torch.jagged).sigmoid()
        torch.vmap(torch.exp)(torch.ones(2, 3))
        torch.ones(2, dtype=torch.complex64).conj().abs()
        with torch.inference_mode():
            torch.ones(7, dtype=torch.bfloat16).sinh()
        freed = torch.ones(1000)
        freed.untyped_storage().resize_(0)
        freed.requires_grad_()
        torch.tensor([-1.0]).log()
        try:
            torch.ones(2).dot(torch.ones(3))
        except RuntimeError:
            pass
        first, second, third = (torch.profiler.record_function(name) for name in ("first", "second", "never"))
        first.__enter__(); second.__enter__(); first.__exit__(None, None, None)
        torch.ones(1).tan()
        second.__exit__(None, None, None); third.__enter__()
        """,
    )
    assert recording.result.stderr.count("\n") == recording.result.stderr.count("stepscope: ")
    assert recording.spans(name="aten::cos")[0]["inputs"] == "f32[5]"
    assert recording.spans(name="aten::sinh")[0]["outputs"] == "bf16[7]"
    assert recording.spans(name="aten::neg")[0]["input_tensor_ids"] == "None"
    assert [span["name"] for span in recording.spans(non_finite=1)] == ["aten::log"]
    assert [span["name"] for span in recording.spans(threw=1)] == ["aten::dot"]
    assert [span["name"] for span in recording.spans(unfinished=1)] == ["never"]
    (first,), (second,), (tan,) = (recording.spans(name=name) for name in ("first", "second", "aten::tan"))
    assert int(first["begin_ns"]) + int(first["duration_ns"]) < int(tan["begin_ns"])
    assert int(tan["depth"]) == int(second["depth"]) + 1
    script = (tmp_path / "train.py").read_text().splitlines()
    assert tan["source"] == f"{tmp_path / 'train.py'}:{script.index('torch.ones(1).tan()') + 1}"


def test_source_lines_are_right_in_code_that_comes_and_goes(tmp_path):
    recording = record(tmp_path, 'for n in range(300): exec(compile("torch.ones(1)", f"cell{n}.py", "exec"))')
    assert [span["source"] for span in recording.spans(name="aten::ones")] == [
        f"cell{n}.py:1" for n in range(300)
    ]


def test_compiled_code_keeps_its_graph_and_its_gradients(tmp_path):
    recording = record(
        tmp_path,
        """
        model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        compute_loss = torch.compile(lambda x: model(x).square().mean(), fullgraph=True, backend="aot_eager")
        update = torch.compile(lambda: optimizer.step(), backend="aot_eager")
        norms = []
        for _ in range(5):
            optimizer.zero_grad()
            compute_loss(torch.randn(8, 4)).backward()
            norms.append(model[0].weight.grad.double().norm().item())
            update()
        print(json.dumps(norms))
        """,
    )
    names = counts(recording.process["ops"])
    assert names["CompiledFunctionBackward"] == 5
    assert any(name.startswith("Torch-Compiled Region") for name in names)
    assert recording.process["steps"] == 5
    assert list(recording.parameters()["0.weight"]["gradient_norms"].values()) == pytest.approx(
        recording.printed
    )
    assert recording.process["optimizers"][0]["groups"][0]["lr"] == 0.1


def test_checkpointed_modules_count_their_backward_once(tmp_path):
    recording = record(
        tmp_path,
        """
        from torch.utils.checkpoint import checkpoint
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.stem, self.plain, self.reentrant = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)
            def forward(self, x):
                x = checkpoint(self.plain, self.stem(x), use_reentrant=False)
                return checkpoint(self.reentrant, x, use_reentrant=True)
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            model(torch.randn(2, 4)).sum().backward()
            optimizer.step()
        """,
    )
    modules = recording.modules()
    assert {path: module["calls"] for path, module in modules.items()} == {
        "": 3,
        "stem": 3,
        "plain": 6,
        "reentrant": 6,
    }
    backward_us = sum(step["phases_us"]["backward"] for step in recording.process["step_history"])
    parts_us = sum(module["backward_us"] for path, module in modules.items() if path)
    assert 0 < parts_us <= modules[""]["backward_us"] <= backward_us
    assert [node["module"] for node in recording.spans(name="AddmmBackward0", step=2)] == [
        "reentrant",
        "plain",
        "stem",
    ]
