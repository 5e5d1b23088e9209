"""The uplift that is expected of the ring being built and of those after it, with its trend."""

from dataclasses import asdict, dataclass
from typing import Literal, Self

import numpy as np
import polars as pl

from shieldcast import wording as say
from shieldcast.arrays import Array
from shieldcast.channels import GROUND, label
from shieldcast.phrases import Phrase, clauses, listed
from shieldcast.uplift.features import FACE, Columns
from shieldcast.uplift.readings import NAIVE_READINGS
from shieldcast.uplift.walk_forward import WalkForward

TREND_READINGS, TREND_RINGS = 10, 3
"""In a trend, 3 rings running stand out from the mean of the last 10 stable readings."""
STANDS_OUT = 0.6
"""This share of a 90% interval's half-width is about one standard error."""
LEAST_TREND = 5.0
"""Two surveys can differ by this many mm, so a smaller change is no trend."""

LOW_RELIANCE = 0.7


@dataclass(frozen=True)
class RingUplift:
    """One ring's forecast.

    Attributes
    ----------
    ring : int
        The ring's number.
    forecast, lower, upper : float
        Its stable uplift, and the ends of the interval, in mm, up positive.
    """

    ring: int
    forecast: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Trend:
    """A lasting change of uplift that the forecast shows.

    Attributes
    ----------
    direction : {"rising", "falling"}
        The way that the uplift is changing.
    from_ring : int
        The first ring that stands out.
    change : float
        The forecast less the mean of the last 10 stable readings, in mm.
    """

    direction: Literal["rising", "falling"]
    from_ring: int
    change: float


@dataclass(frozen=True)
class UpliftOutlook:
    """The uplift expected of the ring being built, and of those after it.

    Attributes
    ----------
    model : str
        The model's name, or the class name of a model of your own.
    simulated : bool
        Whether the drive is simulated.
    interval : float
        The share of readings that the intervals should cover.
    limit : float
        The uplift allowed, in mm.
    rings : list of RingUplift
        The forecasts, from the ring being built.
    naive : float
        The mean of the last 5 stable readings, in mm, up positive.
    stable_readings : int
        The number of rings with a stable reading.
    early_readings : int
        The number of rings that are still rising, whose readings were projected.
    last_read : int
        The latest ring with a reading.
    trend : Trend or None
        A lasting change in the rings ahead, if there is one.
    reliance : float
        The weight of the model itself, from 0 to 1. The rest is on moving averages.
    notes : list of str
        Doubts about the survey, and the inputs that the drive lacks.

    Examples
    --------
    >>> outlook = shieldcast.predict_uplift("east")
    >>> now = outlook.rings[0]
    >>> now.ring, now.lower < now.forecast < now.upper
    (40, True)
    """

    model: str
    simulated: bool
    interval: float
    limit: float
    rings: list[RingUplift]
    naive: float
    stable_readings: int
    early_readings: int
    last_read: int
    trend: Trend | None
    reliance: float
    notes: list[str]

    @classmethod
    def of(cls, walk: WalkForward, plan: Columns | None = None) -> Self:
        now, first = walk.now, walk.fused.first_ring
        known, forecast, width = now.known, now.forecast(plan), now.half_width
        rings, level = (first + now.rows).tolist(), known.recent(TREND_READINGS)
        bands = np.column_stack((forecast, forecast - width, forecast + width)).tolist()
        trend = None
        if (step := trend_start(forecast, width, level)) is not None:
            change = float(forecast[step : step + TREND_RINGS].mean() - level)
            trend = Trend("rising" if change > 0 else "falling", rings[step], change)
        return cls(
            model=walk.model_name,
            simulated=walk.simulated,
            interval=walk.rule.interval,
            limit=walk.rule.limit,
            rings=[RingUplift(ring, *band) for ring, band in zip(rings, bands, strict=True)],
            naive=known.recent(NAIVE_READINGS),
            stable_readings=len(known.stable),
            early_readings=len(known) - len(known.stable),
            last_read=first + int(known.row[-1]),
            trend=trend,
            reliance=float(now.weights[: len(now.weights) - now.model.naive_members].sum()),
            notes=_notes(walk),
        )

    def frame(self) -> pl.DataFrame:
        """Return the forecasts as a table.

        Returns
        -------
        polars.DataFrame
            A row for each of `rings`, in mm, up positive.

        Examples
        --------
        >>> shieldcast.predict_uplift("east").frame().columns
        ['ring', 'forecast', 'lower', 'upper']
        """
        return pl.DataFrame([asdict(ring) for ring in self.rings])


def trend_start(forecast: Array, half_width: Array, level: float) -> int | None:
    """Return the first step from which several rings running all stand out from `level`."""
    stands_out = np.abs(forecast - level) > np.maximum(STANDS_OUT * half_width, LEAST_TREND)
    side, run = np.sign(forecast - level) * stands_out, min(TREND_RINGS, len(forecast))
    steps = np.flatnonzero(np.abs(np.convolve(side, np.ones(run), "valid")) == run)
    return int(steps[0]) if len(steps) else None


def remarks(outlook: UpliftOutlook) -> list[str]:
    """Return a change of trend, and a fall back to moving averages, where there is one."""
    said: list[str] = []
    if trend := outlook.trend:
        figures = {"ring": trend.from_ring, "by": abs(trend.change), "readings": TREND_READINGS}
        said.append(
            Phrase(
                "Uplift is rising: from ring {ring} it should be about {by:.0f} mm above the last "
                "{readings} stable readings.",
                **figures,
            )
            if trend.direction == "rising"
            else Phrase(
                "Uplift is falling: from ring {ring} it should be about {by:.0f} mm below the last "
                "{readings} stable readings.",
                **figures,
            )
        )
    if outlook.reliance < LOW_RELIANCE:
        said.append(
            Phrase(
                "Moving averages have done better lately, so {share} of this forecast rests on "
                "them.",
                share=say.percent(1 - outlook.reliance),
            )
        )
    return said


def _notes(walk: WalkForward) -> list[str]:
    fused = walk.fused
    have, notes = set(fused.names), walk.doubts.said
    if partial := int(walk.readings.table["partial"].sum()):
        notes.append(
            Phrase(
                "{count:,} readings are measured from a first reading well behind the tail, so "
                "they miss part of the rise, and so does the forecast.",
                count=partial,
            )
        )
    if have & set(FACE) and not fused.face_shift:
        notes.append(
            Phrase(
                "Face pressure, thrust and torque are not shifted from the face to the ring: set "
                "machine.face_to_tail and machine.ring_width in drive.toml."
            )
        )
    logged = fused.table[fused.logged]
    ports = (*fused.ports.volumes, *fused.ports.pressures)
    if idle := [name for name in ports if (logged[name] > 0).sum() < 0.8 * logged.height]:
        channels = listed(label(name).inflected(name) for name in idle)
        notes.append(
            Phrase("Zero or blank in over a fifth of the rings: {channels}.", channels=channels)
        )
    lacking = {
        Phrase("grout volumes by port"): not fused.ports.volumes,
        Phrase("grout pressures"): not fused.ports.pressures,
        label("grout_density"): "grout_density" not in have,
        Phrase("ground properties"): not have & set(GROUND),
        Phrase("head and tail heights, or pitch"): not have & {"slope_change", "pitch_change"},
    }
    if inputs := clauses(name for name, lacks in lacking.items() if lacks):
        notes.append(
            Phrase("The forecast does without {inputs}, which this drive lacks.", inputs=inputs)
        )
    return notes
