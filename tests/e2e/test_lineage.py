"""`stepscope lineage` on real PyTorch: chosen cases, then random programs against an oracle."""

import json
import os
import sys
from pathlib import Path

import pytest
from recording import BUILD, Recording, record_command, run

SCRIPTS = Path(__file__).parent / "lineage"
ACCUMULATE = "torch::autograd::AccumulateGrad"
PROGRAM_COUNT = 40


class Lineage:
    def __init__(self, capture, *options):
        self.json = json.loads(run("stepscope", "lineage", capture, "--json", *options).stdout)
        self.nodes = {node["id"]: node for node in self.json["nodes"]}
        self.root = self.nodes.get(self.json["root"])

    def sources(self, node, *kinds):
        edges = [edge for edge in self.json["edges"] if edge["to"] == node["id"]]
        return [self.nodes[edge["from"]] for edge in edges if not kinds or edge["kind"] in kinds]

    def upstream(self, node):
        found, waiting = {}, [node]
        while waiting:
            for source in self.sources(waiting.pop()):
                if found.get(source["id"]) is None:
                    found[source["id"]] = source
                    waiting.append(source)
        return list(found.values())

    @property
    def operators(self):
        return {node["name"] for node in self.nodes.values() if node["kind"] == "operator"}

    @property
    def parameters(self):
        return {node["parameter"] for node in self.nodes.values()} - {None}

    def events(self, *kinds):
        return [event for event in self.json["life"]["events"] if event["event"] in kinds]

    def actors(self, *kinds):
        return [event["operator"] for event in self.events(*kinds)]


class Cases:
    def __init__(self, recording):
        self.recording = recording
        self.steps = recording.printed

    def command(self, *options):
        return run("stepscope", "lineage", self.recording.path, *options, check=False)

    def gradient(self, case, path, *options):
        return Lineage(self.recording.path, "--step", self.steps[case], "--parameter", path, *options)

    def tensor(self, case, text, *options):
        return Lineage(self.recording.path, "--step", self.steps[case], "--tensor", text, *options)

    def marked(self, name):
        rows = self.recording.spans()
        (place,) = [place for place, row in enumerate(rows) if row["name"] == f"mark {name}"]
        row = next(row for row in rows[place:] if row["name"] == "aten::count_nonzero")
        return Lineage(self.recording.path, "--step", row["step"], "--tensor", row["input_tensor_ids"])


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return Cases(record_command(folder, SCRIPTS / "cases.py", folder / "rendezvous", env=environment))


def test_a_gradient_leads_back_through_clipping_backward_and_the_loss_to_the_inputs(cases):
    lineage = cases.gradient("training", "first.weight")
    assert (lineage.root["parameter"], lineage.root["role"]) == ("first.weight", "gradient")
    assert "mul_" in lineage.sources(lineage.root, "write")[0]["name"]
    expected = {ACCUMULATE, "AddmmBackward0", "MseLossBackward0", "aten::mse_loss", "aten::linear"}
    assert expected | {"aten::relu", "aten::randn", "aten::rand"} <= lineage.operators
    assert not {"aten::addmm", "aten::t", "aten::mm"} & lineage.operators
    assert "optimizer" not in {node["phase"] for node in lineage.nodes.values()}
    linears = [node for node in lineage.nodes.values() if node.get("name") == "aten::linear"]
    assert {(node["module"], node["phase"]) for node in linears} == {
        ("first", "forward"),
        ("last", "forward"),
    }


def test_a_gradient_leads_on_to_the_new_parameter_and_its_state(cases):
    nodes = cases.gradient("training", "first.weight", "--downstream").nodes.values()
    written = {(node["parameter"], node["role"], node["state"]) for node in nodes if node.get("version")}
    assert written - {(None, None, None)} == {
        ("first.weight", "gradient", None),
        ("first.weight", "value", None),
        ("first.weight", "optimizer_state", "exp_avg"),
        ("first.weight", "optimizer_state", "exp_avg_sq"),
    }


def test_ids_are_those_of_the_report(cases):
    parameter = cases.recording.parameters()["first.weight"]
    assert cases.tensor("training", "first.weight").root["tensor_id"] == parameter["tensor_id"]
    state = cases.tensor("training", "first.weight.exp_avg").root
    assert state["tensor_id"] == parameter["state_tensor_ids"]["exp_avg"]
    assert cases.tensor("training", f"#{state['tensor_id']} v0").root["version"] == 0


