"""Trains every network with every seed, and gathers the study's tables.

Each training leaves its checkpoint, so a study that is run again repeats none of them.
"""

import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from shieldcast.attitude import split
from shieldcast.attitude.brief import Brief
from shieldcast.attitude.networks import fitting
from shieldcast.attitude.networks.course import Course, fed_at, online_changes
from shieldcast.attitude.networks.published import Published
from shieldcast.attitude.networks.recipes import PRODUCT, PUBLISHED, RECIPES, network_for
from shieldcast.attitude.networks.training import Trained, Trainer, best_device, train_to_forecast
from shieldcast.attitude.networks.tuning import AZIMUTH_WEIGHTS, search_weights
from shieldcast.attitude.study import illustrations
from shieldcast.attitude.study.exams import Exam, sections
from shieldcast.attitude.study.plan import NETWORKS, Cost, Plan
from shieldcast.attitude.study.scores import DEFAULT, NAIVE, papers_tables, score_rows
from shieldcast.channels import AZIMUTHS
from shieldcast.drive.network_settings import Network
from shieldcast.streaming import Array

TIMED_BATCHES = 8
PRODUCT_SHARE = 10
"""The product's network takes few epochs, so a short plan gives it this many times the windows."""


class Experiments:
    def __init__(self, brief: Brief, plan: Plan) -> None:
        self.brief, self.plan, self.layout = brief, plan, brief.layout
        self.folder = brief.drive.folder / "attitude-study"
        self.checkpoints = self.folder / "checkpoints"
        self.product = fitting.course_for(brief, PRODUCT).thinned(
            plan.windows and PRODUCT_SHARE * plan.windows
        )
        ends = (*split.training_ends(brief.origins.start), len(brief.steps))
        self.prepared = Published.of(brief.steps, self.layout, ends)
        training, validation, _ = self.prepared.parts
        self.published = Course(self.layout, training, validation, self.prepared.scaling).thinned(
            plan.windows
        )

    def cost(self) -> Cost:
        counts = dict.fromkeys(NETWORKS, len(self.plan.seeds))
        if set(self.layout.channels) & set(AZIMUTHS):
            counts[PUBLISHED] += len(AZIMUTH_WEIGHTS) - 1
        seconds = 0.0
        for name, count in counts.items():
            course, network = self._course(name), self._network(name, self.plan.seeds[0])
            sample = course.thinned(TIMED_BATCHES * network.batch)
            trainer = Trainer(RECIPES[name], sample, network)
            trainer.run_epoch(0)
            start = time.perf_counter()
            trainer.run_epoch(1)
            # Judging a window costs about a third of training on it.
            windows = len(course.training) + len(course.validation) / 3
            seconds += (
                (time.perf_counter() - start)
                * windows
                / len(sample.training)
                * network.epochs
                * count
            )
        return Cost(sum(counts.values()), best_device().type, seconds / 60)

    def tables(self) -> dict[str, pl.DataFrame]:
        brief, layout = self.brief, self.layout
        paper, causal = self.exams
        named = sections(brief)
        rows: list[dict[str, Any]] = []
        trainings, first, shown = [], {}, {}

        def enter(model: str, exam: Exam, changes: list[Array]) -> None:
            rows.extend(score_rows(model, changes, exam, layout.channels, named))
            shown[model, exam.scoring] = changes[0]

        for name, trained in self._trained():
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
        enter(DEFAULT, causal, [online_changes(brief.steps, layout)[causal.origins]])
        for exam in self.exams:
            enter(NAIVE, exam, [np.zeros_like(exam.actual)])

        network = self._network(PUBLISHED, self.plan.seeds[0])
        weights = search_weights(
            RECIPES[PUBLISHED], self.published, network, self.checkpoints, brief.progress
        )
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
    def exams(self) -> tuple[Exam, Exam]:
        given = (self.prepared, self.brief, self.plan.windows)
        return Exam.as_published(*given), Exam.causal(*given)

    def _trained(self) -> Iterator[tuple[str, list[Trained]]]:
        seeds = self.plan.seeds
        for number, name in enumerate(NETWORKS, start=1):
            trained: list[Trained] = []
            for seed in seeds:
                label = f"epochs of {name}, seed {seed} (network {number} of {len(NETWORKS)})"

                def progress(what: str, done: int, total: int, label: str = label) -> None:
                    self.brief.progress(label, done, total)

                network = self._network(name, seed)
                trained.append(
                    train_to_forecast(
                        RECIPES[name], self._course(name), network, self.checkpoints, progress
                    )[1]
                )
            yield name, trained

    def _course(self, name: str) -> Course:
        return self.published if RECIPES[name].published else self.product

    def _network(self, name: str, seed: int) -> Network:
        network = network_for(name, self.layout, self.brief.settings)
        return network.changed(
            seed=seed, epochs=min(self.plan.epochs or network.epochs, network.epochs)
        )
