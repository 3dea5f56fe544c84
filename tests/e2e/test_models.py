"""Modules, parameters and optimizers are found without help, under the user's own names."""

from pathlib import Path

import pytest
from recording import record, record_command

SCENARIOS = Path(__file__).parent / "scenarios"

NET = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(10, 6)
            block = lambda: nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6))
            self.blocks = nn.ModuleList([block(), block()])
            self.unused, self.frozen = nn.Linear(2, 2), nn.Linear(6, 6).requires_grad_(False)
            self.head = nn.Linear(6, 10, bias=False)
            self.head.weight = self.embed.weight
        def forward(self, tokens):
            x = self.embed(tokens)
            for block in self.blocks:
                x = nn.ReLU()(block[:2](x))
            return self.head(self.frozen(x))
    model = Net()
    tokens = torch.arange(8)
"""
NAMES = """
    print(json.dumps({
        "modules": {path: type(module).__name__ for path, module in model.named_modules()},
        "parameters": [path for path, _ in model.named_parameters()],
        "buffers": [path for path, _ in model.named_buffers()]}))
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return record(
        tmp_path_factory.mktemp("trained"),
        NET,
        """
        rest = [p for p in model.parameters() if p is not model.embed.weight]
        groups = [{"params": [model.embed.weight], "lr": 0.5}, {"params": rest}]
        optimizer = torch.optim.AdamW(groups, lr=0.25)
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 20, gamma=0.5)
        for _ in range(50):
            optimizer.zero_grad()
            nn.CrossEntropyLoss()(model(tokens), tokens).backward()
            optimizer.step()
            schedule.step()
        """,
        NAMES,
    )


def test_paths_and_classes_are_those_of_the_model(trained):
    assert {path: module["class"] for path, module in trained.modules("Net").items()} == trained.printed[
        "modules"
    ]
    assert list(trained.parameters()) == trained.printed["parameters"]
    assert [buffer["path"] for buffer in trained.process["buffers"]] == trained.printed["buffers"]
    assert trained.parameters()["embed.weight"]["aliases"] == ["head.weight"]
    assert trained.parameters()["embed.weight"]["spec"] == "f32[10, 6]"


def test_modules_made_for_one_call_do_not_pile_up(trained):
    others = {
        module["class"]: module["calls"] for module in trained.process["modules"] if module["model"] != "Net"
    }
    assert others == {"ReLU": 100, "Sequential": 100, "CrossEntropyLoss": 50}


def test_none_and_frozen_gradients_are_told_apart(trained):
    unused, frozen = trained.parameters()["unused.weight"], trained.parameters()["frozen.weight"]
    assert (unused["gradient_norms"], unused["gradient_none_steps"]) == ({}, [[0, 49]])
    assert (frozen["gradient_norms"], frozen["gradient_frozen_steps"]) == ({}, [[0, 49]])


def test_groups_and_hyperparameters_over_time(trained):
    (optimizer,) = trained.process["optimizers"]
    assert optimizer["class"] == "AdamW"
    assert [group["parameters"] for group in optimizer["groups"]] == [
        ["embed.weight"],
        trained.printed["parameters"][1:],
    ]
    assert optimizer["groups"][1]["betas"] == [0.9, 0.999]
    rates = [(change["step"], change["value"]) for change in optimizer["hyperparameter_history"][0]["lr"]]
    assert rates == [(0, 0.5), (20, 0.25), (40, 0.125)]


def test_a_tensor_has_one_id_everywhere(trained):
    def ids(column, **where):
        return [span[column].split() for span in trained.spans(step=49, **where)]

    weight = trained.parameters()["embed.weight"]
    assert ids("input_tensor_ids", name="aten::embedding")[0][0] == str(weight["tensor_id"])
    assert ids("input_tensor_ids", name="aten::linear", module="head")[0][1] == str(weight["tensor_id"])
    gradient = str(weight["gradient_tensor_id"])
    assert ids("output_tensor_ids", kind="backward_node", parameter="embed.weight") == [[gradient]]
    assert [str(weight["state_tensor_ids"]["exp_avg"]), gradient] in ids(
        "input_tensor_ids", name="aten::lerp_"
    )
    running_mean = next(
        each for each in trained.process["buffers"] if each["path"] == "blocks.0.1.running_mean"
    )
    assert str(running_mean["tensor_id"]) in ids("input_tensor_ids", name="aten::batch_norm")[0]


def test_a_reused_address_never_reuses_an_id(tmp_path):
    recording = record(tmp_path, "for _ in range(3000): torch.zeros(4)")
    for column in ("output_tensor_ids", "output_storage_ids"):
        assert len({span[column] for span in recording.spans(name="aten::zeros")}) == 3000


