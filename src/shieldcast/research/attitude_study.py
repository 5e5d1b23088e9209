"""Runs the CNN-PatchTST paper's experiments on a drive, scored both its way and fairly.

Each training leaves its checkpoint, so a study that is run again repeats none of them.
"""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from shieldcast.arrays import Array
from shieldcast.attitude import explanation, problem
from shieldcast.attitude.attribution import Importance
from shieldcast.attitude.explanation import FORECASTS, approach, chosen_origins
from shieldcast.attitude.networks import dataset, fitting, gradients
from shieldcast.attitude.networks.dataset import (
    Dataset,
    InputBatch,
    PublishedData,
    inputs_at,
    inputs_for,
    online_changes,
)
from shieldcast.attitude.networks.serving import (
    PRODUCT,
    PUBLISHED,
    RECIPES,
    NetworkForecaster,
    network_settings,
)
from shieldcast.attitude.networks.training import Trained, Trainer, best_device
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.research.attitude_scores import (
    DEFAULT,
    NAIVE,
    NETWORKS,
    Cost,
    HeldOutSet,
    StudyDesign,
    papers_tables,
    score_rows,
    sections,
)
from shieldcast.research.trainings import Job, train_all
from shieldcast.research.tuning import WeightTrial, weight_jobs
from shieldcast.sensing.layout import StepLayout
from shieldcast.tasks import Runner

SMOOTHING_STEPS = 200
PREDICTED_ORIGINS = 1000

TIMED_BATCHES = 8
PRODUCT_SHARE = 10
"""The product's network takes few epochs, so a short plan gives it this many times the windows."""


def correlation(prepared: PublishedData, brief: ForecastProblem) -> pl.DataFrame:
    """Return Pearson's r between the inputs, over the advancing rows."""
    names = list(dataset.input_channels(brief.layout))
    with np.errstate(invalid="ignore"):  # A constant channel has no correlation.
        matrix = np.atleast_2d(np.corrcoef(prepared.scaling.clipped(prepared.raw), rowvar=False))
    return pl.DataFrame({"input": names, **dict(zip(names, matrix, strict=True))}).fill_nan(None)


def clipping(prepared: PublishedData, brief: ForecastProblem) -> pl.DataFrame:
    """Return the share of each target's test readings that the 3σ bounds cut off."""
    raw = prepared.raw[brief.origins.start + 1 :]
    shares = (np.abs(prepared.scaling.clipped(raw) - raw) > 0).mean(axis=0)
    return pl.DataFrame(
        {"channel": brief.layout.channels, "clipped": shares[: len(brief.layout.channels)]}
    )


def smoothing(prepared: PublishedData, brief: ForecastProblem) -> pl.DataFrame:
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
    trained: Mapping[str, Trained],
    prepared: PublishedData,
    paper: HeldOutSet,
    brief: ForecastProblem,
) -> dict[str, pl.DataFrame]:
    """Explain the mean over the steps ahead, as the paper does: of the level, and of the change."""
    layout, origins = brief.layout, chosen_origins(brief)
    mean = [1 / layout.horizon] * layout.horizon
    test = paper.spread_over_test(FORECASTS)
    smoothed = InputBatch._make(part[test] for part in paper.fed)
    usual = prepared.parts[0].thinned(gradients.BACKGROUNDS).windows()
    trained_steps, _ = problem.training_ends(brief.origins.start)
    causal_usual = gradients.causal_background(brief.steps, layout, None, trained_steps)
    cases = (
        (PUBLISHED, "level", prepared.scaling, smoothed, usual),
        (PUBLISHED, "change", prepared.scaling, smoothed, usual),
        (PRODUCT, "change", None, inputs_at(brief.steps, layout, None, origins), causal_usual),
    )
    shares, lags = [], []
    for model, what, scaling, fed, background in cases:
        explained = gradients.Explained(
            trained[model].module, mean, less_last=what == "change" and scaling is not None
        )
        found = gradients.attribute(
            explained, inputs_for(layout, scaling).features, fed, background, brief.progress
        )
        importance = Importance.of(found, layout.channels)
        shares.append(
            importance.frame().select(pl.lit(f"{model}, {what}").alias("explained"), pl.all())
        )
        if what == "change":
            forecaster = NetworkForecaster(
                trained[model], layout, scaling, int(origins[0]) - explanation.LAGS
            )
            responses = [
                explanation.responses(forecaster, recent, layout, turn)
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
                for each in explanation.lags(
                    np.array(responses), brief.steps.scale[origins], layout
                )
                for ago, value in enumerate(each.response, start=1)
            ]
    return {
        "shap": pl.concat(shares),
        **({"jack_lags": pl.DataFrame(lags, schema_overrides={"lag": pl.Int64})} if lags else {}),
    }


