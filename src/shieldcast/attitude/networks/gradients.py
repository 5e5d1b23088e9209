"""SHAP values of a network, as expected gradients (Erion and others, 2021).

The usual estimate draws a background window and a point on the way from it, hundreds of times,
and starts again for each target. Here each background's path is integrated by Gauss-Legendre
quadrature, which needs far fewer points, and one forward pass serves every target.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from shieldcast.attitude.attribution import Attribution
from shieldcast.attitude.features import Feature
from shieldcast.attitude.networks.dataset import Floats, InputBatch, Scaling, inputs_at, spread
from shieldcast.attitude.networks.training import best_device
from shieldcast.sensing.layout import StepLayout
from shieldcast.sensing.steps import Steps
from shieldcast.tasks import Progress, silent

BACKGROUNDS = 24
NODES = (3, 9, 27)
TOLERANCE = 0.1
"""A path gets more points while it is out by this share of the mean path's total. Such errors
mostly cancel among the paths."""


class Explained(nn.Module):
    """One figure for each channel: a weighted sum of a network's steps ahead.

    With `less_last`, the channel's last input is taken away. That turns a level into a change.
    """

    weights: Tensor

    def __init__(
        self, module: nn.Module, step_weights: Sequence[float], *, less_last: bool
    ) -> None:
        super().__init__()
        self.module, self.less_last = module, less_last
        self.register_buffer("weights", torch.tensor(step_weights, dtype=torch.float32))

    def forward(self, windows: Tensor) -> Tensor:
        figures: Tensor = self.weights @ self.module(windows)
        return figures - windows[:, -1, : figures.shape[1]] if self.less_last else figures


def causal_background(
    steps: Steps, layout: StepLayout, scaling: Scaling | None, trained_steps: int
) -> Floats:
    """Return windows spread over the training part, as the network is served them."""
    return inputs_at(steps, layout, scaling, spread(trained_steps, BACKGROUNDS + 1)[1:]).windows


def expected_gradients(
    explained: nn.Module,
    windows: Floats,
    background: Floats,
    nodes: Sequence[int] = NODES,
    progress: Progress = silent,
) -> Floats:
    """Return (origins, channels, window, features), in the network's own units."""
    device = best_device()
    explained.to(device).eval().requires_grad_(False)
    starts = torch.tensor(background, device=device)
    usual, values = explained(starts), []
    for window in torch.tensor(windows, device=device):
        owed = explained(window[None]) - usual
        paths = starts.new_empty(*owed.shape, *window.shape)
        rough = torch.ones(len(starts), dtype=torch.bool, device=device)
        for count in nodes:
            if rough.any():
                paths[rough] = _integrate(explained, starts[rough], window, count)
                rough = ((paths.sum(dim=(2, 3)) - owed).abs() > TOLERANCE * owed.abs().mean(0)).any(
                    1
                )
        values.append(paths.mean(0))
        progress("forecasts explained", len(values), len(windows))
    return torch.stack(values).numpy(force=True)


def _integrate(explained: nn.Module, starts: Tensor, end: Tensor, nodes: int) -> Tensor:
    """Return (starts, channels, window, features): gradients summed along each straight path."""
    places, weights = (
        starts.new_tensor(part).view(-1, 1, 1, 1) for part in np.polynomial.legendre.leggauss(nodes)
    )
    way = end - starts
    points = (starts + (places + 1) / 2 * way).requires_grad_()
    slopes = (
        torch.autograd.grad(total, points, retain_graph=True)[0]
        for total in explained(points.flatten(0, 1)).sum(0)
    )
    return torch.stack([(slope * weights / 2).sum(0) * way for slope in slopes], dim=1)


def attribute(
    explained: Explained,
    features: Sequence[Feature],
    fed: InputBatch,
    background: Floats,
    progress: Progress = silent,
) -> Attribution:
    values = expected_gradients(explained, fed.windows, background, progress=progress)
    own, usual = (
        explained(torch.tensor(windows, device=explained.weights.device)).numpy(force=True)
        for windows in (fed.windows, background)
    )
    unit, shift = fed.unit, fed.offset
    if explained.less_last:  # The last input is smoothed, so it is not quite the last reading.
        shift = shift + unit * fed.windows[:, -1, : unit.shape[1]]
    return Attribution.of(
        features,
        values[:, :, ::-1] * unit[..., None, None],
        shift + usual.mean(axis=0) * unit,
        shift + own * unit,
    )
