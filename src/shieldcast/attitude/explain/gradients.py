"""SHAP values of a network, as expected gradients (Erion and others, 2021).

The usual estimate draws a background window and a point on the way from it, hundreds of times,
and starts again for each target. Here each background's path is integrated by Gauss-Legendre
quadrature, which needs far fewer points, and one forward pass serves every target.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from shieldcast.attitude.explain.attribution import Attribution
from shieldcast.attitude.features import Feature
from shieldcast.attitude.networks.feed import Fed, Floats
from shieldcast.attitude.networks.training import best_device
from shieldcast.progress import Progress, silent

BACKGROUNDS = 24
NODES = 3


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


def expected_gradients(
    explained: nn.Module,
    windows: Floats,
    background: Floats,
    nodes: int = NODES,
    progress: Progress = silent,
) -> Floats:
    """Return (origins, channels, window, features), in the network's own units."""
    device = best_device()
    explained.to(device).eval().requires_grad_(False)
    places, weights = np.polynomial.legendre.leggauss(nodes)
    along = torch.tensor((places + 1) / 2, dtype=torch.float32, device=device).view(-1, 1, 1, 1)
    weight = torch.tensor(
        weights / 2 / len(background), dtype=torch.float32, device=device
    ).view_as(along)
    starts = torch.tensor(background, device=device)
    values = []
    for window in torch.tensor(windows, device=device):
        way = window - starts
        points = (starts + along * way).flatten(0, 1).requires_grad_()
        lengths = (weight * way).flatten(0, 1)
        slopes = (
            torch.autograd.grad(total, points, retain_graph=True)[0]
            for total in explained(points).sum(0)
        )
        values.append(torch.stack([(slope * lengths).sum(0) for slope in slopes]))
        progress("forecasts explained", len(values), len(windows))
    return torch.stack(values).numpy(force=True)


def attribute(
    explained: Explained,
    features: Sequence[Feature],
    fed: Fed,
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
