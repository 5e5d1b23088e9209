"""What a fleet shows: the prior that it gives, and how much that helps each of its drives."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

REACHED = 0.9
"""The skill to reach is this share of the skill that the default alone has in the end."""


@dataclass(frozen=True)
class FleetFit:
    """The prior that `fit_fleet` has written.

    Attributes
    ----------
    simulated : bool
        Whether any of the drives was simulated.
    drives : int
        The number of different drives in the prior.
    models : list of str
        The models that it has a part for: any of ``attitude``, ``uplift``, ``steering`` and
        ``network``. A model is left out if no drive has enough data for it.
    file : pathlib.Path
        The prior's file, to give as ``prior=``.
    kilobytes : int
        The size of the file, in kB.

    Examples
    --------
    >>> log = shieldcast.export("east").select("ring", "head_vertical").group_by("ring").mean()
    >>> shieldcast.fit_fleet(log).models
    ['attitude']
    """

    simulated: bool
    drives: int
    models: list[str]
    file: Path
    kilobytes: int


@dataclass(frozen=True)
class DriveScore:
    """One drive's skill, with and without a prior from the other drives.

    Skill is 1 - MAE / the naive forecast's MAE, so 0 is no better than naive and 1 is perfect.

    Attributes
    ----------
    drive : str
        The drive's name.
    subject : {"attitude", "uplift"}
        What was forecast.
    rings : int
        The last ring scored, counted from the drive's first.
    alone : float
        The skill without a prior.
    informed : float
        The skill with the prior.
    """

    drive: str
    subject: str
    rings: int
    alone: float
    informed: float


@dataclass(frozen=True)
class MeanScore:
    """The drives' mean skill at one subject, and how soon they reach it.

    Attributes
    ----------
    subject : {"attitude", "uplift"}
        What was forecast.
    drives : int
        The number of drives that could be scored.
    alone : float
        The mean skill without a prior, as in `DriveScore`.
    informed : float
        The mean skill with the prior.
    rings_alone : int or None
        The rings driven, without a prior, after which the mean skill so far stays at or above 90%
        of `alone`. It is None if that never happens, or if `alone` is not positive.
    rings_informed : int or None
        The rings that it takes to reach the same skill with the prior.
    """

    subject: str
    drives: int
    alone: float
    informed: float
    rings_alone: int | None
    rings_informed: int | None


@dataclass(frozen=True)
class FleetBacktest:
    """How much a prior from the other drives helps each drive, as `backtest_fleet` found.

    Attributes
    ----------
    simulated : bool
        Whether any of the drives was simulated.
    span : tuple of int
        The first and last rings scored, counted from each drive's own first.
    scores : list of DriveScore
        The skill of each drive at each subject.
    learning : list of MeanScore
        The mean skill at each subject.
    responses : dict
        By drive, the rings driven until the steering response was known well enough to advise,
        without the prior and with it. Either is None if that did not happen within `span`.
    curves : polars.DataFrame
        The learning curves. For each ``drive``, ``subject`` and number of rings ``driven``,
        ``alone`` and ``informed`` are the skill over all rings scored so far.
    report : pathlib.Path
        The page that compares the drives.

    Examples
    --------
    >>> log = shieldcast.export("east").select("ring", "head_vertical").group_by("ring").mean()
    >>> mirrored = log.with_columns(-pl.col("head_vertical"))
    >>> shieldcast.backtest_fleet(log, mirrored, workers=1).curves.columns
    ['drive', 'subject', 'driven', 'alone', 'informed']
    """

    simulated: bool
    span: tuple[int, int]
    scores: list[DriveScore]
    learning: list[MeanScore]
    responses: dict[str, tuple[int | None, int | None]]
    curves: pl.DataFrame = field(repr=False)
    report: Path | None = None


def mean_curve(curves: pl.DataFrame) -> pl.DataFrame:
    """Return one subject's mean over the drives. A drive that has ended keeps its last skill."""
    grid = curves.select("drive").unique().join(curves.select("driven").unique(), how="cross")
    filled = grid.join(curves, on=["drive", "driven"], how="left").sort("drive", "driven")
    skills = pl.col("alone", "informed")
    return (
        filled.with_columns(skills.forward_fill().over("drive"))
        .group_by("driven")
        .agg(skills.mean())
        .sort("driven")
    )
