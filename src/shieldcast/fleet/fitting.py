"""Makes a prior: each drive's lessons are a task, and the lessons are added up."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from shieldcast import priors
from shieldcast.attitude import online
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.drive.store import Drive
from shieldcast.errors import NotEnoughDataError
from shieldcast.priors import Prior, PriorPart
from shieldcast.sensing.judge import Judge
from shieldcast.sensing.rulings import judged
from shieldcast.sensing.steps import Preparation
from shieldcast.steering import identification
from shieldcast.steering.situation import Situation
from shieldcast.tasks import Progress, Runner, Task
from shieldcast.tunnel.rings import by_ring
from shieldcast.uplift import local_level
from shieldcast.uplift.features import Fused
from shieldcast.uplift.readings import Readings

POOLING = {"attitude": priors.pooled, "uplift": priors.pooled, "steering": identification.pooled}
"""How each model's lessons add up. A network's do not: it goes from drive to drive."""


@dataclass(frozen=True)
class FleetFit:
    simulated: bool
    drives: int
    models: list[str]
    """Those that the drives had something to teach."""
    file: Path
    kilobytes: int


def fit_each(
    runner: Runner, folders: Sequence[Path], kept: Path | None, progress: Progress
) -> Iterator[Prior]:
    """Yield what each drive teaches by itself."""

    def task(folder: Path) -> Task:
        return Task(
            f"lessons {Drive.open(folder).fingerprint}",
            _teach,
            lambda: (Drive.open(folder).carried(),),
        )

    return map(
        Prior.from_bytes, runner.run(map(task, folders), kept, progress, "drives", len(folders))
    )


def pooled(taught: Iterable[Prior]) -> Prior:
    total = Prior()
    for each in taught:
        # A drive that is given twice, as a folder and within a file, counts once.
        if not set(each.sources) <= set(total.sources):
            parts = {name: pool(total[name], each[name]) for name, pool in POOLING.items()}
            parts["network"] = each["network"] or total["network"]
            total = Prior(parts, total.sources + each.sources, total.simulated or each.simulated)
    return total


def without(total: Prior, one: Prior) -> Prior:
    """Return what all the other drives teach."""
    parts = {name: pool(total[name], one[name], -1) for name, pool in POOLING.items()}
    return replace(
        total, parts=parts, sources=tuple(s for s in total.sources if s not in one.sources)
    )


def with_network(
    prior: Prior, runner: Runner, folders: Sequence[Path], kept: Path | None, progress: Progress
) -> Prior:
    network = Prior()
    for done, folder in enumerate(folders):
        progress("networks", done, len(folders))
        drive = Drive.open(folder)
        key = f"network {network.digest} {drive.fingerprint}"
        task = Task(key, _train, partial(_with, drive, network["network"]))
        (result,) = runner.run([task], kept)
        network = Prior.from_bytes(result)
    return replace(prior, parts={**prior.parts, "network": network["network"]})


def _with(drive: Drive, so_far: PriorPart) -> tuple[Drive, PriorPart]:
    return drive.carried(), so_far


def _train(drive: Drive, so_far: PriorPart) -> bytes:
    from shieldcast.attitude.networks.fitting import pretrain

    part = (
        pretrain(ForecastProblem(judged(drive), drive.settings), so_far)
        if judged(drive).has_attitude
        else so_far
    )
    return Prior({"network": part}).as_bytes()


def _teach(drive: Drive) -> bytes:
    parts: dict[str, PriorPart] = {}
    for name, teach in {"attitude": _attitude, "uplift": _uplift, "steering": _steering}.items():
        with suppress(NotEnoughDataError):
            parts[name] = teach(drive)
    return Prior(parts, (drive.identity,), drive.simulated).as_bytes()


def _attitude(drive: Drive) -> PriorPart:
    if not judged(drive).has_attitude:
        return {}
    brief = ForecastProblem(judged(drive), drive.settings)
    part = online.sufficient_statistics(brief.steps, brief.layout, brief.axis)
    if brief.layout.cadence != "sample" or "ring" not in judged(drive).log:
        return part
    # A log by sample holds a log by ring, for new drives that have only that.
    steps, layout = brief.steps, replace(brief.layout, cadence="ring")
    rows = steps.rows.copy()
    rows[:, layout.find(layout.channels)] = steps.believed
    rings = pl.DataFrame(rows, layout.columns, nan_to_null=True).drop_nulls("ring")
    means = by_ring(rings, "ring", (), pl.all().mean()).select(layout.columns)
    judgement = Judge(layout, judged(drive).judged.site).push(
        means.to_numpy(order="c", writable=True)
    )
    ring_steps = Preparation(layout).push(judgement)
    return (
        priors.pooled(part, online.sufficient_statistics(ring_steps, layout, None))
        if ring_steps
        else part
    )


def _uplift(drive: Drive) -> PriorPart:
    fused = Fused.of(judged(drive))
    readings = Readings(judged(drive).survey, fused, drive.settings.uplift, {})
    known = readings.as_of(int(fused.logged[-1]), all_taken=True)
    return local_level.sufficient_statistics(known) if len(known.stable) else {}


def _steering(drive: Drive) -> PriorPart:
    return Situation.of(judged(drive)).response.taught()
