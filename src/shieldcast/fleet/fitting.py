"""Fitting a prior: each drive's sufficient statistics are one task, and they are then pooled."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from shieldcast import priors
from shieldcast.attitude import online
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.drive.store import Drive
from shieldcast.errors import NotEnoughDataError
from shieldcast.priors import Prior, PriorPart
from shieldcast.sensing.drives import judged
from shieldcast.sensing.judge import Judge
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.sensing.steps import Preparation
from shieldcast.steering import identification
from shieldcast.steering.situation import Situation
from shieldcast.tasks import Progress, Runner, Task, silent
from shieldcast.tunnel.rings import by_ring
from shieldcast.uplift import local_level
from shieldcast.uplift.features import Fused
from shieldcast.uplift.readings import Readings

POOLING = {"attitude": priors.pooled, "uplift": priors.pooled, "steering": identification.pooled}
"""These add up each model's statistics. A network has none, and is trained on drive after drive."""

Member = Path | Drive
"""A member of a fleet is a drive in memory, or a folder that is not read until its task."""


def opened(member: Member) -> Drive:
    return member if isinstance(member, Drive) else Drive.open(member)


def fit_each(
    runner: Runner, fleet: Sequence[Member], kept: Path | None, progress: Progress = silent
) -> Iterator[Prior]:
    """Yield the prior of each drive by itself."""

    def task(member: Member) -> Task:
        key = f"fit {opened(member).fingerprint}"
        return Task(key, _fit, lambda: (opened(member).in_memory(),))

    return map(Prior.from_bytes, runner.run(map(task, fleet), kept, progress, "drives", len(fleet)))


def pooled(several: Iterable[Prior]) -> Prior:
    """Add up priors. A drive that is given twice, as a folder and within a file, counts once."""
    total = Prior()
    for each in several:
        if not set(each.sources) <= set(total.sources):
            parts = {name: pool(total[name], each[name]) for name, pool in POOLING.items()}
            parts["network"] = each["network"] or total["network"]
            total = Prior(parts, total.sources + each.sources, total.simulated or each.simulated)
    return total


def without(total: Prior, one: Prior) -> Prior:
    """Take one drive's prior out of a pooled one, which leaves the prior of all the others."""
    parts = {name: pool(total[name], one[name], -1) for name, pool in POOLING.items()}
    sources = tuple(each for each in total.sources if each not in one.sources)
    return replace(total, parts=parts, sources=sources)


def with_network(
    prior: Prior, runner: Runner, fleet: Sequence[Member], kept: Path | None, progress: Progress
) -> Prior:
    """Return a prior with the weights of a network that has been trained on each drive in turn."""

    def trained_on(drive: Drive, so_far: Prior) -> Prior:
        key = f"network {so_far.digest} {drive.fingerprint}"
        task = Task(key, _train, lambda: (drive.in_memory(), so_far["network"]))
        (result,) = runner.run([task], kept)
        return Prior.from_bytes(result)

    network = Prior()
    for done, member in enumerate(fleet):
        progress("networks", done, len(fleet))
        network = trained_on(opened(member), network)
    return replace(prior, parts={**prior.parts, "network": network["network"]})


def _train(drive: Drive, weights: PriorPart) -> bytes:
    from shieldcast.attitude.networks.fitting import pretrain

    if (tunnel := judged(drive)).has_attitude:
        weights = pretrain(ForecastProblem(tunnel, tunnel.settings), weights)
    return Prior({"network": weights}).as_bytes()


def _fit(drive: Drive) -> bytes:
    parts: dict[str, PriorPart] = {}
    for name, fit in {"attitude": _attitude, "uplift": _uplift, "steering": _steering}.items():
        with suppress(NotEnoughDataError):
            parts[name] = fit(judged(drive))
    return Prior(parts, (drive.identity,), drive.simulated).as_bytes()


def _attitude(tunnel: JudgedTunnel) -> PriorPart:
    if not tunnel.has_attitude:
        return {}
    problem = ForecastProblem(tunnel, tunnel.settings)
    part = online.sufficient_statistics(problem.steps, problem.layout, problem.axis)
    if problem.layout.cadence != "sample" or "ring" not in tunnel.log:
        return part
    # A log by sample is also fitted by its rings' means, for new drives that log only by ring.
    steps, layout = problem.steps, replace(problem.layout, cadence="ring")
    rows = steps.rows.copy()
    rows[:, layout.find(layout.channels)] = steps.believed
    rings = pl.DataFrame(rows, layout.columns, nan_to_null=True).drop_nulls("ring")
    means = by_ring(rings, "ring", (), pl.all().mean()).select(layout.columns)
    judgement = Judge(layout, tunnel.judged.site).push(means.to_numpy(order="c", writable=True))
    if ring_steps := Preparation(layout).push(judgement):
        return priors.pooled(part, online.sufficient_statistics(ring_steps, layout, None))
    return part


def _uplift(tunnel: JudgedTunnel) -> PriorPart:
    fused = Fused.of(tunnel)
    readings = Readings(tunnel.survey, fused, tunnel.settings.uplift, {})
    known = readings.as_of(int(fused.logged[-1]), all_taken=True)
    return local_level.sufficient_statistics(known) if len(known.stable) else {}


def _steering(tunnel: JudgedTunnel) -> PriorPart:
    return Situation.of(tunnel).response.sufficient_statistics()
