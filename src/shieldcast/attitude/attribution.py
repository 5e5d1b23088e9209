"""SHAP values: forecasts split among their inputs, and the importance of each input.

The default model is linear, so its values are exact. A network's are expected gradients (Erion and
others, 2021). The usual estimate of those draws a background window and a point on the way from it,
hundreds of times for each target. Here each background's path is integrated by Gauss-Legendre
quadrature, which needs far fewer points, and one forward pass serves every target.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from shieldcast.arrays import Array
from shieldcast.attitude.features import WINDOW, Feature, Term
from shieldcast.attitude.networks.dataset import Floats, InputBatch, Scaling, inputs_at, spread
from shieldcast.attitude.online import OnlineLinear
from shieldcast.sensing.layout import StepLayout
from shieldcast.sensing.steps import Steps
from shieldcast.tasks import Progress, silent

if TYPE_CHECKING:
    from torch import Tensor, nn

BLEND = Feature("blend", "attitude")
"""This takes what the default's blend with persistence, or with a network, adds or removes."""

BACKGROUNDS = 24
NODES = (3, 9, 27)
TOLERANCE = 0.1
"""A path gets more nodes while it is out by this share of the mean path's total. Such errors
mostly cancel among the paths."""


@dataclass(frozen=True)
class Attribution:
    """The SHAP values of some forecasts of change, in each channel's own unit and sign.

    Attributes
    ----------
    values : dict of Feature to numpy.ndarray
        Each input's values, as (origins, channels, lags). The first lag is the origin's own step.
    baseline, explained : numpy.ndarray
        The model's usual forecast and its actual one, as (origins, channels). The values add up
        to the difference.
    """

    values: dict[Feature, Array]
    baseline: Array
    explained: Array

    @classmethod
    def of(
        cls, features: Sequence[Feature], values: Array, baseline: Array, explained: Array
    ) -> Self:
        """Gather (origins, channels, lags, inputs), adding up the inputs of one feature."""
        names = np.array([feature.name for feature in features])
        gathered = {
            each: values[..., names == each.name].sum(axis=-1) for each in dict.fromkeys(features)
        }
        return cls(gathered, baseline, explained)

    @classmethod
    def join(cls, origins: Sequence[Self]) -> Self:
        features = dict.fromkeys(feature for origin in origins for feature in origin.values)
        nothing = np.zeros_like(next(iter(origins[0].values.values())))
        return cls(
            {
                each: np.concatenate([origin.values.get(each, nothing) for origin in origins])
                for each in features
            },
            np.concatenate([origin.baseline for origin in origins]),
            np.concatenate([origin.explained for origin in origins]),
        )

    def __add__(self, other: Self) -> Self:
        """Return the attribution of the sum of two models."""
        both = self.values | other.values
        values = {
            each: np.add(self.values.get(each, 0.0), other.values.get(each, 0.0)) for each in both
        }
        return type(self)(values, self.baseline + other.baseline, self.explained + other.explained)

    @property
    def additivity_error(self) -> float:
        """The values' sum is out by this share of what it should be, on the worst channel."""
        expected = self.explained - self.baseline
        total = np.sum(list(self.values.values()), axis=(0, -1))
        shares = np.abs(total - expected).sum(axis=0) / (np.abs(expected).sum(axis=0) + 1e-9)
        return float(shares.max())


def attribute_linear(model: OnlineLinear, recent: Steps) -> Attribution:
    """Split the change that the model would forecast at its horizon, after these next steps."""
    with model.trial():
        model.push(recent[:-1])
        coefficients = [each.coefficients().sum(axis=2) for each in model.linear.models]
        explained = model.push(recent[-1:])[..., -1]
        inputs = [each.recent.rows[::-1] for each in model.linear.models]
    values: dict[Feature, Array] = defaultdict(lambda: np.zeros((*explained.shape, WINDOW)))
    for linear, weights, past in zip(model.linear.models, coefficients, inputs, strict=True):
        for plane, absent in enumerate(linear.planes.absent):
            channels = linear.planes.index[plane, ~absent]
            for at, term in enumerate(linear.terms(plane)):
                history = past[:, plane, at]
                if history.any():
                    values[term.feature][0, channels] += np.outer(
                        weights[plane, ~absent, at], _by_lag(history, term)
                    )
    learned = sum(part.sum(axis=-1) for part in values.values())
    values[BLEND][..., 0] = explained - learned
    return Attribution(dict(values), np.zeros_like(explained), explained)


def _by_lag(history: Array, term: Term) -> Array:
    """Share out an input's latest value among the steps that built it up.

    A running mean keeps a fixed share of itself at each step, and takes the rest from that step.
    Whatever is older than the window goes to its last lag.
    """
    keep = 1 - 1 / term.span
    kept = keep ** np.arange(WINDOW - term.lag) * history[: WINDOW - term.lag]
    return np.concatenate((np.zeros(term.lag), -np.diff(kept, append=0.0)))


def attribute_network(
    module: "nn.Module",
    step_weights: Sequence[float],
    features: Sequence[Feature],
    batch: InputBatch,
    background: Floats,
    *,
    less_last: bool,
    progress: Progress = silent,
) -> Attribution:
    """Split a weighted sum of a network's steps ahead. `less_last` turns a level into a change."""
    from shieldcast.attitude.networks.architectures import SumOfSteps
    from shieldcast.attitude.networks.training import predict

    explained = SumOfSteps(module, step_weights, less_last=less_last)
    values = expected_gradients(explained, batch.windows, background, progress=progress)
    unit, shift = batch.unit, batch.offset
    if less_last:  # The last input is smoothed, so it is not quite the last reading.
        shift = shift + unit * batch.windows[:, -1, : unit.shape[1]]
    return Attribution.of(
        features,
        values[:, :, ::-1] * unit[..., None, None],
        shift + predict(explained, background).mean(axis=0) * unit,
        shift + predict(explained, batch.windows) * unit,
    )


