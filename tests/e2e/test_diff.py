"""`stepscope diff` on real runs that differ in one known way, and on traces whose times are known."""

import json

import pytest
from generated_traces import PID, span, trace_text
from recording import record, run

SCRIPT = """
variant = sys.argv[1]
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))
if variant == "longer":
    model.append(nn.Softsign()).append(nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9 if variant == "longer" else 0)
def double_the_gradient(module, inputs, output):
    output.register_hook(lambda gradient: gradient * 2)
for step in range(130):
    if variant.startswith("scaled") and step == 7:
        model[2].register_forward_hook(double_the_gradient)
    model(torch.randn(4, 8)).square().mean().backward()
    if variant == "dropped" and step == 110:
        model[0].bias.grad = None
    if variant.endswith("clipped"):
        nn.utils.clip_grad_norm_(model.parameters(), 1e-3)
    optimizer.step()
    optimizer.zero_grad()
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    made = {}

    def capture_of(variant, *options):
        if (variant, options) not in made:
            folder = tmp_path_factory.mktemp(variant)
            made[variant, options] = record(folder, SCRIPT, arguments=[variant], options=options).path
        return made[variant, options]

    return capture_of


def diff(a, b, *options):
    (process,) = json.loads(run("stepscope", "diff", a, b, "--json", *options).stdout)["processes"]
    return process


def by_name(rows):
    return {row["name"]: row for row in rows}


def test_the_same_training_agrees_whichever_steps_were_detailed(recorded):
    result = diff(recorded("plain"), recorded("plain", "--detail", "all"))
    assert result["gradients"]["first_to_part"] is None
    assert [each["compared_steps"] for each in result["gradients"]["parameters"]] == [130] * 6
    assert (result["loss"]["compared_steps"], result["loss"]["first"]) == (130, None)
    assert result["timed_steps"]["kind"] == "detailed"
    assert all(row["a_calls"] == row["b_calls"] for row in result["ops"])
    assert by_name(result["memory"])["peak"]["verdict"] == "same"


def test_gradients_part_at_the_step_and_the_layer_that_was_changed(recorded):
    result = diff(recorded("plain"), recorded("scaled"))
    first = result["gradients"]["first_to_part"]
    assert (first["step"], first["path"][:2], first["parameters_in_that_step"]) == (7, "2.", 4)
    assert first["b"] == pytest.approx(2 * first["a"])
    assert result["loss"]["first"]["step"] == 8
    distances = [each["mean_distance"] for each in result["gradients"]["parameters"]]
    assert distances == sorted(distances, reverse=True)
    text = run("stepscope", "diff", recorded("plain"), recorded("scaled")).stdout
    assert f"part at {first['path']} in step 7" in text


def test_clipping_does_not_shift_the_blame(recorded):
    first = diff(recorded("clipped"), recorded("scaled-clipped"))["gradients"]["first_to_part"]
    assert (first["step"], first["path"][:2], first["parameters_in_that_step"]) == (7, "2.", 4)


def test_a_gradient_that_turns_none_in_a_light_step_is_a_parting(recorded):
    first = diff(recorded("plain"), recorded("dropped"))["gradients"]["first_to_part"]
    assert (first["step"], first["path"], first["b"]) == (110, "0.bias", None)


def test_what_only_one_run_has_is_named(recorded):
    result = diff(recorded("plain"), recorded("longer"))
    assert [each["path"] for each in result["gradients"]["only_in_b"]] == ["6.bias", "6.weight"]
    assert by_name(result["ops"])["aten::abs"]["verdict"] == "added"
    assert by_name(result["modules"])["6"]["verdict"] == "added"
    state = by_name(result["memory"])["peak of optimizer state"]
    assert (state["a_bytes"], state["b_bytes"]) == (0, 4 * (9 * 16 + 17 * 16 + 17 + 2))
    assert by_name(diff(recorded("longer"), recorded("plain"))["ops"])["aten::abs"]["verdict"] == "removed"


def write_trace(path, durations_us):
    events = []
    for step in range(23):
        begin_ns = (step + 1) * 10**7
        events.append(span("user_annotation", f"ProfilerStep#{step}", begin_ns, 10**7))
        for index, (name, duration_us) in enumerate(durations_us.items()):
            category, row = ("kernel", (0, 7)) if name == "gemm" else ("cpu_op", (PID, PID))
            time_ns = begin_ns + index * 2 * 10**6
            events.append(span(category, name, time_ns, duration_us(step) * 1000, row))
    path.write_text(trace_text(events))
    return path


def test_the_largest_change_comes_first_and_noise_last(tmp_path):
    def durations_us(slow, slower, erratic, gemm):
        return {
            "erratic": lambda step: erratic if step == 9 else 10,
            "slow": lambda _: slow,
            "slower": lambda _: slower,
            "gemm": lambda _: gemm,
        }

    a = write_trace(tmp_path / "a.json", durations_us(100, 500, 10, 300))
    b = write_trace(tmp_path / "b.json", durations_us(180, 900, 1910, 150))
    result = diff(a, b)
    assert [(row["name"], row["difference_us"], row["verdict"]) for row in result["ops"]] == [
        ("slower", 400, "changed"),
        ("slow", 80, "changed"),
        ("erratic", 95, "noise"),
    ]
    assert [(row["difference_us"], row["verdict"]) for row in result["kernels"]] == [(-150, "changed")]
    assert {row["verdict"] for row in diff(a, b, "--tolerance", "90")["ops"]} == {"noise"}


def test_a_source_that_is_missing_is_named(recorded, tmp_path):
    result = run("stepscope", "diff", recorded("plain"), tmp_path / "absent", check=False)
    assert (result.returncode, result.stdout) == (2, "") and "absent" in result.stderr
