"""Who steers: the interface to the controls, and a human-like operator behind it."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from shieldcast.arrays import Array, Indices
from shieldcast.simulator.logger import Logger
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.series import directions
from shieldcast.simulator.timeline import SHIFT_SECONDS

_CORRECTION = 0.016  # mm/m of turn per metre, asked for each mm of expected deviation
_LEARNING_DISTANCE = 40.0  # m over which a lasting correction becomes the usual setting
_AIM = (26.0, 28.0)  # mm to either side, and up or down, within which a shift picks its line
_SLOPPINESS = 0.015  # spread of the jack moment set around the one intended
_MOST_MOMENT = 0.35
_JACK_NOTCH = 5.0  # % of the mean pressure
_ARTICULATION_NOTCH = 0.35  # mm/m, or 0.02°


@dataclass(frozen=True)
class Instruments:
    """What a `Display` works its readings out from. It is no part of the operator's view.

    Attributes
    ----------
    logger : Logger
        It holds the path so far, and gives the strokes, the gaps and the log.
    mean_pressure : ndarray
        By step, this is the thrust over the area of all pistons, in bar.
    """

    logger: Logger
    mean_pressure: Array


class Display(NamedTuple):
    """What the cabin shows before a step. Complex values are ``right + 1j * up``.

    The properties are worked out only when read, and a display that is kept goes on showing its own
    moment.

    Attributes
    ----------
    seconds : int
        This is the time since the start of the drive.
    ring : int
        This ring is being excavated.
    chainage : float
        The face is at this chainage, in m.
    head, tail : complex
        These are the deviations from the design axis, in mm.
    bend : complex
        This articulation fits the shield to the design axis here, in mm/m.
    step : int
        This many advancing rows have been logged.
    instruments : Instruments
        The properties are worked out from these.
    """

    seconds: int
    ring: int
    chainage: float
    head: complex
    tail: complex
    bend: complex
    step: int
    instruments: Instruments

    @property
    def pressures(self) -> tuple[float, ...]:
        """Return each jack group's pressure in the latest step, bar."""
        motion, step = self.instruments.logger.motion, self._latest[0]
        shares = motion.jack_shares[step] / motion.machine.area_shares
        return tuple((self.instruments.mean_pressure[step] * shares).tolist())

    @property
    def strokes(self) -> tuple[float, ...]:
        """Return each jack group's stroke, mm."""
        return tuple(self.instruments.logger.tail.strokes(*self._on_last_ring)[0].tolist())

    @property
    def articulation(self) -> complex:
        """Return the front body's heading less the rear body's, as the joint stands, in mm/m."""
        return complex(self.instruments.logger.motion.articulation(self._latest)[0])

    @property
    def tail_gaps(self) -> tuple[float, ...]:
        """Return the clearance at each of `Machine.tail_gap_bearings`, mm."""
        return tuple(self.instruments.logger.tail.gaps(*self._on_last_ring)[0].tolist())

    def log(self, since: int = 0) -> pl.DataFrame:
        """Return the rows logged so far, with their noise and faults.

        Parameters
        ----------
        since : int
            The `step` of an earlier display, to get only the rows that have come since.

        Returns
        -------
        DataFrame
            The time, ring, chainage, speed and thrust, and the jacks', guidance system's and tail
            gaps' channels, as the finished drive will have them.

        Examples
        --------
        >>> from shieldcast import simulator
        >>> class Reader:
        ...     def steer(self, display):
        ...         if display.step == 3:
        ...             print(display.log(since=1).height)
        >>> _ = simulator.simulate(rings=1, operator=Reader())
        2
        """
        if not 0 <= since <= self.step:
            raise ValueError(f"since must be a step from 0 to {self.step}, not {since}.")
        return self.instruments.logger.between(since, self.step)

    @property
    def _latest(self) -> Indices:
        return np.array([max(self.step - 1, 0)])

    @property
    def _on_last_ring(self) -> tuple[Indices, Indices, Array]:
        ring, machine = np.array([self.ring - 1]), self.instruments.logger.motion.machine
        return self._latest, ring, self.chainage - ring * machine.ring_width


class Settings(NamedTuple):
    """What the controls are set to.

    Attributes
    ----------
    jacks : tuple[float, ...]
        These are the groups' pressures, on any scale. The ground sets the total, so only the ratios
        count.
    articulation : complex | None
        This is the heading of the front body less that of the rear, in mm/m, as ``right + 1j *
        up``. None leaves it to the crews, who keep it fitted to the design axis.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> simulator.Settings(jacks=(1, 1, 1.2, 1.2, 1.2, 1)).articulation is None
    True
    """

    jacks: tuple[float, ...]
    articulation: complex | None = None


