"""Gradient statistics and the loss, against float64 values that the script computes at the same moment."""

import math

import pytest
from recording import record, run

NORMS = """
    def norms(model, scale=1.0):
        return {name: p.grad.double().norm().item() / scale for name, p in model.named_parameters()}
"""


def assert_norms(recording, expected_by_step, model=None, tolerance=1e-9):
    for path, parameter in recording.parameters(model).items():
        recorded = [float(norm) for norm in parameter["gradient_norms"].values()]
        expected = [step[path] for step in expected_by_step]
        assert recorded == pytest.approx(expected, rel=tolerance, nan_ok=True), path


def test_statistics_agree_with_float64_for_every_kind_of_gradient(tmp_path):
    recording = record(
        tmp_path,
        """
        def spoiled(x):
            x.view(-1)[[3, 77]], x.view(-1)[5], x.view(-1)[9:40] = torch.nan, -torch.inf, 0
            return x
        gradients = {
            "f32": torch.randn(1001, 37) + 3,
            "f64": torch.randn(513, dtype=torch.float64),
            "f16": torch.randn(70, 9).half() * 300,
            "bf16": torch.randn(333).bfloat16(),
            "huge": torch.randn(100) * 1e30,
            "scalar": torch.tensor(-2.5),
            "spoiled": spoiled(torch.randn(30, 30)),
            "channels_last": torch.randn(4, 3, 5, 5).contiguous(memory_format=torch.channels_last),
            "rows": torch.randn(20, 50)[:, :31],
            "strided": torch.randn(40, 60)[::2, ::3],
            "sparse": torch.sparse_coo_tensor([[4, 1, 4]], torch.randn(3, 6), (9, 6), check_invariants=True),
        }
        model = nn.ParameterDict({name: torch.zeros(g.shape, dtype=g.dtype) for name, g in gradients.items()})
        model["complex"] = torch.zeros(3, dtype=torch.complex64)
        optimizer = torch.optim.SGD(model.values(), lr=0)
        model["complex"].grad = torch.ones_like(model["complex"])
        expected = {}
        for name, gradient in gradients.items():
            model[name].grad = gradient
            values = gradient.double().to_dense().flatten()
            finite = values[values.isfinite()]
            expected[name] = dict(
                count=len(values), norm=values.norm().item(), mean=finite.mean().item(),
                deviation=finite.std(correction=0).item(), minimum=finite.min().item(),
                maximum=finite.max().item(), zeros=int((values == 0).sum()),
                nans=int(values.isnan().sum()), infinities=int(values.isinf().sum()))
        optimizer.step()
        print(json.dumps(expected))
        """,
    )
    parameters = recording.parameters()
    for name, expected in recording.printed.items():
        measured = {key: float(parameters[name]["gradient"][key]) for key in expected}
        assert measured == pytest.approx(expected, rel=1e-9, nan_ok=True), name
    assert parameters["complex"]["gradient_unreadable_steps"] == [[0, 0]]
    assert recording.process["step_history"][0]["gradient_norm"] is None


def test_gradients_are_read_after_accumulation_and_clipping_in_light_steps_too(tmp_path):
    recording = record(
        tmp_path,
        NORMS,
        """
        model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, nesterov=True, foreach=True)
        expected, losses = [], []
        for step in range(130):
            parts = [model(torch.randn(4, 4)).square().mean() / 2 for _ in range(2)]
            for part in parts:
                part.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.01)
            if step == 129:
                model[0].bias.grad[1] = torch.inf
            expected.append(norms(model))
            losses.append(sum(part.item() for part in parts))
            optimizer.step()
            optimizer.zero_grad()
        print(json.dumps([expected, losses]))
        """,
    )
    expected, losses = recording.printed
    assert_norms(recording, expected)
    history = recording.process["step_history"]
    assert [step["loss"] for step in history] == pytest.approx(losses)
    assert recording.process["detailed_steps"][0] == [0, 99]
    assert history[101]["detail"] == "light"
    assert history[101]["live_bytes"] == history[99]["live_bytes"] > 0
    assert all(time_us > 0 for name, time_us in history[101]["phases_us"].items() if name != "data")
    assert not recording.spans(step=101)
    refused = run("stepscope", "autograd", recording.path, "--step", 101, check=False)
    assert refused.returncode == 2
    assert "99" in refused.stderr


