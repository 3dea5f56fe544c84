"""Steps, losses and gradients in training loops that are legitimate but unusual."""

import os

import pytest
from recording import Recording, counts, record, run, write_script

LOOPS = """
    import copy, stepscope

    def plain(optimizer_class=torch.optim.SGD):
        model = nn.Linear(4, 1)
        return model, optimizer_class(model.parameters(), lr=0.1)

    def loss_of(model, x=None):
        return model(torch.randn(8, 4) if x is None else x).square().mean()

    # Each yields the loss of every step.
    def max_norm_with_accumulation():
        model = nn.Sequential(nn.Embedding(50, 4, max_norm=1), nn.Linear(4, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        while True:
            parts = []
            for _ in range(4):
                parts.append(loss_of(model, torch.randint(50, (8,))))
                parts[-1].backward()
            optimizer.step(); optimizer.zero_grad()
            yield sum(parts)

    def sharpness_aware():
        model, optimizer = plain()
        while True:
            loss_of(model).backward()
            with torch.no_grad():
                model.weight += 0.05 * model.weight.grad
            optimizer.zero_grad()
            (loss := loss_of(model)).backward()
            optimizer.step(); optimizer.zero_grad()
            yield loss

    def closure():
        model, optimizer = plain(torch.optim.LBFGS)
        x, losses = torch.randn(8, 4), []
        def evaluate():
            model.zero_grad()
            losses.append(loss_of(model, x))
            losses[-1].backward()
            return losses[-1]
        while True:
            optimizer.step(evaluate)
            yield losses[-1]

    def adversarial():
        model, optimizer = plain()
        while True:
            x = torch.randn(8, 4, requires_grad=True)
            loss_of(model, x).backward(inputs=[x])
            (loss := loss_of(model, (x + x.grad.sign()).detach())).backward()
            optimizer.step(); optimizer.zero_grad()
            yield loss

    def retried():
        model, optimizer = plain()
        while True:
            doomed = loss_of(model)
            doomed.register_hook(lambda gradient: 1 / 0)
            try:
                doomed.backward()
            except ZeroDivisionError:
                (loss := loss_of(model)).backward()
            optimizer.step(); optimizer.zero_grad()
            yield loss

    def scaled_gradient_argument():
        (model, optimizer), scaler = plain(), torch.amp.GradScaler("cpu")
        while True:
            (loss := loss_of(model)).backward(scaler.scale(torch.ones(())))
            scaler.step(optimizer); scaler.update(); optimizer.zero_grad()
            yield loss

    def scaler_with_compiled_step():
        (model, optimizer), scaler = plain(), torch.amp.GradScaler("cpu")
        optimizer.step = torch.compile(optimizer.step, backend="eager")
        while True:
            optimizer.zero_grad()
            scaler.scale(loss := loss_of(model)).backward()
            scaler.step(optimizer); scaler.update()
            yield loss

    def optimizer_in_backward():
        model = nn.Linear(4, 1)
        optimizers = {p: torch.optim.SGD([p], lr=0.1) for p in model.parameters()}
        def update(p):
            optimizers[p].step(); optimizers[p].zero_grad()
        for p in model.parameters():
            p.register_post_accumulate_grad_hook(update)
        while True:
            (loss := loss_of(model)).backward()
            yield loss

    def made_anew():
        model, optimizer = plain()
        while True:
            target = copy.deepcopy(model).requires_grad_(False)
            x = torch.randn(8, 4)
            loss = nn.BCEWithLogitsLoss(pos_weight=torch.ones(1))(model(x), target(x).sigmoid())
            loss.backward()
            optimizer.step(); optimizer.zero_grad()
            yield loss

    def functional():
        model = nn.LazyLinear(1)
        while True:
            gradients = torch.autograd.grad(loss := loss_of(model), list(model.parameters()))
            with torch.no_grad():
                for p, gradient in zip(model.parameters(), gradients):
                    p -= 0.1 * gradient
            yield loss

    import gc
    losses = {}
    for name in sys.argv[1:]:
        gc.collect()
        with stepscope.capture(name + ".stepscope"):
            loop = globals()[name]()
            losses[name] = [next(loop).item() for _ in range(7)]
        del loop
    print(json.dumps(losses))
"""
WITH_LOSS = [
    "max_norm_with_accumulation",
    "sharpness_aware",
    "closure",
    "adversarial",
    "retried",
    "scaled_gradient_argument",
    "optimizer_in_backward",
    "made_anew",
    "scaler_with_compiled_step",
]


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loops")
    result = run("python", write_script(folder, LOOPS), "functional", *WITH_LOSS, cwd=folder)
    return lambda name: Recording(folder / f"{name}.stepscope", result)


def test_each_iteration_is_a_step_with_its_loss_and_gradients(loops):
    for name in WITH_LOSS:
        history = loops(name).process["step_history"]
        first = 1 if name == "sharpness_aware" else 0  # Its first step was first taken for two.
        assert [step["loss"] for step in history[first:]] == pytest.approx(
            loops(name).printed[name][first:]
        ), name
        assert all(step["gradient_norm"] is not None and not step["skipped"] for step in history), name


def test_autograd_grad_and_a_manual_update_make_steps(loops):
    assert loops("functional").process["steps"] == 7
    assert loops("functional").modules()[""]["class"] == "Linear"


def test_state_kept_in_lists_is_found(loops):
    assert "old_dirs[0]" in loops("closure").parameters()["weight"]["state_tensor_ids"]


def test_a_model_made_anew_in_every_step_stays_one_model(loops):
    calls = {module["model"]: module["calls"] for module in loops("made_anew").process["modules"]}
    assert calls == {"Linear": 7, "Linear#2": 7, "BCEWithLogitsLoss": 7}


@pytest.mark.parametrize("update", ["optimizer.step(); optimizer.zero_grad()", "model.zero_grad()"])
def test_threads_that_train_their_own_models_are_not_read_under_their_feet(tmp_path, update):
    recording = record(
        tmp_path,
        f"""
        import threading
        together = threading.Barrier(3)
        def train():
            model = nn.Sequential(*(nn.Linear(8, 8) for _ in range(6)))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.01) if "optimizer" in {update!r} else None
            for _ in range(400):
                together.wait()
                model(torch.randn(2, 8)).sum().backward()
                {update}
            together.wait()
        threads = [threading.Thread(target=train) for _ in range(3)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        """,
        env=os.environ | {"MALLOC_PERTURB_": "165"},  # Makes a read of freed memory crash.
    )
    assert recording.result.stderr.count("several threads are training") == 1
    if "optimizer" in update:
        assert recording.process["steps"] == 400


def test_a_view_or_a_partial_write_is_not_scanned_whole(tmp_path):
    recording = record(
        tmp_path,
        """
        import stepscope
        @stepscope.span("write")
        def write(buffer):
            buffer[torch.tensor([3])] = torch.ones(100)
        buffer = torch.full((400_000, 100), torch.nan)
        for _ in range(20):
            write(buffer)
        """,
    )
    assert counts(recording.process["ranges"]) == {"write": 20}
    assert recording.spans(name="aten::full", non_finite=1)
    assert recording.spans(name="aten::index_put_", non_finite=0)


def test_a_forked_trainer_is_told_that_it_is_not_recorded(tmp_path):
    recording = record(
        tmp_path,
        """
        import os
        if os.fork() == 0:
            for _ in range(2):
                torch.ones(1, requires_grad=True).sum().backward()
            os._exit(0)
        os.wait()
        """,
    )
    assert recording.result.stderr.count("a forked process is training") == 1
