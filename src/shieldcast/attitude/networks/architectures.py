"""CNN-PatchTST, its ablations and its baselines.

Each maps (batch, window, features) to (batch, steps ahead × channels). The channels to be
forecast are the first features. Sizes that the paper leaves out follow from its parameter counts.

They compute what PyTorch's stock layers do, laid out for small batches on a CPU: sequences stay
as (batch, steps, channels) throughout, and dropout does not draw a number for each value.
"""

import math
import random
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from shieldcast.attitude.features import WINDOW
from shieldcast.settings.schema import NetworkSettings

MASK_OFFSETS = random.Random()
"""This draws the offsets of dropout's masks. The trainer seeds it."""

DIRECT_STEPS = 10
TREND_STEPS = 25
"""DLinear's moving average has this many steps, as in its own paper."""


@cache
def _masks(rate: float, size: int, dtype: torch.dtype) -> Tensor:
    kept = torch.rand(size, generator=torch.Generator().manual_seed(0)) >= rate
    return (kept / (1 - rate)).to(dtype)


class Dropout(nn.Module):
    """Dropout that cuts each mask from a long random one, at a random offset.

    Drawing a mask afresh costs a CPU more than the layer that it follows.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        if values.is_cuda:
            return functional.dropout(values, self.rate)
        count = values.numel()
        masks = _masks(self.rate, max(2 << count.bit_length(), 1 << 17), values.dtype)
        start = MASK_OFFSETS.randrange(len(masks) - count)
        return values * masks[start : start + count].view(values.shape)


class HalfPrecision(nn.Sequential):
    """Layers that train in bfloat16 where the processor has it. Forecasts always use float32."""

    def forward(self, values: Tensor) -> Tensor:
        halved = self.training and _has_bfloat16(values.device)
        with torch.autocast(values.device.type, torch.bfloat16) if halved else nullcontext():
            for layer in self:
                values = layer(values)
        return values


@cache
def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _as_image(sequence: Tensor) -> Tensor:
    """View (batch, steps, channels) as one channels-last image, with a row for each window."""
    return sequence.unsqueeze(0).permute(0, 3, 1, 2)


def _as_sequence(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(0)


class ConvolutionBlock(nn.Module):
    """Kernels of 5, 3 and 3 with batch norm and GELU, beside a residual path."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        widths = (inputs, channels, 2 * channels, channels)
        self.path = nn.ModuleList()
        for (before, after), kernel in zip(pairwise(widths), (5, 3, 3), strict=True):
            convolution = nn.Conv2d(before, after, (1, kernel), padding=(0, kernel // 2))
            # Batch norm takes the bias away again, so its gradient is always zero.
            convolution.get_parameter("bias").requires_grad_(False)
            self.path.append(nn.Sequential(convolution, nn.BatchNorm2d(after)))
        self.residual = nn.Linear(inputs, channels)

    def forward(self, sequence: Tensor) -> Tensor:
        local = sequence
        for layer in self.path:
            local = functional.gelu(_as_sequence(layer(_as_image(local))))
        joined: Tensor = local + self.residual(sequence)
        return joined


class Patches(nn.Module):
    """Projects overlapping patches of steps, and adds sinusoidal positions."""

    positions: Tensor

    def __init__(self, inputs: int, steps: int, network: NetworkSettings) -> None:
        super().__init__()
        self.count = (steps - network.patch) // network.stride + 1
        # Steps that do not fill a patch are dropped from the far past, never from the present.
        self.unused = (steps - network.patch) % network.stride
        self.projection = nn.Conv2d(inputs, network.width, (1, network.patch), (1, network.stride))
        place = torch.arange(network.width)
        angle = torch.arange(self.count)[:, None] / 10_000 ** (place // 2 * 2 / network.width)
        self.register_buffer(
            "positions", torch.sin(angle + place % 2 * math.pi / 2), persistent=False
        )

    def forward(self, sequence: Tensor) -> Tensor:
        used = sequence[:, self.unused :] if self.unused else sequence
        return _as_sequence(self.projection(_as_image(used))) + self.positions


class FeedForward(nn.Module):
    def __init__(self, network: NetworkSettings) -> None:
        super().__init__()
        widths = (network.width, network.feed_forward, network.width)
        self.path = HalfPrecision(*perceptron(*widths, dropout=network.dropout))
        self.dropout, self.norm = Dropout(network.dropout), nn.LayerNorm(network.width)

    def forward(self, tokens: Tensor) -> Tensor:
        mixed: Tensor = self.norm(
            tokens + self.dropout(self.path(tokens.flatten(0, 1)).view_as(tokens))
        )
        return mixed


class SelfAttention(nn.Module):
    def __init__(self, network: NetworkSettings) -> None:
        super().__init__()
        self.heads, self.size = network.heads, network.width // network.heads
        self.inward = nn.Linear(network.width, 3 * network.width)
        self.outward = nn.Linear(network.width, network.width)
        self.dropout, self.norm = Dropout(network.dropout), nn.LayerNorm(network.width)

    def forward(self, tokens: Tensor) -> Tensor:
        _, count, width = tokens.shape
        parts = self.inward(tokens).view(-1, count, 3, self.heads, self.size)
        query, key, value = parts.permute(2, 0, 3, 1, 4).reshape(3, -1, count, self.size).unbind()
        scores = torch.bmm(query, key.transpose(1, 2)).view(-1, count) * self.size**-0.5
        # A softmax along nine values wastes the vector unit. Down long columns it does not.
        weights = self.dropout(scores.t().contiguous().softmax(0)).t().contiguous()
        heads = torch.bmm(weights.view(-1, count, count), value).view(
            -1, self.heads, count, self.size
        )
        attended = heads.transpose(1, 2).reshape(-1, count, width)
        mixed: Tensor = self.norm(tokens + self.dropout(self.outward(attended)))
        return mixed


def perceptron(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), nn.GELU(), Dropout(dropout)]
    return nn.Sequential(*layers[:-2])


class Dimensions(NamedTuple):
    features: int
    channels: int
    horizon: int

    @property
    def outputs(self) -> int:
        return self.channels * self.horizon


class Direct(nn.Module):
    """The last ten steps of attitude, through two layers."""

    def __init__(self, shape: Dimensions, _network: NetworkSettings) -> None:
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

    def __init__(self, shape: Dimensions, _network: NetworkSettings) -> None:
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


class SumOfSteps(nn.Module):
    """A weighted sum of a network's steps ahead, which gives one figure a channel to explain.

    With `less_last`, the channel's last input is taken away. That turns a level into a change.
    """

    weights: Tensor

    def __init__(self, module: nn.Module, weights: Sequence[float], *, less_last: bool) -> None:
        super().__init__()
        self.module, self.less_last = module, less_last
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32))

    def forward(self, windows: Tensor) -> Tensor:
        figures: Tensor = self.weights @ self.module(windows)
        return figures - windows[:, -1, : figures.shape[1]] if self.less_last else figures