@pytest.mark.parametrize("fused", [False, True])
def test_loss_scale_is_divided_out_and_skipped_steps_are_marked(tmp_path, fused):
    recording = record(
        tmp_path,
        NORMS,
        f"""
        model = nn.Linear(4, 2)
        optimizer = torch.optim.Adam(model.parameters(), fused={fused})
        scaler = torch.amp.GradScaler("cpu", init_scale=1024.0)
        expected, losses = [], []
        for step in range(5):
            optimizer.zero_grad()
            loss = model(torch.randn(3, 4)).square().mean()
            scaler.scale(loss).backward()
            if step == 2:
                model.bias.grad[0] = torch.inf
            expected.append(norms(model, scaler.get_scale()))
            losses.append(loss.item())
            scaler.step(optimizer)
            scaler.update()
        print(json.dumps([expected, losses]))
        """,
    )
    expected, losses = recording.printed
    assert math.isinf(expected[2]["bias"])
    assert_norms(recording, expected)
    history = recording.process["step_history"]
    assert [step["loss"] for step in history] == pytest.approx(losses)
    assert [step["skipped"] for step in history] == [False, False, True, False, False]


def test_with_a_closure_the_last_backward_of_the_step_is_read(tmp_path):
    recording = record(
        tmp_path,
        NORMS,
        """
        model = nn.Linear(4, 1)
        optimizer = torch.optim.LBFGS(model.parameters(), lr=0.1, max_iter=3)
        x, expected = torch.randn(16, 4), []
        def closure():
            optimizer.zero_grad()
            loss = (model(x) - 1).square().mean()
            loss.backward()
            expected[-1] = norms(model)
            return loss
        for _ in range(4):
            expected.append(None)
            optimizer.step(closure)
        print(json.dumps(expected))
        """,
    )
    assert_norms(recording, recording.printed)
    assert recording.parameters()["weight"]["gradient"]["read_point"] == "backward_end"


@pytest.mark.parametrize(
    "update",
    [
        "p -= 0.1 * p.grad; p.grad = None",
        "p.data -= 0.1 * p.grad.data; p.grad.data.zero_()",
        "p.grad.zero_()",
    ],
)
def test_without_an_optimizer_a_step_ends_with_the_update(tmp_path, update):
    recording = record(
        tmp_path,
        NORMS,
        f"""
        def train():
            model, expected = nn.Linear(4, 1), []
            for _ in range(6):
                for _ in range(3):
                    model(torch.randn(2, 4)).square().mean().backward()
                expected.append(norms(model))
                with torch.no_grad():
                    for p in model.parameters():
                        {update}
            return expected
        print(json.dumps(train()))
        """,
    )
    assert recording.process["steps"] == 6
    assert_norms(recording, recording.printed)


def test_a_model_of_bare_tensors_has_steps_and_gradients(tmp_path):
    recording = record(
        tmp_path,
        """
        weight, expected = torch.randn(4, requires_grad=True), []
        for _ in range(140):
            (torch.randn(8, 4) @ weight).square().mean().backward()
            expected.append(weight.grad.double().norm().item())
            with torch.no_grad():
                weight -= 0.01 * weight.grad
            weight.grad = None
        print(json.dumps(expected))
        """,
    )
    (parameter,) = recording.process["parameters"]
    assert list(parameter["gradient_norms"].values()) == pytest.approx(recording.printed)
    assert recording.process["steps"] == 140
    assert recording.process["step_history"][103]["detail"] == "light"


def test_each_optimizer_has_its_gradients_read_at_its_own_step(tmp_path):
    recording = record(
        tmp_path,
        NORMS,
        """
        generator, critic = nn.Sequential(nn.Linear(2, 2)), nn.Sequential(nn.Linear(2, 1))
        optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (critic, generator)]
        never_used = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=0.1)
        expected = {"critic": [], "generator": []}
        for _ in range(5):
            for name, optimizer in zip(expected, optimizers):
                optimizer.zero_grad()
                critic(generator(torch.randn(4, 2))).square().mean().backward()
                expected[name].append(norms(globals()[name]))
                optimizer.step()
        print(json.dumps(expected))
        """,
    )
    assert recording.process["steps"] == 5
    for model, expected in recording.printed.items():
        assert len(recording.parameters(model)) == 2
        assert_norms(recording, expected, model)