def causal_background(
    steps: Steps, layout: StepLayout, scaling: Scaling | None, trained_steps: int
) -> Floats:
    """Return windows spread over the training part, as the network is served them."""
    return inputs_at(steps, layout, scaling, spread(trained_steps, BACKGROUNDS + 1)[1:]).windows


def expected_gradients(
    explained: "nn.Module",
    windows: Floats,
    background: Floats,
    nodes: Sequence[int] = NODES,
    progress: Progress = silent,
) -> Floats:
    """Return (origins, channels, window, features), in the network's own units."""
    import torch

    from shieldcast.attitude.networks.training import best_device

    def integrated(starts: "Tensor", end: "Tensor", count: int) -> "Tensor":
        """Return (starts, channels, window, features): gradients along each straight path."""
        quadrature = np.polynomial.legendre.leggauss(count)
        places, weights = (starts.new_tensor(part).view(-1, 1, 1, 1) for part in quadrature)
        way = end - starts
        points = (starts + (places + 1) / 2 * way).requires_grad_()
        gradients = (
            torch.autograd.grad(total, points, retain_graph=True)[0]
            for total in explained(points.flatten(0, 1)).sum(0)
        )
        return torch.stack([(each * weights / 2).sum(0) * way for each in gradients], dim=1)

    device = best_device()
    explained.to(device).eval().requires_grad_(False)
    starts = torch.tensor(background, device=device)
    usual, values = explained(starts), []
    for window in torch.tensor(windows, device=device):
        expected = explained(window[None]) - usual
        paths = starts.new_empty(*expected.shape, *window.shape)
        rough = torch.ones(len(starts), dtype=torch.bool, device=device)
        for count in nodes:
            if rough.any():
                paths[rough] = integrated(starts[rough], window, count)
                error = (paths.sum(dim=(2, 3)) - expected).abs()
                rough = (error > TOLERANCE * expected.abs().mean(0)).any(1)
        values.append(paths.mean(0))
        progress("forecasts explained", len(values), len(windows))
    return torch.stack(values).numpy(force=True)


@dataclass(frozen=True)
class Importance:
    """Shares of the mean absolute SHAP value. Each target counts equally, whatever its unit.

    Attributes
    ----------
    by_feature : dict of str to float
        Each input's share, the largest first. The shares add up to 1.
    by_group : dict of str to float
        Each group's share, such as ``"jack pressure"`` or ``"own inputs"``.
    by_target : dict
        Each input's share, for each channel that is forecast.
    by_lag : list of float
        Each step's share, from the origin's own step back.
    additivity_error : float
        How far the values' sum is from the forecast, as a share, on the worst channel.
    """

    by_feature: dict[str, float]
    by_group: dict[str, float]
    by_target: dict[str, dict[str, float]]
    by_lag: list[float]
    additivity_error: float

    @classmethod
    def of(cls, attribution: Attribution, channels: Sequence[str]) -> Self:
        features = list(attribution.values)
        values = np.nan_to_num(np.stack(list(attribution.values.values()), axis=-1))
        by_target = _shares(np.abs(values.sum(axis=2)).mean(axis=0))
        overall = _shares(by_target.sum(axis=0))
        order = np.argsort(-overall, kind="stable")
        by_group: dict[str, float] = defaultdict(float)
        for at in order:
            by_group[features[at].group] += float(overall[at])
        return cls(
            by_feature={features[at].name: float(overall[at]) for at in order},
            by_group=dict(by_group),
            by_target={
                channel: {features[at].name: float(shares[at]) for at in order}
                for channel, shares in zip(channels, by_target, strict=True)
            },
            by_lag=_shares(_shares(np.abs(values).sum(axis=3).mean(axis=0)).sum(axis=0)).tolist(),
            additivity_error=attribution.additivity_error,
        )

    def frame(self) -> pl.DataFrame:
        """Return the shares as a table.

        Returns
        -------
        polars.DataFrame
            One share to a row. ``by`` is feature, group, target, lag or additivity error.

        Examples
        --------
        >>> log = pl.DataFrame({"ring": range(1, 51), "head_vertical": np.sin(np.arange(50) / 5)})
        >>> shieldcast.explain_attitude(log).importance.frame().columns
        ['by', 'target', 'name', 'share']
        """
        rows = [
            *(("feature", None, name, share) for name, share in self.by_feature.items()),
            *(("group", None, name, share) for name, share in self.by_group.items()),
            *(
                ("target", target, name, share)
                for target, shares in self.by_target.items()
                for name, share in shares.items()
            ),
            *(("lag", None, str(lag), share) for lag, share in enumerate(self.by_lag, start=1)),
            ("additivity error", None, None, self.additivity_error),
        ]
        schema = {"by": pl.String, "target": pl.String, "name": pl.String, "share": pl.Float64}
        return pl.DataFrame(rows, schema, orient="row")


def _shares(sizes: Array) -> Array:
    shares: Array = sizes / np.maximum(sizes.sum(axis=-1, keepdims=True), 1e-300)
    return shares
