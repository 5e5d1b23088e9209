"""Runs the CNN-PatchTST paper's experiments on a drive, scored both its way and causally.

Given a folder, each training leaves its checkpoint there, so a second study repeats none of them.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from shieldcast.arrays import Array, Indices
from shieldcast.attitude import explanation
from shieldcast.attitude.attribution import (
    BACKGROUNDS,
    Importance,
    attribute_network,
    causal_background,
)
from shieldcast.attitude.explanation import chosen_origins, replay_to
from shieldcast.attitude.networks import dataset, fitting
from shieldcast.attitude.networks.dataset import (
    Dataset,
    InputBatch,
    PublishedData,
    inputs_at,
    inputs_for,
)
from shieldcast.attitude.networks.serving import (
    PRODUCT,
    PUBLISHED,
    RECIPES,
    NetworkForecaster,
    network_settings,
)
from shieldcast.attitude.networks.training import Job, Trained, best_device, train_all
from shieldcast.attitude.online import online_changes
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
from shieldcast.research.tuning import WeightTrial, weight_jobs
from shieldcast.sensing.layout import StepLayout
from shieldcast.tasks import Runner

SMOOTHING_STEPS = 200
PREDICTED_ORIGINS = 1000

TIMED_BATCHES = 8
PRODUCT_SHARE = 10
"""The product's network takes few epochs, so a short study gives it ten times the windows."""


def correlation(prepared: PublishedData, problem: ForecastProblem) -> pl.DataFrame:
    """Return Pearson's r between the inputs, over the advancing rows."""
    names = list(dataset.input_channels(problem.layout))
    with np.errstate(invalid="ignore"):  # A constant channel has no correlation.
        matrix = np.atleast_2d(np.corrcoef(prepared.scaling.clipped(prepared.raw), rowvar=False))
    return pl.DataFrame({"input": names, **dict(zip(names, matrix, strict=True))}).fill_nan(None)


def clipping(prepared: PublishedData, problem: ForecastProblem) -> pl.DataFrame:
    """Return the share of each target's test readings that the 3σ bounds cut off."""
    raw = prepared.raw[problem.origins.start + 1 :]
    shares = (np.abs(prepared.scaling.clipped(raw) - raw) > 0).mean(axis=0)
    channels = problem.layout.channels
    return pl.DataFrame({"channel": channels, "clipped": shares[: len(channels)]})


def smoothing(prepared: PublishedData, problem: ForecastProblem) -> pl.DataFrame:
    """Return the first channel at the start of the test part, before and after preprocessing."""
    steps = np.arange(problem.origins.start + 1, problem.origins.stop)[:SMOOTHING_STEPS]
    columns = {"raw": prepared.raw[steps, 0], "smoothed": prepared.smooth[steps, 0]}
    return pl.DataFrame({"channel": problem.layout.channels[0], "step": steps, **columns})


def predictions(
    changes: Mapping[tuple[str, str], Array], test_sets: Sequence[HeldOutSet], layout: StepLayout
) -> pl.DataFrame:
    """Return forecasts at the horizon over the test part, for the first seed."""
    frames = []
    for test_set in test_sets:
        test = test_set.spread_over_test(PREDICTED_ORIGINS)
        steps = test_set.origins[test] + layout.horizon
        for at, channel in enumerate(layout.channels):
            lines = {
                model: test_set.level[test, at] + changes[model, test_set.scoring][test, at, -1]
                for model in (PUBLISHED, PRODUCT, NAIVE)
                if (model, test_set.scoring) in changes
            }
            labels = {"scoring": test_set.scoring, "channel": channel, "step": steps}
            frames.append(pl.DataFrame(labels | {"actual": test_set.actual[test, at, -1]} | lines))
    return pl.concat(frames, how="diagonal").fill_nan(None)


def attributions(
    trained: Mapping[str, Trained],
    prepared: PublishedData,
    paper: HeldOutSet,
    problem: ForecastProblem,
) -> dict[str, pl.DataFrame]:
    """Explain the mean over the steps ahead, as the paper does: of the level, and of the change."""
    layout, origins = problem.layout, chosen_origins(problem)
    mean = [1 / layout.horizon] * layout.horizon
    test = paper.spread_over_test(explanation.FORECASTS)
    smoothed = InputBatch._make(part[test] for part in paper.batch)
    usual = prepared.parts[0].thinned(BACKGROUNDS).windows()
    causal_usual = causal_background(problem.steps, layout, None, problem.training_ends[0])
    cases = (
        (PUBLISHED, "level", prepared.scaling, smoothed, usual),
        (PUBLISHED, "change", prepared.scaling, smoothed, usual),
        (PRODUCT, "change", None, inputs_at(problem.steps, layout, None, origins), causal_usual),
    )
    shares, lags = [], []
    for model, what, scaling, batch, background in cases:
        found = attribute_network(
            trained[model].module,
            mean,
            inputs_for(layout, scaling).features,
            batch,
            background,
            less_last=what == "change" and scaling is not None,
            progress=problem.progress,
        )
        importance = Importance.of(found, layout.channels).frame()
        shares.append(importance.select(pl.lit(f"{model}, {what}").alias("explained"), pl.all()))
        if what == "change":
            skipped = int(origins[0]) - explanation.LONGEST_LAG
            forecaster = NetworkForecaster(trained[model], layout, scaling, skipped)
            lags += [{"model": model, **row} for row in _lag_rows(forecaster, problem, origins)]
    return {
        "shap": pl.concat(shares),
        **({"jack_lags": pl.DataFrame(lags, schema_overrides={"lag": pl.Int64})} if lags else {}),
    }


