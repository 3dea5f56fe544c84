"""Libraries that own the training loop. Each run must compute the same bits as without capture."""

import json
import sys

import pytest
from recording import own_lines, record_command, run, write_script

SAY_RESULT = """
import hashlib
weights = hashlib.sha256(b"".join(p.detach().numpy().tobytes() for p in model.parameters())).hexdigest()
print(json.dumps({"weights": weights, "norms": norms}))
"""

NOTE_NORMS = """
norms = []
def note_norms(model):
    norms.append({path: p.grad.double().norm().item() for path, p in model.named_parameters()
                  if p.grad is not None})
"""

TRAINER = """
import transformers
transformers.logging.disable_progress_bar()
name = "distilbert/distilgpt2"
model = transformers.AutoModelForCausalLM.from_pretrained(name)
if sys.argv[1] == "lora":
    import peft
    model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True))
import this
text = transformers.AutoTokenizer.from_pretrained(name)("".join(this.d.get(c, c) for c in this.s))
rows = torch.tensor(text["input_ids"][:192]).view(-1, 12)

class Norms(transformers.TrainerCallback):
    def on_pre_optimizer_step(self, *args, **kwargs):
        note_norms(model)

arguments = transformers.TrainingArguments(
    "out", max_steps=8, per_device_train_batch_size=2, gradient_accumulation_steps=2, use_cpu=True,
    save_strategy="no", report_to=[], disable_tqdm=True, logging_strategy="no")
data = [{"input_ids": row, "labels": row} for row in rows]
transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Norms()]).train()
"""

LIGHTNING = """
import lightning

class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(16, 32), nn.ReLU())
        self.head = nn.Linear(32, 4)

    def training_step(self, batch, index):
        return F.cross_entropy(self.head(self.body(batch[0])), batch[1])

    validation_step = training_step

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

    # Lightning steps with a closure, so gradients are read as backward ends, before clipping.
    def on_before_optimizer_step(self, optimizer):
        note_norms(self)

model = Classifier()
data = torch.utils.data.TensorDataset(torch.randn(256, 16), torch.randint(4, (256,)))
loader = torch.utils.data.DataLoader(data, batch_size=32)
lightning.Trainer(
    max_epochs=2, accumulate_grad_batches=2, gradient_clip_val=0.1, accelerator="cpu",
    logger=False, enable_checkpointing=False, enable_progress_bar=False,
).fit(model, loader, loader)
"""

TIMM = """
import timm, timm.optim
model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10)
optimizer = timm.optim.create_optimizer_v2(model, "lamb", lr=1e-3, weight_decay=0.01)
for _ in range(8):
    optimizer.zero_grad()
    F.cross_entropy(model(torch.randn(8, 3, 64, 64)), torch.randint(10, (8,))).backward()
    note_norms(model)
    optimizer.step()
"""


def trained(folder, script, *arguments):
    path = write_script(folder, NOTE_NORMS, script, SAY_RESULT)
    plain = run(sys.executable, path, *arguments, cwd=folder)
    recording = record_command(folder, path, *arguments, cwd=folder)
    assert recording.printed == json.loads(plain.stdout.splitlines()[-1])
    assert len(own_lines(recording.result.stderr)) == len(plain.stderr.splitlines())
    assert recording.process["steps"] == 8
    assert [each["message"] for each in recording.report["findings"] if each["severity"] != "info"] == []
    return recording


def recorded_norms(recording):
    by_step = [{} for _ in range(recording.process["steps"])]
    for path, parameter in recording.parameters().items():
        for step, norm in parameter["gradient_norms"].items():
            by_step[int(step)][path] = norm
    return [pytest.approx(norms, rel=1e-5) for norms in by_step]


def test_trainer_fine_tunes_distilgpt2(tmp_path):
    recording = trained(tmp_path, TRAINER, "whole")
    assert recording.printed["norms"] == recorded_norms(recording)
    assert recording.parameters()["transformer.wte.weight"]["aliases"] == ["lm_head.weight"]
    assert recording.modules()["transformer.h.5.mlp"]["calls"] == 16


def test_trainer_with_lora(tmp_path):
    recording = trained(tmp_path, TRAINER, "lora")
    assert recording.printed["norms"] == recorded_norms(recording)
    with_gradients = [path for path, each in recording.parameters().items() if each["gradient_norms"]]
    assert len(with_gradients) == 12
    assert all(".lora_" in path for path in with_gradients)


def test_lightning(tmp_path):
    recording = trained(tmp_path, LIGHTNING)
    assert recording.printed["norms"] == recorded_norms(recording)
    assert recording.modules()["head"]["model"] == recording.modules()["body.0"]["model"]


def test_a_pretrained_timm_model_with_its_own_optimizer(tmp_path):
    recording = trained(tmp_path, TIMM)
    assert recording.printed["norms"] == recorded_norms(recording)
    assert recording.modules()["layer4.1.conv2"]["calls"] == 8
    assert [each["class"] for each in recording.process["optimizers"]] == ["Lamb"]