@pytest.mark.parametrize(
    "call",
    [
        "model.forward(tokens)",
        "model.head(model.embed(tokens))",
        "torch.compile(model, backend='eager')(tokens)",
        "nn.DataParallel(model)(tokens)",
        "torch.jit.trace(model, tokens, check_trace=False)(tokens)",
    ],
)
def test_the_model_is_found_however_it_is_called(tmp_path, call):
    recording = record(
        tmp_path,
        NET,
        f"""
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        {call}.sum().backward()
        optimizer.step()
        """,
        NAMES,
    )
    assert list(recording.modules("Net")) == list(recording.printed["modules"])
    assert list(recording.parameters("Net")) == recording.printed["parameters"]
    assert list(recording.parameters("Net")["embed.weight"]["gradient_norms"]) == ["0"]


def test_a_parameter_outlives_changes_of_its_storage(tmp_path):
    recording = record(
        tmp_path,
        """
        model = nn.Linear(3, 3)
        def train():
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            model.zero_grad()
            model(torch.ones(3, dtype=model.weight.dtype)).sum().backward()
            optimizer.step()
        train()
        model.double(); train()
        model.weight.data = model.weight.data.clone(); train()
        torch.__future__.set_swap_module_params_on_conversion(True)
        model.float(); train()
        torch.__future__.set_swap_module_params_on_conversion(False)
        model.load_state_dict(nn.Linear(3, 3).state_dict(), assign=True); train()
        """,
    )
    assert [parameter["path"] for parameter in recording.process["parameters"]] == ["weight", "bias"]
    assert list(recording.parameters()["weight"]["gradient_norms"]) == ["0", "1", "2", "3", "4"]
    weights = [span["input_tensor_ids"].split()[1] for span in recording.spans(name="aten::linear")]
    assert len(set(weights)) == 5
    assert weights[-1] == str(recording.parameters()["weight"]["tensor_id"])


def test_a_shared_module_gives_both_names_even_without_a_backward_pass(tmp_path):
    recording = record(
        tmp_path,
        """
        def infer():
            shared = nn.Sequential(nn.Linear(4, 4, bias=False))
            nn.Sequential(shared, nn.ReLU(), shared)(torch.ones(4))
        infer()
        """,
    )
    assert {path: each["aliases"] for path, each in recording.parameters().items()} == {
        "0.0.weight": ["2.0.weight"]
    }
    assert recording.process["memory"]["peak_by_category"]["parameter"] == 64


def test_a_layer_replaced_after_the_optimizer_was_built_is_not_in_it(tmp_path):
    recording = record_command(tmp_path, SCENARIOS / "not_optimized.py")
    assert "fc.weight" not in recording.process["optimizers"][0]["groups"][0]["parameters"]
    assert recording.parameters()["fc.weight"]["spec"] == "f32[4, 32]"
    assert len(recording.parameters()["fc.weight"]["gradient_norms"]) == 20


def test_ranks_have_the_users_paths_and_averaged_gradients(tmp_path):
    first, second = record_command(tmp_path, SCENARIOS / "healthy_ddp.py").report["processes"]
    assert first["pid"] != second["pid"]
    assert [(module["path"], module["calls"]) for module in first["modules"]] == [
        ("", 12),
        ("0", 12),
        ("1", 12),
        ("2", 12),
    ]
    norms = [
        {each["path"]: each["gradient_norms"] for each in rank["parameters"]} for rank in (first, second)
    ]
    assert list(norms[0]) == ["0.weight", "0.bias", "2.weight", "2.bias"]
    assert norms[0] == norms[1]


def test_capture_keeps_nothing_alive_and_stores_nothing_on_objects(tmp_path):
    recording = record(
        tmp_path,
        """
        import gc, weakref
        from torch.multiprocessing.reductions import StorageWeakRef
        model = nn.Linear(3, 3)
        optimizer = torch.optim.Adam(model.parameters())
        attributes = lambda: [sorted(vars(each)) for each in (model, optimizer, model.weight)]
        before = attributes()
        model(torch.ones(3)).sum().backward()
        optimizer.step()
        assert attributes() == before
        objects = [weakref.ref(each) for each in (model, optimizer, model.weight)]
        storages = [StorageWeakRef(each.untyped_storage()) for each in (model.weight, model.weight.grad)]
        del model, optimizer
        gc.collect()
        print(json.dumps([each() is None for each in objects] + [each.expired() for each in storages]))
        """,
    )
    assert recording.printed == [True] * 5
    assert not recording.parameters()["weight"]["removed"]
