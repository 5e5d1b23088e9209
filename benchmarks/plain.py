"""CNN-PatchTST from PyTorch's stock layers, and the plain loop that trains it.

The benchmarks time shieldcast against it, and the tests check that both compute the same.
"""

import math

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class PlainCnnPatchTST(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolutions = nn.Sequential()
        for before, after, kernel in ((56, 64, 5), (64, 128, 3), (128, 64, 3)):
            self.convolutions.extend(
                [nn.Conv1d(before, after, kernel, padding="same"), nn.BatchNorm1d(after), nn.GELU()]
            )
        self.residual = nn.Conv1d(56, 64, 1)
        self.projection = nn.Linear(64 * 6, 32)
        angle = torch.arange(9)[:, None] * torch.exp(
            -math.log(10_000) * torch.arange(0, 32, 2) / 32
        )
        self.positions = torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)
        layer = nn.TransformerEncoderLayer(32, 4, 256, 0.15, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.head = nn.Sequential(
            nn.Linear(288, 256),
            nn.GELU(),
            nn.Dropout(0.15),
            nn.Linear(256, 128),
            nn.GELU(),
            nn.Dropout(0.15),
            nn.Linear(128, 60),
        )
        self.direct = nn.Sequential(nn.Linear(120, 64), nn.GELU(), nn.Linear(64, 60))
        self.gate = nn.Linear(120, 60)

    def forward(self, windows):
        series = windows.transpose(1, 2)
        local = self.convolutions(series) + self.residual(series)
        patches = local.unfold(2, 6, 3).transpose(1, 2).flatten(2)
        main = self.head(self.encoder(self.projection(patches) + self.positions).flatten(1))
        direct = self.direct(windows[:, -10:, :12].flatten(1))
        gate = torch.sigmoid(self.gate(torch.cat([main, direct], dim=1)))
        return (gate * main + (1 - gate) * direct).view(-1, 5, 12)

    def copy(self, module):
        """Take the weights of shieldcast's network, which holds them in the order they are used."""
        blocks = [
            block
            for layer in self.encoder.layers
            for block in (layer.self_attn, layer.norm1, layer.linear1, layer.linear2, layer.norm2)
        ]
        parts = [
            self.convolutions,
            self.residual,
            self.projection,
            *blocks,
            self.head,
            self.direct,
            self.gate,
        ]
        own = [value for part in parts for value in part.state_dict().values()]
        for mine, theirs in zip(own, module.state_dict().values(), strict=True):
            mine.copy_(theirs.reshape(mine.shape))
        return self


class PlainLoop:
    def __init__(self, windows, targets):
        self.model = PlainCnnPatchTST()
        self.loader = DataLoader(
            TensorDataset(torch.tensor(windows), torch.tensor(targets)), 64, shuffle=True
        )
        self.optimiser = torch.optim.AdamW(self.model.parameters(), 3e-4, weight_decay=1e-3)
        self.weights = torch.tensor([1.0] * 10 + [3.0] * 2)

    def run_epoch(self):
        self.model.train()
        for windows, targets in self.loader:
            self.optimiser.zero_grad()
            (self.weights * (self.model(windows) - targets) ** 2).mean().backward()
            self.optimiser.step()