def test_a_write_reaches_exactly_the_tensors_that_it_overlaps(cases):
    writers = {name: cases.marked(name).actors("written") for name in ("base", "left", "right", "row", "odd")}
    both = ["aten::add_", "aten::mul_"]
    assert writers == {"base": both, "left": both, "right": both[1:], "row": both, "odd": both[:1]}
    assert "aten::zeros" in cases.marked("base").operators


def test_a_result_is_a_view_only_if_it_shares_memory(cases):
    assert cases.marked("aliased").actors("viewed") == ["aten::reshape"]
    assert cases.marked("copied").actors("produced") == ["aten::reshape"]
    assert cases.marked("converted").actors("produced") == ["aten::to"]


def test_out_makes_a_version_that_owes_nothing_to_the_last(cases):
    target = cases.marked("target")
    assert (target.root["version"], target.operators) == (1, {"aten::sin", "aten::ones"})
    assert cases.marked("grown").actors("written") == ["aten::cos"]
    for name in ("values", "indices"):
        assert cases.marked(name).operators == {"aten::sort", "aten::cos", "aten::sin", "aten::ones"}


def test_changes_of_metadata_are_no_writes(cases):
    pointed = cases.marked("pointed")
    assert (pointed.root["version"], pointed.operators) == (0, {"aten::t_", "aten::rand"})
    assert cases.marked("source").root["version"] == 0
    resized = cases.marked("resized")
    assert (resized.root["version"], resized.operators) == (0, {"aten::resize_", "aten::ones"})
    assert resized.actors("allocated") == ["aten::resize_"]


def test_data_is_followed_though_no_operator_assigns_it(cases):
    swapped = cases.marked("swapped")
    assert swapped.root["version"] == 1
    assert swapped.operators == {"aten::neg_", "aten::arange"}


@pytest.mark.parametrize(("mode", "writer"), [("foreach", "_foreach_addcdiv_"), ("fused", "_fused_adamw_")])
def test_list_optimizers_write_each_parameter_and_keep_them_apart(cases, mode, writer):
    update = cases.tensor(mode, f"{mode}.weight", "--depth", 1)
    assert update.operators == {f"aten::{writer}"}
    assert update.parameters == {f"{mode}.weight"}
    assert ACCUMULATE in cases.tensor(mode, f"{mode}.bias.exp_avg").operators
    assert cases.gradient(mode, f"{mode}.weight").actors("written") == [ACCUMULATE]


@pytest.mark.parametrize("norm", ["batch", "instance"])
def test_running_statistics_are_written_only_in_training(cases, norm):
    assert cases.tensor("norms_train", f"{norm}.running_mean").actors("written") == [f"aten::{norm}_norm"]
    evaluated = cases.tensor("norms_eval", f"{norm}.running_var")
    assert evaluated.root["version"] == 0
    assert f"aten::{norm}_norm" in evaluated.actors("read")


def test_a_tied_weight_answers_to_both_names_and_sums_both_uses(cases):
    lineage = cases.gradient("tied_weights", "decode.weight")
    assert lineage.json == cases.gradient("tied_weights", "encode.weight").json
    products = [node for node in lineage.nodes.values() if node.get("name") == "AddmmBackward0"]
    assert {node["module"] for node in products} == {"encode", "decode"}


def test_models_with_one_path_are_told_apart(cases):
    assert cases.gradient("twins", "twin.bias", "--model", "Actor").root["spec"] == "f32[2]"
    assert cases.tensor("twins", "Critic:twin.bias.grad").root["spec"] == "f32[1]"


def test_zero_grad_keeps_or_replaces_the_tensor(cases):
    first, zeroed, cleared = (
        cases.gradient(case, "encode.bias") for case in ("tied_weights", "zeroed", "cleared")
    )
    assert zeroed.root["tensor_id"] == first.root["tensor_id"] != cleared.root["tensor_id"]
    assert zeroed.actors("written") == ["aten::zero_", ACCUMULATE]
    assert [event["step"] for event in zeroed.events("allocated", "freed")] == [
        cases.steps["tied_weights"],
        cases.steps["cleared"],
    ]
    assert sum(node.get("name") == "aten::randn" for node in cleared.nodes.values()) == 2


def test_parameters_in_one_storage_stay_apart(cases):
    weight, bias = cases.tensor("flat", "packed.weight"), cases.tensor("flat", "packed.bias")
    assert weight.root["storage_id"] == bias.root["storage_id"]
    assert (weight.root["version"], bias.root["version"], cases.marked("storage").root["version"]) == (
        0,
        1,
        1,
    )


