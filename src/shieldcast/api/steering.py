"""Advice on steering, and the response that it rests on."""

from numpy.typing import ArrayLike

from shieldcast.api.arguments import DriveLike, Priors, analyse, checked_plan
from shieldcast.errors import InputError
from shieldcast.steering.advice import LearnedResponse, SteeringAdvice
from shieldcast.tasks import Progress, silent
from shieldcast.tunnel.rings import Rings


def steer(
    drive: DriveLike,
    *,
    ring: int | None = None,
    plan: ArrayLike = (),
    prior: Priors = (),
    progress: Progress = silent,
) -> SteeringAdvice:
    """Advise the pressures that bring the shield onto the target line: now, or after `ring`.

    `plan` gives pressures of your own instead, one set for each hold. The last set stays.
    """
    analysis = analyse(drive, rings=(None, ring), prior=prior, progress=progress)
    if ring not in (None, last := analysis.situation.ring):
        raise InputError(f"Ring {ring} is not in the log. The last before it is {last}.")
    return analysis.steering(checked_plan(plan))


def steering_response(drive: DriveLike, *, rings: Rings = (None, None)) -> LearnedResponse:
    """Learn how the shield answers its jacks, from the last 400 of some rings."""
    return analyse(drive, rings=rings).response()
