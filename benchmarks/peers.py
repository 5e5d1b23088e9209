"""Rival forecasters for the benchmarks. They share no code with shieldcast's models.

Each takes `level`, (steps, channels), with deviations ordered by station and then plane, and
`moment`, (steps, 2). It returns (origins, channels, steps ahead) from step `first` on. All are
given the readings that shieldcast believed, so cleaning is no part of the comparison.
"""

import numpy as np
from scipy.signal import lfilter
from sklearn.linear_model import HuberRegressor

HORIZON = 5


def changes_ahead(level):
    ahead = np.full((*level.shape, HORIZON), np.nan)
    for step in range(1, HORIZON + 1):
        ahead[:-step, ..., step - 1] = level[step:] - level[:-step]
    return ahead


def lagged(values, lags):
    padded = np.concatenate([np.zeros_like(values[:lags]), values])
    return np.concatenate([padded[lags - lag :][: len(values)] for lag in range(lags)], axis=-1)


def running_mean(values, span):
    def smooth(series):
        return lfilter([1], [1, 1 / span - 1], series, axis=0)

    return smooth(values) / smooth(np.ones_like(values))


def robust_ridge(level, moment, first):
    """Huber regression on increments, levels and jack moment, fitted once on the earlier rows."""
    increments = np.diff(level, axis=0, prepend=level[:1])
    inputs = np.hstack([lagged(increments, 5), level, lagged(moment, 2)])
    train = slice(max(first - HORIZON - 20_000, 0), first - HORIZON + 1)
    inputs = (inputs - inputs[train].mean(axis=0)) / (inputs[train].std(axis=0) + 1e-9)
    ahead = changes_ahead(level)
    forecast = np.empty_like(ahead[first:])
    for channel, step in np.ndindex(ahead.shape[1:]):
        model = HuberRegressor(alpha=10, max_iter=1000).fit(
            inputs[train], ahead[train, channel, step]
        )
        forecast[:, channel, step] = level[first:, channel] + model.predict(inputs[first:])
    return forecast


def online_linear(level, moment, first):
    """Huber-weighted recursive least squares on the change to each horizon.

    The planes share coefficients, forgetting at 0.999, and each adapts from them at 0.997.
    """
    planes = level.reshape(len(level), -1, 2).swapaxes(1, 2)
    increments = np.diff(planes, axis=0, prepend=planes[:1])
    scale = running_mean(np.abs(increments), 50) + 0.01
    clipped = np.clip(increments, -2 * scale, 2 * scale)
    slow = np.stack([planes[..., 0] - planes[..., -1], moment], axis=-1)
    inputs = np.concatenate(
        [lagged(increments, 2), lagged(clipped, 4), running_mean(clipped, 8), planes]
        + [slow - running_mean(slow, span) for span in (10, 50)],
        axis=-1,
    )
    ahead = changes_ahead(planes).reshape(len(level), 2, -1)
    width = inputs.shape[-1]
    own, shared = np.zeros((2, width, width + ahead.shape[-1])), 0.0
    weights, rows = np.zeros((2, width, ahead.shape[-1])), 0.0
    change = np.zeros_like(ahead)
    for now in range(HORIZON, len(level)):
        x, y = inputs[now - HORIZON], ahead[now - HORIZON]
        residual = np.abs(y - np.einsum("pi,pio->po", x, weights)).mean(axis=1)
        weight = 1 / np.maximum(residual, 2 * scale[now - HORIZON].mean(axis=1))
        seen = (weight[:, None] * x)[:, :, None] * np.hstack([x, y])[:, None, :]
        own, shared, rows = 0.997 * own + seen, 0.999 * shared + seen.sum(axis=0), 0.999 * rows + 2
        ridge = np.diag(np.diag(shared) / rows + 1e-9)
        common = np.linalg.solve(shared[:, :width] + 50 * ridge, shared[:, width:])
        weights = np.linalg.solve(
            own[..., :width] + 300 * ridge, own[..., width:] + 300 * ridge @ common
        )
        change[now] = np.einsum("pi,pio->po", inputs[now], weights)
    by_channel = change.reshape(len(level), 2, -1, HORIZON).swapaxes(1, 2)
    return (level[..., None] + by_channel.reshape(*level.shape, HORIZON))[first:]


def neuralforecast_patchtst(level, _moment, first):
    """Nixtla's PatchTST with an absolute loss, stopped early on the validation part."""
    import pandas as pd
    from neuralforecast import NeuralForecast
    from neuralforecast.models import PatchTST

    padded = np.concatenate([level, level[-1:].repeat(HORIZON, axis=0)])
    series = (
        pd.DataFrame(padded)
        .rename_axis("ds")
        .reset_index()
        .melt("ds", var_name="unique_id", value_name="y")
    )
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    model = PatchTST(
        HORIZON,
        30,
        patch_len=6,
        stride=3,
        max_steps=1000,
        early_stop_patience_steps=3,
        val_check_steps=50,
        windows_batch_size=256,
        **quiet,
    )
    made = NeuralForecast([model], freq=1).cross_validation(
        series, n_windows=len(level) - first, val_size=len(level) * 15 // 100
    )
    forecast = made.sort_values(["cutoff", "unique_id", "ds"])["PatchTST"].to_numpy()
    return forecast.reshape(-1, level.shape[1], HORIZON)


class Chronos:
    """Chronos-2, zero-shot, on the last 512 steps of every channel together."""

    CONTEXT = 512

    def __init__(self):
        from chronos import Chronos2Pipeline

        self.pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")

    def forecast(self, history):
        context = history[-self.CONTEXT :].T[None].astype(np.float32)
        quantiles, _ = self.pipeline.predict_quantiles(context, HORIZON, [0.05, 0.5, 0.95])
        return quantiles[0].numpy()[..., 1]

    def __call__(self, level, _moment, first):
        return np.stack([self.forecast(level[: now + 1]) for now in range(first, len(level))])
