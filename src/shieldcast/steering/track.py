"""The shield's recent track, by distance driven instead of by time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shieldcast.arrays import Array, Mask, shortest_turn
from shieldcast.channels import AZIMUTHS, PITCHES, PLANES
from shieldcast.errors import NotEnoughDataError
from shieldcast.phrases import Phrase
from shieldcast.sensing.layout import RING, TIME, StepLayout, ThrustCentre
from shieldcast.sensing.motion import Axis
from shieldcast.sensing.steps import Steps
from shieldcast.settings.schema import MachineSettings

NEEDED = tuple(f"{station}_{plane}" for station in ("head", "tail") for plane in PLANES)
MRAD = 1000 * np.pi / 180
"""A degree has this many milliradians."""

STEPS_TO_HALVE = 6
"""A log with this many steps to a ring is cut into half rings."""
LONGEST_GAP = 30
"""A gap in a log counts as at most this many rings, so that those before it are still used."""


@dataclass(frozen=True)
class Track:
    """A track has a row for each step or station. A pair is right, then up, and NaN is unknown."""

    driven: Array
    """This counts the rings since some start."""
    head: Array
    tail: Array
    """The head and the tail are in mm from the design axis."""
    centre: Array
    """The thrust acts here, in jack circle radii."""
    articulation: Array
    """This is the front body's heading less the rear's, in mrad."""
    face: Array
    """The face is this many metres along the route."""
    ring: Array
    pressures: Array
    """Each jack group's is in bar."""
    target: Array
    """The target line was here, in mm from the design axis."""

    @classmethod
    def of(
        cls, steps: Steps, layout: StepLayout, machine: MachineSettings, axis: Axis | None
    ) -> Self:
        believed = dict(zip(layout.channels, steps.believed.T, strict=True))
        unknown = np.full(len(steps), np.nan)
        bends = [
            shortest_turn(believed.get(front, unknown) - believed.get(rear, unknown)) * MRAD
            for front, rear in (AZIMUTHS, PITCHES)
        ]
        deviations = np.column_stack([believed[name] for name in NEEDED])
        thrust = ThrustCentre(layout)
        return cls(
            driven=_driven(steps.rows, layout, machine.ring_width),
            head=deviations[:, :2],
            tail=deviations[:, 2:],
            centre=thrust.at(steps.rows),
            articulation=np.column_stack(bends),
            face=axis.face(steps.rows) if axis else unknown,
            ring=steps.rows[:, RING],
            pressures=steps.rows[:, thrust.jacks],
            target=np.zeros((len(steps), len(PLANES))),
        )

    def __len__(self) -> int:
        return len(self.driven)

    def __getitem__(self, span: slice) -> Self:
        return type(self)(*(part[span] for part in vars(self).values()))

    @property
    def lead(self) -> Array:
        """This is the head's deviation less the tail's."""
        return self.head - self.tail

    @property
    def sound(self) -> Mask:
        """It is true for the rows whose deviations and thrust are all known."""
        sound: Mask = np.isfinite((self.lead + self.centre).sum(axis=1))
        return sound

    @property
    def readings(self) -> Array:
        """The shape is (rows, planes, 2): the head, then the tail."""
        return np.stack((self.head, self.tail), axis=-1)

    @property
    def spacing(self) -> float:
        """This track can support stations this many rings apart."""
        return 0.5 if len(self) >= STEPS_TO_HALVE * np.ptp(self.driven) else 1.0

    @property
    def ring_left(self) -> float:
        """This share of the last ring is still to be driven, or 1 if the steps cannot tell."""
        earlier = self.driven[self.ring != self.ring[-1]]
        if self.spacing == 1 or np.isnan(self.ring[-1]) or not len(earlier):
            return 1.0
        # A counter that has stuck says nothing of where the ring began.
        done = float(self.driven[-1] - earlier[-1])
        return max(1 - done, 0.0) if done < 1.25 else 1.0

    def stations(self, spacing: float) -> Self:
        """Return the means over stretches of `spacing` rings, counted back from the last step."""
        back = np.floor((self.driven[-1] - self.driven) / spacing + 1e-6).astype(int)
        station = back[0] - back
        starts = np.flatnonzero(np.diff(station, prepend=-1))

        def means(values: Array) -> Array:
            sums = np.add.reduceat(np.nan_to_num(values), starts)
            counts = np.add.reduceat(1 * np.isfinite(values), starts)
            found = np.full((station[-1] + 1, *values.shape[1:]), np.nan)
            found[station[starts]] = sums / np.where(counts, counts, np.nan)
            return found

        found = type(self)(*map(means, vars(self).values()))
        # A station is named for the ring in which it ends, and one in a gap for the ring before.
        ring = np.full(len(found), np.nan)
        ring[station] = self.ring
        return replace(found, ring=held(ring), target=held(found.target))


def delayed(values: Array, lag: int = 1) -> Array:
    """Return each row's values from `lag` rows before, which are NaN at the start."""
    shifted = np.full(values.shape, np.nan)
    shifted[lag:] = values[: max(len(values) - lag, 0)]
    return shifted


def held(values: Array) -> Array:
    """Return the values with each NaN replaced by the last that was known, or else the first."""
    rows = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    known = np.isfinite(values)
    last = np.maximum.accumulate(np.where(known, rows, known.argmax(axis=0)))
    return np.take_along_axis(values, last, axis=0)


def _driven(rows: Array, layout: StepLayout, ring_width: float | None) -> Array:
    """Return the rings driven at each step. It never falls."""
    ring = rows[:, RING]
    if layout.cadence == "ring":
        return np.arange(len(rows), dtype=float)
    if ring_width and (at := layout.find(["chainage"])):
        advance = np.abs(np.diff(rows[:, at[0]], prepend=np.nan))
        # Where the chainage is lacking or doubted, a step's length goes by its speed.
        unknown, pace = np.isnan(advance), _pace(rows, layout)
        if not unknown.all():
            advance[unknown] = pace[unknown] * np.median((advance / pace)[~unknown])
        # A longer leap is a station equation or a glitch, unless the rings show a gap in the log.
        skipped = np.clip(np.diff(ring, prepend=np.nan), 0, LONGEST_GAP) * ring_width
        gap = (skipped > ring_width) & (unknown | (advance >= ring_width))
        advance = np.where(advance < 1.5 * ring_width, advance, np.nan)
        metres: Array = np.nancumsum(np.where(gap, skipped, advance))
        return metres / ring_width
    if np.isnan(ring).all():
        raise NotEnoughDataError(
            Phrase(
                "Steering is planned by distance, so it needs ring numbers, or else a chainage and "
                "machine.ring_width in drive.toml."
            )
        )
    # Each ring's advance is shared among its steps by speed, or else evenly.
    number = np.cumsum(np.nan_to_num(np.diff(ring, prepend=ring[0])) != 0)
    pace = _pace(rows, layout)
    totals = np.bincount(number, pace)
    totals[-1] = max(totals[-1], np.median(totals))
    driven: Array = np.cumsum(pace / totals[number])
    return driven


def _pace(rows: Array, layout: StepLayout) -> Array:
    if (at := layout.find(["advance_speed"])) and np.isfinite(rows[:, TIME]).any():
        speed = rows[:, at[0]]
        if not (unknown := np.isnan(speed)).all():
            return np.maximum(np.where(unknown, np.nanmedian(speed), speed), 1.0)
    return np.ones(len(rows))