def test_gradients_in_one_bucket_stay_apart_until_they_are_reduced(cases):
    weight, bias = cases.gradient("ddp", "bucketed.weight"), cases.gradient("ddp", "bucketed.bias")
    assert weight.root["storage_id"] == bias.root["storage_id"]
    assert weight.root["tensor_id"] != bias.root["tensor_id"]
    for lineage in (weight, bias):
        assert lineage.root["version"] == 2  # Its own copy into the bucket, and the reduction.
        assert lineage.actors("written")[-1] == "c10d::allreduce_"
        assert {ACCUMULATE, "aten::linear"} <= lineage.operators
    assert "c10d::allreduce_" in cases.tensor("ddp", "bucketed.weight").operators


@pytest.mark.parametrize(
    ("case", "path", "expected"),
    [
        ("function", "custom.bias", {"NumpyExpBackward", "NumpyExp", "aten::linear", "aten::randn"}),
        ("checkpointed", "before.bias", {"TanhBackward0", "aten::tanh", "CheckpointFunction", "aten::randn"}),
        ("checkpointed", "inside.weight", {"TanhBackward0", "aten::tanh", "SumBackward0", "aten::randn"}),
        ("compiled", "traced.weight", {"CompiledFunctionBackward", "aten::randn"}),
    ],
)
def test_nothing_is_lost_inside_other_operators(cases, case, path, expected):
    assert expected | {ACCUMULATE} <= cases.gradient(case, path).operators


def test_a_sparse_gradient_reaches_its_own_parameter(cases):
    gradient = cases.gradient("sparse", "users.weight")
    assert gradient.root["tensor_id"] is None
    assert {ACCUMULATE, "EmbeddingBackward0", "SinBackward0"} <= gradient.operators
    updated = cases.tensor("sparse", "users.weight").operators
    assert "SinBackward0" in updated and "CosBackward0" not in updated


def test_each_version_has_its_own_nan_mark(cases):
    def marks(lineage):
        nodes = [
            node for node in lineage.nodes.values() if node.get("tensor_id") == lineage.root["tensor_id"]
        ]
        return {node["version"]: node["non_finite"] for node in nodes}

    assert marks(cases.marked("logarithm")) == {0: False, 1: True}
    gradient = marks(cases.gradient("mended", "spoiled.weight"))
    assert gradient[2] is False and gradient[1] == gradient[0]


def test_a_gradient_summed_by_the_engine_is_allocated_before_it_is_produced(cases):
    events = cases.gradient("training", "first.bias").json["life"]["events"]
    assert [event["event"] for event in events[:3]] == ["allocated", "produced", "read"]
    assert events[0]["time_us"] < events[1]["time_us"]


def test_downstream_starts_at_the_tensor_that_a_parameter_had_first(cases):
    first, last = (cases.tensor("assigned", "replaced.bias", *flag) for flag in (["--downstream"], []))
    assert first.root["tensor_id"] != last.root["tensor_id"]
    assert last.root["tensor_id"] in {node.get("tensor_id") for node in first.nodes.values()}


def test_a_gradient_without_a_reader_says_so(cases):
    unread = cases.gradient("tied_weights", "encode.bias", "--downstream")
    assert len(unread.nodes) == 1 and "no operator read this gradient" in unread.json["note"]
    options = ("--tensor", unread.root["tensor_id"], "--step", cases.steps["tied_weights"], "--downstream")
    assert unread.json["note"] in cases.command(*options).stdout
    assert cases.gradient("training", "first.weight", "--downstream").json["note"] is None
    assert cases.tensor("training", "first.weight").json["note"] is None


def test_an_optimizer_in_a_hook_is_shown_as_its_operators(cases):
    update = cases.tensor("hooked", "eager.bias")
    assert update.actors("written")[-1] == "aten::addcdiv_"
    assert {ACCUMULATE, "AddmmBackward0", "aten::lerp_"} <= update.operators
    assert cases.gradient("hooked", "eager.bias").actors("written", "read")[:3] == [
        ACCUMULATE,
        ACCUMULATE,
        "aten::lerp_",
    ]


def test_a_life_spans_steps(cases):
    survivor = cases.marked("survivor")
    assert [
        (event["event"], event["step"], event["operator"]) for event in survivor.json["life"]["events"]
    ] == [
        ("allocated", cases.steps["born"], "aten::linspace"),
        ("read", cases.steps["used"], "aten::count_nonzero"),
        ("freed", cases.steps["released"], None),
    ]
    assert (
        Lineage(cases.recording.path, "--tensor", survivor.root["tensor_id"]).json["step"]
        == cases.steps["born"]
    )
    assert (
        f"try step {cases.steps['born']}"
        in cases.command("--tensor", survivor.root["tensor_id"], "--step", 1).stderr
    )
    assert "still alive" in cases.tensor("training", "first.weight").json["life"]["free_note"]


