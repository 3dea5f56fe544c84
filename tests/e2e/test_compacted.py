"""What the commands say of a real run whose old steps are compacted."""

import pytest
from recording import record, run

STEPS = 4000
# Several, since the steps around one that a busy machine makes slow stay exact.
BUMPS = {700: 3, 1200: 2.7, 1700: 2.4, 2200: 2.1}
TRAINING = f"""
model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
batch = torch.randn(64, 8)
norms = []
for step in range({STEPS}):
    optimizer.zero_grad()
    loss = model(batch + 0.01 * torch.randn(64, 8)).square().mean()
    (loss * {BUMPS}.get(step, 1)).backward()  # Too small for an anomaly.
    norms.append(model[0].weight.grad.double().norm().item())
    optimizer.step()
print(json.dumps(norms))
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record(tmp_path_factory.mktemp("compacted"), TRAINING, options=["--max-size", "1MB"])


@pytest.fixture(scope="module")
def bump_step(recording):
    """The highest of those that are compacted."""
    ranges = recording.process["compacted_steps"]
    return next(step for step in BUMPS if any(first <= step <= last for first, last in ranges))


def test_exact_norms_and_extremes_are_those_of_the_script(recording, bump_step):
    norms = recording.printed
    weight = recording.parameters()["0.weight"]
    compacted = [
        step for first, last in recording.process["compacted_steps"] for step in range(first, last + 1)
    ]
    assert sorted(compacted + [int(step) for step in weight["gradient_norms"]]) == list(range(STEPS))
    for step, norm in weight["gradient_norms"].items():
        assert norm == pytest.approx(norms[int(step)], rel=1e-5)
    for part in weight["gradient_norms_compacted"]:
        own = norms[part["first_step"] : part["last_step"] + 1]
        assert part["norm"]["maximum"] == pytest.approx(max(own), rel=1e-5)
        assert part["norm"]["minimum"] == pytest.approx(min(own), rel=1e-5)
    assert bump_step in [part["norm"]["maximum_step"] for part in weight["gradient_norms_compacted"]]
    assert f"(step {bump_step})" in run("stepscope", "report", recording.path).stdout


@pytest.mark.parametrize(
    "command",
    [
        ["autograd"],
        ["lineage", "--parameter", "0.weight"],
        ["export", "--parameter", "0.weight", "-o", "a.npy"],
    ],
)
def test_a_compacted_step_is_refused_with_the_reason(recording, bump_step, command, tmp_path):
    result = run("stepscope", *command, recording.path, "--step", bump_step, check=False, cwd=tmp_path)
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert f"step {bump_step} is compacted" in line
