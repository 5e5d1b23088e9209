"""Many trainings at once, as tasks.

A worker trains for a stint and hands back the checkpoint, from which any other can go on. A resumed
training ends as an unbroken one would, so where the stints happen to end changes nothing.
"""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import torch

from shieldcast.attitude.networks.dataset import Dataset
from shieldcast.attitude.networks.serving import Recipe
from shieldcast.attitude.networks.training import (
    LossHistory,
    Trained,
    Trainer,
    checkpoint_in,
    name_of,
    refusing_damage,
)
from shieldcast.files import write_all
from shieldcast.settings.schema import NetworkSettings
from shieldcast.tasks import Progress, Runner, Task

STINT_SECONDS = 60.0
"""A stint ends with the first epoch to finish after this."""


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    course: Dataset
    network: NetworkSettings
    bar: tuple[float, ...] = ()
    """By epoch. A training whose best loss is still above it is given up."""

    @cached_property
    def name(self) -> str:
        return name_of(self.recipe, self.course, self.network)

    def is_pruned(self, record: LossHistory) -> bool:
        epochs = len(record.losses)
        return 0 < epochs <= len(self.bar) and record.best_loss > self.bar[epochs - 1]

    def is_over(self, record: LossHistory) -> bool:
        return record.is_over(self.network) or self.is_pruned(record)

    def record(self, folder: Path) -> LossHistory:
        file = checkpoint_in(folder, self.name)
        with refusing_damage(file):
            return LossHistory.of(file.read_bytes()) if file.exists() else LossHistory()

    def trained(self, folder: Path) -> Trained:
        """Return the network that `train_all` left in the folder."""
        return Trainer(self.recipe, self.course, self.network).train(folder)


def train_all(
    jobs: Sequence[Job], runner: Runner, folder: Path, progress: Progress, what: str
) -> list[LossHistory]:
    """Take each job to its end, from wherever its checkpoint in the folder has got to."""
    distinct = {job.name: job for job in jobs}
    records = {name: job.record(folder) for name, job in distinct.items()}

    def tell() -> None:
        done = (
            job.network.epochs if job.is_over(records[name]) else len(records[name].losses)
            for name, job in distinct.items()
        )
        progress(what, sum(done), sum(job.network.epochs for job in distinct.values()))

    def arguments(job: Job) -> tuple[Job, bytes | None, float]:
        file = checkpoint_in(folder, job.name)
        return job, file.read_bytes() if file.exists() else None, STINT_SECONDS

    tell()
    while left := [job for name, job in distinct.items() if not job.is_over(records[name])]:
        tasks = [
            Task(f"{job.name} {len(records[job.name].losses)}", _stint, partial(arguments, job))
            for job in left
        ]
        for checkpoint, job in zip(runner.run(tasks, folder / "stints"), left, strict=True):
            write_all({checkpoint_in(folder, job.name): checkpoint})
            records[job.name] = LossHistory.of(checkpoint)
            tell()
        shutil.rmtree(folder / "stints", ignore_errors=True)
    return [records[job.name] for job in jobs]


def _stint(job: Job, checkpoint: bytes | None, seconds: float) -> bytes:
    torch.set_num_threads(1)
    trainer, end = Trainer(job.recipe, job.course, job.network), time.monotonic() + seconds
    if checkpoint:
        trainer.resume(checkpoint)
    for record in trainer.epochs(None):
        if job.is_pruned(record) or time.monotonic() >= end:
            break
    return trainer.as_checkpoint()
