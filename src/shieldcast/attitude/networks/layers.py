"""The parts that the networks are built from.

They compute what PyTorch's stock layers do, laid out for small batches on a CPU: sequences stay
as (batch, steps, channels) throughout, and dropout does not draw a number for each value.
"""

import math
import random
from contextlib import nullcontext
from functools import cache
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from shieldcast.drive.network_settings import NetworkSettings

MASK_CUTS = random.Random()
"""Where dropout's masks are cut. The trainer seeds it."""


@cache
def _masks(rate: float, size: int, dtype: torch.dtype) -> Tensor:
    kept = torch.rand(size, generator=torch.Generator().manual_seed(0)) >= rate
    return (kept / (1 - rate)).to(dtype)


class Dropout(nn.Module):
    """Cuts each mask from a long random one, at a random place. Drawing afresh costs a CPU more
    than the layer that it follows."""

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
        start = MASK_CUTS.randrange(len(masks) - count)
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