class Experiments:
    def __init__(self, brief: ForecastProblem, plan: StudyDesign, runner: Runner) -> None:
        self.brief, self.plan, self.layout, self.runner = brief, plan, brief.layout, runner
        self.folder = Path(brief.tunnel.source, "attitude-study")
        self.checkpoints = self.folder / "checkpoints"
        product = fitting.dataset_for(brief, PRODUCT).thinned(
            plan.windows and PRODUCT_SHARE * plan.windows
        )
        ends = (*problem.training_ends(brief.origins.start), len(brief.steps))
        self.prepared = PublishedData.of(brief.steps, self.layout, ends)
        training, validation, _ = self.prepared.parts
        published = Dataset(self.layout, training, validation, self.prepared.scaling).thinned(
            plan.windows
        )
        courses = dict.fromkeys(NETWORKS, published) | {PRODUCT: product.to_forecast()}
        self.jobs = {
            name: [self._job(name, course, seed) for seed in plan.seeds]
            for name, course in courses.items()
        }
        self.weights = weight_jobs(self.jobs[PUBLISHED][0])

    def cost(self) -> Cost:
        each = []
        for name, jobs in self.jobs.items():
            distinct = {job.name for job in jobs + self.weights * (name == PUBLISHED)}
            each += [_seconds(jobs[0])] * len(distinct)
        seconds = max(sum(each) / self.runner.workers, *each)
        return Cost(len(each), best_device().type, seconds / 60)

    def tables(self) -> dict[str, pl.DataFrame]:
        brief, layout = self.brief, self.layout
        everything = [*chain(*self.jobs.values()), *self.weights]
        train_all(everything, self.runner, self.checkpoints, brief.progress, "epochs")
        paper, causal = self.exams
        named = sections(brief)
        rows: list[dict[str, Any]] = []
        trainings, first, shown = [], {}, {}

        def enter(model: str, exam: HeldOutSet, changes: list[Array]) -> None:
            rows.extend(score_rows(model, changes, exam, layout.channels, named))
            shown[model, exam.scoring] = changes[0]

        for done, (name, jobs) in enumerate(self.jobs.items()):
            brief.progress("networks scored", done, len(self.jobs))
            trained = [job.trained(self.checkpoints) for job in jobs]
            first[name] = trained[0]
            trainings += [
                {
                    "model": name,
                    "seed": seed,
                    "parameters": each.parameters,
                    "epochs": len(each.record.losses),
                    "best_epoch": each.record.best_epoch,
                    "minutes": each.record.seconds / 60,
                }
                for seed, each in zip(self.plan.seeds, trained, strict=True)
            ]
            if name == PRODUCT:
                fed = inputs_at(brief.steps, layout, None, causal.origins)
            else:
                fed = causal.fed
                enter(name, paper, [paper.fed.change(each) for each in trained])
            enter(name, causal, [layout.shortest(fed.change(each)) for each in trained])
        enter(DEFAULT, causal, [online_changes(brief.steps, layout, brief.axis)[causal.origins]])
        for exam in self.exams:
            enter(NAIVE, exam, [np.zeros_like(exam.actual)])

        weights = [WeightTrial.of(job, job.record(self.checkpoints)) for job in self.weights]
        scores = pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)
        return {
            **papers_tables(scores, pl.DataFrame(trainings)),
            "scores": scores,
            "trainings": pl.DataFrame(trainings),
            **({"weight_search": pl.DataFrame(weights)} if weights else {}),
            "correlation": correlation(self.prepared, brief),
            "clipping": clipping(self.prepared, brief),
            "smoothing": smoothing(self.prepared, brief),
            "predictions": predictions(shown, self.exams, layout),
            **attributions(first, self.prepared, paper, brief),
        }

    @cached_property
    def exams(self) -> tuple[HeldOutSet, HeldOutSet]:
        given = (self.prepared, self.brief, self.plan.windows)
        return HeldOutSet.as_published(*given), HeldOutSet.causal(*given)

    def _job(self, name: str, course: Dataset, seed: int) -> Job:
        network = network_settings(name, self.layout, self.brief.settings)
        epochs = min(self.plan.epochs or network.epochs, network.epochs)
        return Job(RECIPES[name], course, network.changed(seed=seed, epochs=epochs))


def _seconds(job: Job) -> float:
    """Return what a job would take on one of this machine's cores, if it did not stop early."""
    sample = job.course.thinned(TIMED_BATCHES * job.network.batch)
    trainer = Trainer(job.recipe, sample, job.network)
    with threadpool_limits(1):
        trainer.run_epoch(0)
        start = time.perf_counter()
        trainer.run_epoch(1)
        taken = time.perf_counter() - start
    # Judging a window costs about a third of training on it.
    windows = len(job.course.training) + len(job.course.validation) / 3
    return taken * windows / len(sample.training) * job.network.epochs
