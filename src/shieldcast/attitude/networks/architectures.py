"""CNN-PatchTST, its ablations and its baselines.

Each maps (batch, window, features) to (batch, steps ahead × channels). The channels to be
forecast are the first features. Sizes that the paper leaves out follow from its parameter counts.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from shieldcast.attitude.features import WINDOW
from shieldcast.attitude.networks.layers import (
    ConvolutionBlock,
    FeedForward,
    HalfPrecision,
    Patches,
    SelfAttention,
    perceptron,
)
from shieldcast.drive.network_settings import NetworkSettings

DIRECT_STEPS = 10
TREND_STEPS = 25
"""DLinear's moving average, as in its own paper."""


class Dimensions(NamedTuple):
    features: int
    channels: int
    horizon: int

    @property
    def outputs(self) -> int:
        return self.channels * self.horizon


class Direct(nn.Module):
    """The last ten steps of attitude, through two layers."""

    def __init__(self, shape: Dimensions, network: NetworkSettings) -> None:
        super().__init__()
        self.channels = shape.channels
        self.path = perceptron(DIRECT_STEPS * shape.channels, 64, shape.outputs)

    def forward(self, windows: Tensor) -> Tensor:
        output: Tensor = self.path(windows[:, -DIRECT_STEPS:, : self.channels].flatten(1))
        return output


class PatchTST(nn.Module):
    """Patches through a transformer and a three-layer head, with or without convolutions first."""

    def __init__(
        self,
        shape: Dimensions,
        network: NetworkSettings,
        *,
        convolve: bool = True,
        attend: bool = True,
    ) -> None:
        super().__init__()
        patches = Patches(network.channels if convolve else shape.features, WINDOW, network)
        self.front = HalfPrecision(
            *[ConvolutionBlock(shape.features, network.channels)] * convolve, patches
        )
        self.encoder = nn.Sequential()
        for _ in range(network.layers):
            self.encoder.extend([*[SelfAttention(network)] * attend, FeedForward(network)])
        self.head = perceptron(
            patches.count * network.width, 256, 128, shape.outputs, dropout=network.dropout
        )

    def forward(self, windows: Tensor) -> Tensor:
        output: Tensor = self.head(self.encoder(self.front(windows)).flatten(1))
        return output


class CnnPatchTST(nn.Module):
    def __init__(
        self, shape: Dimensions, network: NetworkSettings, *, attend: bool = True, gate: bool = True
    ) -> None:
        super().__init__()
        self.main = PatchTST(shape, network, attend=attend)
        self.direct = Direct(shape, network)
        self.gate = nn.Linear(2 * shape.outputs, shape.outputs) if gate else None

    def forward(self, windows: Tensor) -> Tensor:
        main, direct = self.main(windows), self.direct(windows)
        share = 0.5 if self.gate is None else self.gate(torch.cat((main, direct), dim=1)).sigmoid()
        return torch.lerp(direct, main, share)


class Recurrent(nn.Module):
    def __init__(
        self,
        shape: Dimensions,
        network: NetworkSettings,
        cell: type[nn.GRU | nn.LSTM],
        *,
        convolve: bool = False,
    ) -> None:
        super().__init__()
        self.front = nn.Sequential(*[ConvolutionBlock(shape.features, network.channels)] * convolve)
        inputs = network.channels if convolve else shape.features
        self.cells = cell(inputs, 128, num_layers=2, batch_first=True, dropout=network.dropout)
        self.head = perceptron(128, 256, shape.outputs, dropout=network.dropout)

    def forward(self, windows: Tensor) -> Tensor:
        output: Tensor = self.head(self.cells(self.front(windows))[0][:, -1])
        return output


class DLinear(nn.Module):
    """A moving average and what it leaves, each through one linear map."""

    average: Tensor

    def __init__(self, shape: Dimensions, network: NetworkSettings) -> None:
        super().__init__()
        near = torch.arange(WINDOW)[:, None] + torch.arange(TREND_STEPS) - TREND_STEPS // 2
        average = functional.one_hot(near.clamp(0, WINDOW - 1)).float().mean(dim=1)
        self.register_buffer("average", average, persistent=False)
        self.trend = nn.Linear(WINDOW * shape.features, shape.outputs)
        self.rest = nn.Linear(WINDOW * shape.features, shape.outputs)

    def forward(self, windows: Tensor) -> Tensor:
        trend = self.average @ windows
        output: Tensor = self.trend(trend.flatten(1)) + self.rest((windows - trend).flatten(1))
        return output


ARCHITECTURES: dict[str, Callable[[Dimensions, NetworkSettings], nn.Module]] = {
    "cnn-patchtst": CnnPatchTST,
    "no-transformer": partial(CnnPatchTST, attend=False),
    "no-direct": PatchTST,
    "no-gate": partial(CnnPatchTST, gate=False),
    "gru": partial(Recurrent, cell=nn.GRU),
    "lstm": partial(Recurrent, cell=nn.LSTM),
    "cnn-lstm": partial(Recurrent, cell=nn.LSTM, convolve=True),
    "patchtst": partial(PatchTST, convolve=False),
    "dlinear": DLinear,
    "direct": Direct,
}


class OnLevels(nn.Module):
    """A network as the paper uses it. Outputs are (batch, steps ahead, channels)."""

    def __init__(self, architecture: str, shape: Dimensions, network: NetworkSettings) -> None:
        super().__init__()
        self.shape = shape
        self.body = ARCHITECTURES[architecture](shape, network)

    def forward(self, windows: Tensor) -> Tensor:
        output: Tensor = self.body(windows)
        return output.view(-1, self.shape.horizon, self.shape.channels)


class OnIncrements(nn.Module):
    """A network that is given movements, and whose outputs are added up into changes.

    It sees the movements also as the path that led to the last value, which is what the direct
    branch takes. Outside training, it gives the mean of its forecasts for each mirror image.
    """

    to_path: Tensor
    images: Tensor

    def __init__(
        self, architecture: str, shape: Dimensions, network: NetworkSettings, images: Tensor
    ) -> None:
        super().__init__()
        self.shape = shape
        self.inner = OnLevels(
            architecture, shape._replace(features=shape.features + shape.channels), network
        )
        later = torch.ones(WINDOW, WINDOW).triu(1)
        # Dividing by the root of the distance keeps near and far steps of a like size.
        self.register_buffer(
            "to_path", -later / later.sum(1, keepdim=True).clamp(min=1).sqrt(), persistent=False
        )
        self.register_buffer("images", images, persistent=False)

    def forward(self, windows: Tensor) -> Tensor:
        if self.training or len(self.images) == 1:
            return self._changes(windows)
        features, channels, horizon = self.shape
        seen = self._changes((windows.unsqueeze(1) @ self.images).view(-1, WINDOW, features))
        back = self.images[:, :channels, :channels].transpose(1, 2)
        return (seen.view(-1, len(self.images), horizon, channels) @ back).mean(1)

    def _changes(self, windows: Tensor) -> Tensor:
        path = self.to_path @ windows[..., : self.shape.channels]
        moves: Tensor = self.inner(torch.cat((path, windows), dim=-1))
        return moves.cumsum(1)
