"""The tables behind the study's figures."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from shieldcast.attitude import split
from shieldcast.attitude.brief import ForecastProblem
from shieldcast.attitude.explain import gradients, response
from shieldcast.attitude.explain.explanation import FORECASTS, approach, chosen_origins
from shieldcast.attitude.explain.importance import Importance
from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.networks import published
from shieldcast.attitude.networks.course import fed_at, feed_for
from shieldcast.attitude.networks.feed import InputBatch
from shieldcast.attitude.networks.forecaster import NetworkForecaster
from shieldcast.attitude.networks.published import Published
from shieldcast.attitude.networks.recipes import PRODUCT, PUBLISHED
from shieldcast.attitude.networks.training import Trained
from shieldcast.attitude.study.exams import HeldOutSet
from shieldcast.attitude.study.scores import NAIVE
from shieldcast.streaming import Array

SMOOTHING_STEPS = 200
PREDICTED_ORIGINS = 1000


def correlation(prepared: Published, brief: ForecastProblem) -> pl.DataFrame:
    """Return Pearson's r between the inputs, over the advancing rows."""
    names = list(published.inputs(brief.layout))
    with np.errstate(invalid="ignore"):  # A constant channel has no correlation.
        matrix = np.atleast_2d(np.corrcoef(prepared.scaling.clipped(prepared.raw), rowvar=False))
    return pl.DataFrame({"input": names, **dict(zip(names, matrix, strict=True))}).fill_nan(None)


def clipping(prepared: Published, brief: ForecastProblem) -> pl.DataFrame:
    """Return the share of each target's test readings that the 3σ bounds cut off."""
    raw = prepared.raw[brief.origins.start + 1 :]
    shares = (np.abs(prepared.scaling.clipped(raw) - raw) > 0).mean(axis=0)
    return pl.DataFrame(
        {"channel": brief.layout.channels, "clipped": shares[: len(brief.layout.channels)]}
    )


def smoothing(prepared: Published, brief: ForecastProblem) -> pl.DataFrame:
    """Return the first channel at the start of the test part, before and after preprocessing."""
    steps = np.arange(brief.origins.start + 1, brief.origins.stop)[:SMOOTHING_STEPS]
    columns = {"raw": prepared.raw[steps, 0], "smoothed": prepared.smooth[steps, 0]}
    return pl.DataFrame({"channel": brief.layout.channels[0], "step": steps, **columns})


def predictions(
    changes: Mapping[tuple[str, str], Array], exams: Sequence[HeldOutSet], layout: StepLayout
) -> pl.DataFrame:
    """Return forecasts at the horizon over the test part, for the first seed."""
    frames = []
    for exam in exams:
        test = exam.spread_over_test(PREDICTED_ORIGINS)
        for at, channel in enumerate(layout.channels):
            lines = {
                model: exam.level[test, at] + changes[model, exam.scoring][test, at, -1]
                for model in (PUBLISHED, PRODUCT, NAIVE)
                if (model, exam.scoring) in changes
            }
            labels = {
                "scoring": exam.scoring,
                "channel": channel,
                "step": exam.origins[test] + layout.horizon,
            }
            frames.append(pl.DataFrame({**labels, "actual": exam.actual[test, at, -1], **lines}))
    return pl.concat(frames, how="diagonal").fill_nan(None)


def attributions(
    trained: Mapping[str, Trained], prepared: Published, paper: HeldOutSet, brief: ForecastProblem
) -> dict[str, pl.DataFrame]:
    """Explain the mean over the steps ahead, as the paper does: of the level, and of the change."""
    layout, origins = brief.layout, chosen_origins(brief)
    mean = [1 / layout.horizon] * layout.horizon
    test = paper.spread_over_test(FORECASTS)
    smoothed = InputBatch._make(part[test] for part in paper.fed)
    usual = prepared.parts[0].thinned(gradients.BACKGROUNDS).windows()
    trained_steps, _ = split.training_ends(brief.origins.start)
    causal_usual = gradients.causal_background(brief.steps, layout, None, trained_steps)
    cases = (
        (PUBLISHED, "level", prepared.scaling, smoothed, usual),
        (PUBLISHED, "change", prepared.scaling, smoothed, usual),
        (PRODUCT, "change", None, fed_at(brief.steps, layout, None, origins), causal_usual),
    )
    shares, lags = [], []
    for model, what, scaling, fed, background in cases:
        explained = gradients.Explained(
            trained[model].module, mean, less_last=what == "change" and scaling is not None
        )
        found = gradients.attribute(
            explained, feed_for(layout, scaling).features, fed, background, brief.progress
        )
        importance = Importance.of(found, layout.channels)
        shares.append(
            importance.frame().select(pl.lit(f"{model}, {what}").alias("explained"), pl.all())
        )
        if what == "change":
            forecaster = NetworkForecaster(
                trained[model], layout, scaling, int(origins[0]) - response.LAGS
            )
            responses = [
                response.responses(forecaster, recent, layout, turn)
                for turn, recent in enumerate(approach(forecaster, brief, origins))
            ]
            lags += [
                {
                    "model": model,
                    "channel": each.channel,
                    "lag": each.steps,
                    "steps_ago": ago,
                    "response": value,
                }
                for each in response.lags(np.array(responses), brief.steps.scale[origins], layout)
                for ago, value in enumerate(each.response, start=1)
            ]
    return {
        "shap": pl.concat(shares),
        **({"jack_lags": pl.DataFrame(lags, schema_overrides={"lag": pl.Int64})} if lags else {}),
    }
