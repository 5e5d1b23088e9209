"""Trains every network with every seed, and gathers the study's tables.

Each training leaves its checkpoint, so a study that is run again repeats none of them.
"""

import time
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from shieldcast.attitude import split
from shieldcast.attitude.brief import ForecastProblem
from shieldcast.attitude.networks import fitting
from shieldcast.attitude.networks.course import Dataset, fed_at, online_changes
from shieldcast.attitude.networks.published import Published
from shieldcast.attitude.networks.recipes import PRODUCT, PUBLISHED, RECIPES, network_for
from shieldcast.attitude.networks.stints import Job, train_all
from shieldcast.attitude.networks.training import Trainer, best_device
from shieldcast.attitude.networks.tuning import WeightTrial, weight_jobs
from shieldcast.attitude.study import illustrations
from shieldcast.attitude.study.exams import HeldOutSet, sections
from shieldcast.attitude.study.plan import NETWORKS, Cost, StudyDesign
from shieldcast.attitude.study.scores import DEFAULT, NAIVE, papers_tables, score_rows
from shieldcast.streaming import Array
from shieldcast.tasks import Runner

TIMED_BATCHES = 8
PRODUCT_SHARE = 10
"""The product's network takes few epochs, so a short plan gives it this many times the windows."""


class Experiments:
    def __init__(self, brief: ForecastProblem, plan: StudyDesign, runner: Runner) -> None:
        self.brief, self.plan, self.layout, self.runner = brief, plan, brief.layout, runner
        self.folder = brief.drive.folder / "attitude-study"
        self.checkpoints = self.folder / "checkpoints"
        product = fitting.course_for(brief, PRODUCT).thinned(
            plan.windows and PRODUCT_SHARE * plan.windows
        )
        ends = (*split.training_ends(brief.origins.start), len(brief.steps))
        self.prepared = Published.of(brief.steps, self.layout, ends)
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
                fed = fed_at(brief.steps, layout, None, causal.origins)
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
            "correlation": illustrations.correlation(self.prepared, brief),
            "clipping": illustrations.clipping(self.prepared, brief),
            "smoothing": illustrations.smoothing(self.prepared, brief),
            "predictions": illustrations.predictions(shown, self.exams, layout),
            **illustrations.attributions(first, self.prepared, paper, brief),
        }

    @cached_property
    def exams(self) -> tuple[HeldOutSet, HeldOutSet]:
        given = (self.prepared, self.brief, self.plan.windows)
        return HeldOutSet.as_published(*given), HeldOutSet.causal(*given)

    def _job(self, name: str, course: Dataset, seed: int) -> Job:
        network = network_for(name, self.layout, self.brief.settings)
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
