"""Advice on steering, and the response that it rests on."""

from numpy.typing import ArrayLike

from shieldcast.api.arguments import DriveLike, Priors, analyse, checked_plan
from shieldcast.errors import InputError
from shieldcast.steering.advice import LearnedResponse, SteeringAdvice
from shieldcast.steering.backtest import SteeringBacktest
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
    """Advise the jack pressures that bring the shield onto the target line.

    Advice is withheld, with the reason, until the machine's sizes and ``steering.confirmed`` are
    set, in drive.toml or by `from_frames`. It is only a direction until the log pins down the
    shield's response, and a replay of the drive's own past shows a gain on the crews.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        A drive's folder, or a log with any survey and alignment. The log needs the head's and
        the tail's deviations, and the pressures of three or more jack groups.
    ring : int, optional
        Advise as things stood after this ring. Default: the last.
    plan : array_like, optional
        Pressures of your own to try in place of advice, in bar: a row for each hold, and a column
        for each jack group. The last row stays.
    prior : path or list of path, optional
        Files from `fit_fleet`, or other drives' folders. Default: ``prior`` in drive.toml.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    SteeringAdvice
        Pressures in bar, and the path that should follow, in mm right of and above the axis.

    Examples
    --------
    >>> shieldcast.steer("east", ring=20).answer
    'direction'
    >>> shieldcast.steer("east", plan=np.full((1, 6), 120)).sentence
    'These are your pressures, and not advice...'
    """
    analysis = analyse(drive, rings=(None, ring), prior=prior, progress=progress)
    if ring not in (None, last := analysis.situation.ring):
        raise InputError(f"Ring {ring} is not in the log. The last before it is {last}.")
    return analysis.steering(checked_plan(plan))


def backtest_steering(
    drive: DriveLike,
    *,
    rings: Rings = (None, None),
    prior: Priors = (),
    progress: Progress = silent,
) -> SteeringBacktest:
    """Replay the advice on the drive's own ground, beside the crews and a rule of thumb.

    It needs the machine's sizes and 60 rings, and no confirmation.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        As for `steer`.
    rings : pair of int, optional
        The first and last ring to replay. The first 15 are not scored. Default: the last 100.
    prior : path or list of path, optional
        As for `steer`.
    progress : callable, optional
        It is called with what is being counted, how many are done, and how many there are.

    Returns
    -------
    SteeringBacktest
        The deviations in mm and the pressure movement in bar, over a range of responses.

    Examples
    --------
    >>> _ = shieldcast.simulate("west", rings=61, seed=1)
    >>> shieldcast.backtest_steering("west").first_ring
    46
    """
    return analyse(drive, rings=rings, prior=prior, progress=progress).steering_backtest


def steering_response(drive: DriveLike, *, rings: Rings = (None, None)) -> LearnedResponse:
    """Estimate how the shield turns in response to its jacks.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        As for `steer`.
    rings : pair of int, optional
        The first and last ring to learn from. At most the last 400 are used, or 1,500 of a log by
        ring.

    Returns
    -------
    LearnedResponse
        Each plane's gain, its standard error, and its lag in rings.

    Examples
    --------
    >>> [plane.plane for plane in shieldcast.steering_response("east", rings=(5, 40)).planes]
    ['horizontal', 'vertical']
    """
    return analyse(drive, rings=rings).response()
