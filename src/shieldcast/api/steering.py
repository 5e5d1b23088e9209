"""Advice on steering, and the response that it rests on."""

from collections.abc import Sequence

from shieldcast.analysis import Analysis
from shieldcast.api.arguments import open_drive
from shieldcast.api.fleet import Priors, informed
from shieldcast.drive.store import Drive, Folder
from shieldcast.errors import InputError
from shieldcast.readers.sources import Source
from shieldcast.sensing.rulings import judged
from shieldcast.sensing.steps import Pressures
from shieldcast.steering.advice import LearnedResponse, SteeringAdvice
from shieldcast.steering.situation import Situation
from shieldcast.tasks import Progress, silent
from shieldcast.tunnel.rings import Rings


def steer(
    drive: Folder,
    *,
    ring: int | None = None,
    plan: Sequence[Pressures] = (),
    prior: Priors = (),
    progress: Progress = silent,
) -> SteeringAdvice:
    """Advise the pressures that bring the shield onto the target line: now, or after `ring`.

    `plan` gives pressures of your own instead, one set for each hold. The last set stays.
    """
    analysis = Analysis(informed(Drive.open(drive), prior, progress), (None, ring), progress)
    if ring not in (None, last := analysis.situation.ring):
        raise InputError(f"Ring {ring} is not in the log. The last before it is {last}.")
    return analysis.steering(plan)


def steering_response(drive: Folder | Source, *, rings: Rings = (None, None)) -> LearnedResponse:
    """Learn how the shield answers its jacks, from the last 400 of some rings."""
    opened = open_drive(drive)
    return LearnedResponse.of(
        Situation.of(judged(opened), rings, opened.prior), simulated=opened.simulated
    )