class Operator(Protocol):
    """Anything that can steer the simulated shield.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> class HandsOff:
    ...     def steer(self, display):
    ...         return simulator.Settings(jacks=(1,) * 6)
    >>> simulator.simulate(rings=2, operator=HandsOff()).log["ring"].max()
    2
    """

    def steer(self, display: Display) -> Settings | None:
        """Return the settings for the coming step, or None to leave that step to the crews.

        It is called once for every advancing row.
        """


@dataclass(frozen=True)
class _Habits:
    """How one crew steers. The figures in `_CREWS` are calibrated to the spread of deviations."""

    delay: int  # steps by which the reading acted on is out of date
    hold: float  # typical steps between looks at the display
    deadband: float  # mm of expected deviation that is left alone
    eagerness: float  # factor on every correction
    foresight: float  # m ahead to which the trend is projected


_CREWS = (
    _Habits(delay=20, hold=45.0, deadband=8.0, eagerness=1.0, foresight=8.0),
    _Habits(delay=30, hold=60.0, deadband=12.0, eagerness=1.4, foresight=6.0),
    _Habits(delay=40, hold=75.0, deadband=16.0, eagerness=0.8, foresight=8.0),
)


class HumanOperator:
    """Crews who take turns to steer by eye, and so make the shield snake.

    Each looks at the display only now and then, acts on an old reading, ignores small deviations,
    corrects large ones too hard for too long, and sets the jacks in notches. Each shift picks a
    line of its own, unless they all steer `on_axis`.
    """

    def __init__(
        self, machine: Machine, rng: np.random.Generator, *, on_axis: bool = False
    ) -> None:
        self._on_axis = on_axis
        self._machine = machine
        self._rng = rng
        self._jacks = directions(machine.jack_bearings)
        self._areas = np.array(machine.area_shares)
        self._seen: deque[Display] = deque(maxlen=max(crew.delay for crew in _CREWS) + 1)
        self._shift = -1
        self._aim = 0j
        self._usual = -0.08j  # every crew knows that the head is heavy
        self._moment = self._usual
        self._last_look = 0.0
        self._wait = 0
        self.articulation = 0j
        """The articulation that fitted the design axis at the last look, in notches, mm/m."""
        self._settings = Settings(self._notched(self._moment), self.articulation)

    def steer(self, display: Display) -> Settings:
        """Return the settings for the coming step: mostly the same as for the last."""
        self._seen.append(display)
        self._wait -= 1
        if self._wait <= 0:
            self._look(display)
        return self._settings

    def watch(self, settings: Settings, moment: complex) -> None:
        """Note what someone else has set, and its jack moment, so as to take over from there."""
        self._settings, self._moment = settings, moment

    def _look(self, now: Display) -> None:
        shift = now.seconds // SHIFT_SECONDS
        if shift != self._shift:
            self._shift, self._aim = shift, complex(*self._rng.uniform(-1, 1, 2) * _AIM)
        crew = _CREWS[shift % len(_CREWS)]
        self._wait = round(crew.hold * self._rng.lognormal(0.0, 0.45))

        seen = self._seen[max(len(self._seen) - 1 - crew.delay, 0)]
        trend = (seen.head - seen.tail) / self._machine.face_to_tail
        expected = seen.head + crew.foresight * trend - (0j if self._on_axis else self._aim)
        driven, self._last_look = now.chainage - self._last_look, now.chainage
        self._usual += (self._moment - self._usual) * min(driven / _LEARNING_DISTANCE, 1.0)

        slip = complex(*self._rng.normal(0.0, _SLOPPINESS, 2))
        right, up = self._moment.real, self._moment.imag
        turn = crew.eagerness * _CORRECTION * expected
        if abs(expected.real) > crew.deadband:
            right = self._usual.real + turn.real / self._machine.horizontal_gain + slip.real
        if abs(expected.imag) > crew.deadband:
            up = self._usual.imag + turn.imag / self._machine.vertical_gain + slip.imag
        moment = complex(right, up)
        self._moment = moment / max(abs(moment) / _MOST_MOMENT, 1.0)

        notches = now.bend / _ARTICULATION_NOTCH
        self.articulation = _ARTICULATION_NOTCH * complex(round(notches.real), round(notches.imag))
        self._settings = Settings(self._notched(self._moment), self.articulation)

    def _notched(self, moment: complex) -> tuple[float, ...]:
        """Return each group's pressure, as % of the mean, that puts the thrust near `moment`."""
        percent = 100 * (1 + 2 * (self._jacks * moment.conjugate()).real) / self._areas
        return tuple((_JACK_NOTCH * np.round(percent / _JACK_NOTCH)).tolist())
