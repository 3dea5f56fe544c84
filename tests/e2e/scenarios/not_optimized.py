import hashlib

import torch
import torch.nn.functional as F
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(5)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(20, 32), nn.GELU(), nn.Linear(32, 32), nn.GELU())
        self.fc = nn.Linear(32, 100)

    def forward(self, x):
        return self.fc(self.backbone(x))


model = Classifier()
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
model.fc = nn.Linear(32, 4)

for _ in range(20):
    x = torch.randn(32, 20)
    model.zero_grad()
    loss = F.cross_entropy(model(x), x[:, :4].argmax(dim=1))
    loss.backward()
    optimizer.step()

digest = hashlib.sha256()
for tensor in model.state_dict().values():
    digest.update(tensor.numpy().tobytes())
print(digest.hexdigest())