def _lag_rows(
    model: NetworkForecaster, problem: ForecastProblem, origins: Indices
) -> Iterator[dict[str, Any]]:
    responses = [
        explanation.step_responses(model, recent, problem.layout, turn)
        for turn, recent in enumerate(replay_to(model, problem, origins))
    ]
    scale = problem.steps.scale[origins]
    for lag in explanation.jack_lags(np.array(responses), scale, problem.layout):
        for ago, value in enumerate(lag.response, start=1):
            yield {"channel": lag.channel, "lag": lag.steps, "steps_ago": ago, "response": value}


class Experiments:
    """The study's trainings, whose cost can be stated before any is run."""

    def __init__(self, problem: ForecastProblem, design: StudyDesign, runner: Runner) -> None:
        self.problem, self.design, self.runner = problem, design, runner
        self.layout, most = problem.layout, design.windows
        product = fitting.dataset_for(problem, PRODUCT).thinned(most and PRODUCT_SHARE * most)
        ends = (*problem.training_ends, len(problem.steps))
        self.prepared = PublishedData.of(problem.steps, self.layout, ends)
        published = Dataset.published(self.prepared, self.layout).thinned(most)
        datasets = dict.fromkeys(NETWORKS, published) | {PRODUCT: product.for_final_fit()}
        self.jobs = {
            name: [self._job(name, dataset, seed) for seed in design.seeds]
            for name, dataset in datasets.items()
        }
        self.weights = weight_jobs(self.jobs[PUBLISHED][0])

    def cost(self) -> Cost:
        each = []
        for name, jobs in self.jobs.items():
            distinct = {job.key for job in jobs + self.weights * (name == PUBLISHED)}
            each += [_seconds(jobs[0])] * len(distinct)
        seconds = max(sum(each) / self.runner.workers, *each)
        return Cost(len(each), best_device().type, seconds / 60)

    def tables(self, folder: Path | None) -> dict[str, pl.DataFrame]:
        """Train, score and explain. Checkpoints are kept in `folder`, if there is one."""
        problem, layout = self.problem, self.layout
        everything = [*chain(*self.jobs.values()), *self.weights]
        finished = train_all(everything, self.runner, folder, problem.progress, "epochs")
        checkpoints = {job.key: each for job, each in zip(everything, finished, strict=True)}
        given = (self.prepared, problem, self.design.windows)
        paper, causal = test_sets = HeldOutSet.as_published(*given), HeldOutSet.causal(*given)
        section_names = sections(problem)
        rows: list[dict[str, Any]] = []
        trainings, first_networks, first_changes = [], {}, {}

        def add_scores(model: str, test_set: HeldOutSet, changes: list[Array]) -> None:
            rows.extend(score_rows(model, changes, test_set, layout.channels, section_names))
            first_changes[model, test_set.scoring] = changes[0]

        for done, (name, jobs) in enumerate(self.jobs.items()):
            problem.progress("networks scored", done, len(self.jobs))
            trained = [job.trainer(checkpoints[job.key]).train() for job in jobs]
            first_networks[name] = trained[0]
            trainings += [
                {
                    "model": name,
                    "seed": seed,
                    "parameters": each.parameters,
                    "epochs": len(each.history.losses),
                    "best_epoch": each.history.best_epoch,
                    "minutes": each.history.seconds / 60,
                }
                for seed, each in zip(self.design.seeds, trained, strict=True)
            ]
            if name == PRODUCT:
                batch = inputs_at(problem.steps, layout, None, causal.origins)
            else:
                batch = causal.batch
                add_scores(name, paper, [paper.batch.change(each) for each in trained])
            add_scores(name, causal, [layout.shortest(batch.change(each)) for each in trained])
        online = online_changes(problem.steps, layout, problem.axis)
        add_scores(DEFAULT, causal, [online[causal.origins]])
        for test_set in test_sets:
            add_scores(NAIVE, test_set, [np.zeros_like(test_set.actual)])

        weights = [WeightTrial.of(job, checkpoints[job.key]) for job in self.weights]
        scores = pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)
        return {
            **papers_tables(scores, pl.DataFrame(trainings)),
            "scores": scores,
            "trainings": pl.DataFrame(trainings),
            **({"weight_search": pl.DataFrame(weights)} if weights else {}),
            "correlation": correlation(self.prepared, problem),
            "clipping": clipping(self.prepared, problem),
            "smoothing": smoothing(self.prepared, problem),
            "predictions": predictions(first_changes, test_sets, layout),
            **attributions(first_networks, self.prepared, paper, problem),
        }

    def _job(self, name: str, dataset: Dataset, seed: int) -> Job:
        network = network_settings(name, self.layout, self.problem.settings)
        epochs = min(self.design.epochs or network.epochs, network.epochs)
        return Job(RECIPES[name], dataset, network.changed(seed=seed, epochs=epochs))


def _seconds(job: Job) -> float:
    """Return what a job would take on one of this machine's cores, if it did not stop early."""
    sample = job.dataset.thinned(TIMED_BATCHES * job.network.batch)
    trainer = replace(job, dataset=sample).trainer()
    with threadpool_limits(1):
        trainer.run_epoch(0)
        start = time.perf_counter()
        trainer.run_epoch(1)
        taken = time.perf_counter() - start
    # Validating on a window costs about a third of training on it.
    windows = len(job.dataset.training) + len(job.dataset.validation) / 3
    return taken * windows / len(sample.training) * job.network.epochs