@pytest.mark.parametrize(("path", "cause"), [("last.bias", "does not require"), ("last.idle", "no backward")])
def test_a_none_gradient_says_so(cases, path, cause):
    result = cases.command("--parameter", path, "--step", 1)
    assert result.returncode == 0
    assert result.stdout.startswith(f"{path}.grad is None") and cause in result.stdout
    assert cases.gradient("training", path).json["nodes"] == []


def test_the_text_is_a_tree_and_a_life(cases):
    lines = cases.command("--parameter", "first.bias", "--step", 1, "--depth", 1).stdout.splitlines()
    assert lines[0].endswith("f32[8]  first.bias.grad")
    assert lines[1].startswith("└ written by aten::") and "cases.py:" in lines[1]
    assert any("--depth" in line for line in lines)
    assert any(line.split()[:1] == ["freed"] for line in lines)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--parameter", "frist.weight", "--step", 1], "first.weight"),
        (["--parameter", "first.weight"], "--step"),
        (["--parameter", "first.weight", "--step", 99], "nearest detailed step"),
        (["--parameter", "first.weight", "--step", 1, "--model", "Nope"], "choose among"),
        (["--parameter", "first.weight", "--step", 1, "--rank", 7], "no rank 7"),
        (["--tensor", "first.weight.momentum", "--step", 1], "exp_avg"),
        (["--tensor", "first.weight v99", "--step", 1], "last version"),
        (["--parameter", "twin.bias", "--step", 1], "Actor:twin.bias, Critic:twin.bias"),
        (["--tensor", "#x"], "#412"),
        (["--tensor", "99999999"], "no operator"),
        (["--tensor", "1", "--depth=-1"], "--depth"),
        (["--step", 1], "--parameter"),
    ],
)
def test_bad_usage_gets_one_line(cases, options, words):
    result = cases.command(*options)
    assert (result.returncode, result.stdout) == (2, "")
    assert len(result.stderr.splitlines()) == 1 and words in result.stderr


def test_a_light_step_names_the_nearest_detailed_one(tmp_path):
    capture = tmp_path / "made.stepscope"
    run(BUILD / "test-bin" / "write_synthetic_capture", capture, 12, 1)
    result = run("stepscope", "lineage", capture, "--parameter", "head.weight", "--step", 9, check=False)
    assert result.returncode == 2
    assert "light step" in result.stderr and "nearest detailed step is 10" in result.stderr


def line_of(node):
    return int(node["source"].rpartition(":")[2])


def check_program(recording, step, oracle):
    rows = recording.spans(step=step, kind="operator", depth=0)
    last_row_of_line = {line_of(row): row for row in rows}
    lineage = Lineage(recording.path, "--step", step, "--tensor", rows[-1]["output_tensor_ids"])
    checked = 0
    for operator in lineage.nodes.values():
        if operator["kind"] != "operator" or operator["phase"] == "backward":
            continue
        line = line_of(operator)
        operands = oracle["operands"][str(line)]
        if not operands:
            continue
        facts = dict(zip(map(int, last_row_of_line[line]["input_tensor_ids"].split()), operands, strict=True))
        for tensor in lineage.sources(operator, "read"):
            if tensor["tensor_id"] not in facts:
                assert operator["name"] == "aten::as_strided"  # It may look beyond its argument.
                continue
            expected = facts[tensor["tensor_id"]]
            upstream = [node for node in lineage.upstream(tensor) if node["kind"] == "operator"]
            lines = {
                oracle["backward"] if node["phase"] == "backward" else line_of(node) for node in upstream
            }
            assert set(expected["provenance"]) <= lines, (step, line, tensor)
            if oracle["backward"] not in expected["provenance"] and ACCUMULATE not in map(name_of, upstream):
                assert tensor["version"] == len(expected["writers"]), (step, line, tensor)
                writers = [line_of(node) for node in lineage.sources(tensor, "write")]
                assert writers == expected["writers"][-1:], (step, line, tensor)
            checked += 1
    return checked


def name_of(node):
    return node["name"]


def test_random_programs_agree_with_an_oracle_that_watches_memory(tmp_path):
    result = run(sys.executable, SCRIPTS / "random_programs.py", tmp_path, PROGRAM_COUNT)
    recording = Recording(tmp_path / "run.stepscope", result)
    checked = [check_program(recording, step, oracle) for step, oracle in enumerate(recording.printed, 1)]
    assert len(checked) == PROGRAM_COUNT and min(checked) > 20
