"""Readings whose size gives them away: a logger's codes, misread registers, and other units."""

import numpy as np
from numpy.linalg import norm

from shieldcast.arrays import Array, Mask
from shieldcast.channels import IMPOSSIBLE
from shieldcast.streaming import History, Hold, Latch, Previous, Stream, Tally

MODULI = (2**16 / 10, 2**16, 2**32 / 10, 2**32)
"""An unsigned register adds these to a negative number, when it counts tenths or whole mm."""
FURTHEST = 1000.0
"""No shield is further than this many mm from its axis, nor is any tail gap wider."""

TINY = 0.35
"""A deviation in metres is smaller than this."""
BAR_IN_PSI = 0.0689476
LEAST_PRESSURE, CLEARLY_BAR, MOST_PRESSURE = 25.0, 40.0, 700.0
"""The groups' mean is under the first in MPa, and lies between the other two only in bar."""


def unwrapped(deviations: Array) -> Array:
    """Return the negative number that each reading stands for, or NaN if it stands for itself."""
    meant = np.full(deviations.shape, np.nan)
    if (deviations > MODULI[0] - FURTHEST / 2).any():
        for modulus in MODULI:
            wrapped = (deviations < modulus) & (deviations > modulus - FURTHEST / 2)
            meant[wrapped] = np.round(deviations[wrapped] - modulus, 6)
    return meant


def shown_to(places: int, values: Array) -> Mask:
    """Mark the values that a display with so many decimal places could show."""
    shown: Mask = np.abs(values - np.round(values, places)) < 1e-7
    return shown


class Garbling(Stream):
    """A float with its words swapped is vast or minute, and now and then of any size at all."""

    LATELY = 5
    """This many rows are remembered, since a garbled channel looks likely one time in four."""

    def __init__(self, width: int) -> None:
        self.earlier = History(self.LATELY, (width,), fill=0.0)

    def push(self, readings: Array) -> Mask:
        size = np.abs(readings)
        # What lies between is the rounding error of a true zero.
        minute = ((size > 0) & (size < 1e-18)) | ((size > 1e-12) & (size < 1e-7))
        garbled: Mask = minute | (size > 1e10)
        lately = self.earlier.windows(garbled).any(axis=1)
        if garbled.any() or lately.any():
            count = garbled.sum(axis=1, keepdims=True)
            odd = (size < TINY) | (size > 500)
            garbled |= (((count >= 2) | lately) & odd & (size > 0)) | (lately & (count > 0))
        return garbled


class Dropouts(Stream):
    """A lost laser target, or a lost link to the gauges, reads as exact zeros in all at once."""

    NEAR_ZERO = 2.0
    """A channel that was last seen within this many mm may really be at zero."""

    def __init__(self) -> None:
        self.distance = Hold(1, start=np.inf)

    def push(self, readings: Array) -> Mask:
        """Return (rows, 1)."""
        if readings.shape[1] < 2:
            return np.zeros((len(readings), 1), dtype=bool)
        distance = np.fmax.reduce(np.abs(readings), axis=1, keepdims=True)
        zeros = distance == 0
        lost: Mask = zeros & (
            self.distance.push(np.where(zeros, np.nan, distance)) > self.NEAR_ZERO
        )
        return lost


class Zeros(Stream):
    """A sensor that falls to exactly zero, from further than it moves at once, is cut off."""

    CHANCE = 3
    """So many readings of whole millimetres are now and then at zero together."""

    def __init__(self, width: int) -> None:
        self.before, self.lost = Previous(width), Latch(width)

    def push(self, readings: Array, far: Array) -> Mask:
        """More zeros than chance gives are all lost, if one falls from anywhere but near zero."""
        zero, before = readings == 0, np.abs(self.before.push(readings))
        together = (zero & (before > Dropouts.NEAR_ZERO)).any(axis=1, keepdims=True) & (
            zero.sum(axis=1, keepdims=True) > self.CHANCE
        )
        fell = zero & ((before > far) | (together & np.isfinite(far)))
        lost: Mask = self.lost.push(fell, np.abs(readings) > 0) & zero
        return lost


class Metres(Stream):
    """Finds lengths in metres where millimetres are due, in all of a kind or in one alone."""

    def __init__(self, width: int, patience: int, *, stated: bool) -> None:
        self.patience, self.stated = patience, stated
        """A channel may stay tiny for `patience` steps. `stated` says that its unit is given."""
        self.before, self.tiny, self.metres = Previous(width), Tally(width), Latch(width)
        self.seen_mm, self.in_tenths = Latch(1), Tally(width)

    def push(self, readings: Array, counted: Mask) -> Mask:
        size, before = np.abs(readings), self.before.push(readings)
        tiny, last = size < TINY, np.abs(before)
        tenths, plain = shown_to(1, readings), size >= TINY
        fine = tiny & ~tenths
        coarse = self.in_tenths.push(plain & tenths, plain & ~tenths) >= 3 * self.patience
        in_mm = np.asarray(plain.any(axis=1))[:, None]
        seen_mm = self.seen_mm.push(in_mm, in_mm)
        # A shield that is on its axis reads as little, but no display shows it more finely.
        finer = tiny & ~shown_to(2, readings) & counted[:, None]
        lasting = self.tiny.push(finer, size >= TINY / 2) >= self.patience
        if not (fine.any() or self.metres.held.last.any()):
            return fine
        count = tiny.sum(axis=1, keepdims=True)
        all_tiny = ~in_mm & (count >= 2) & (2 * fine.sum(axis=1, keepdims=True) >= count)
        largest, last_largest = (
            np.fmax.reduce(each, axis=1, keepdims=True) for each in (size, last)
        )
        from_the_start = ~seen_mm & (largest < TINY / 2) & (not self.stated)
        together = all_tiny & ((last_largest > 10 * largest) | from_the_start)
        fell = fine & (last > 5) & (size < last / 100) & (np.abs(1000 * readings - before) < last)
        stays = (lasting & (seen_mm | (not self.stated))) | (fine & coarse)
        leapt = size > 30 * last
        rose = leapt & (((size >= 0.1) & ~fine) | ((leapt & plain).sum(axis=1, keepdims=True) >= 2))
        return self.metres.push(fell | (tiny & (stays | together)), rose | (size > 2 * TINY))


class Rescaling(Stream):
    """Finds some deviations all changing at once by one ratio, as to cm or tenths of a mm."""

    SMALL, LEAST, VAST = 3.0, 8.0, 150.0
    """A deviation under the first many mm shows no ratio, a fall counts only from above the second,
    and the third is more than a shield is often off its axis."""

    POWERS = np.log10([10, 25.4, 100, 1000])
    """These are the logarithms of the ratios of cm, inches, dm and m to mm."""
    CLOSE = 6.0
    """One plane may reach its axis by chance, so each deviation must fit within this many mm."""
    ROUGH = 3.0
    """Two deviations seldom move by this many cm from one row to the next, so they are in mm."""

    def __init__(self, width: int, *, one_plane: bool) -> None:
        self.one_plane = one_plane
        self.before, self.power = Previous(width), np.zeros(1)
        self.rise = np.zeros(width)
        """This is the last leap up that was taken for movement. It may be undone."""
        self.grown = np.zeros(1, dtype=bool)
        """It is true if a ratio fitted that leap, so that the same ratio may undo it."""
        self.certain = np.zeros(1, dtype=bool)
        """It is true if the last fall fitted its ratio too well to be a return to the axis."""

    def push(self, deviations: Array, explained: Mask) -> Array:
        """Return (rows, 1): what takes each row to the unit that the log had before.

        No change begins at a row whose leap is `explained`, as by a gap in the log.
        """
        powers = np.full((len(deviations), 1), self.power[0])
        deviations = np.where(np.abs(deviations) > IMPOSSIBLE, np.nan, deviations)
        before = self.before.push(deviations)
        both = ~np.isnan(deviations + before)
        now, then = np.where(both, deviations, 0.0), np.where(both, before, 0.0)
        size, last = (np.abs(each).max(axis=1, initial=1e-12) for each in (now, then))
        leaps = ((size > 3 * last) | (last > 3 * size)) & (both.sum(axis=1) >= 2)
        rough = ((np.abs(now - then) > self.ROUGH).sum(axis=1) >= 2) & ~explained
        for row in np.flatnonzero(leaps | rough):
            if not leaps[row]:
                if self.power > 0 and not self.certain:
                    self.power, powers[row:] = np.zeros(1), 0.0
                continue
            if explained[row] and not self.power:
                continue
            self._leap(now[row], then[row], size[row], last[row])
            powers[row:] = self.power
        return np.asarray(10**powers)

    def _leap(self, now: Array, then: Array, size: float, last: float) -> None:
        ratio = np.log10(last / size)
        power = np.sign(ratio) * self.POWERS[np.abs(self.POWERS - abs(ratio)).argmin()]
        miss = np.abs(10**power * now - then)
        fits = miss.max() < 0.4 * last
        if self.power * (last - size) < 0:
            # A spike leaves the other deviations as they were.
            all_moved = np.mean(np.abs(now - then) >= np.abs(then) / 2) >= 0.6
            self.power = self.power * (not all_moved)
        elif size > last:
            # A wrong reflector throws one plane as far, so every deviation must fit.
            fits &= np.mean(miss <= np.abs(now - then)) >= 0.75
            if fits and size > self.VAST and last > TINY and not self.one_plane:
                self.power = self.power + power
            elif size > self.LEAST:
                grown = fits or self._has_shrunk(then, now, 10**-power)
                self.rise, self.grown = now - then, np.array([grown])
        else:
            shrunk = size < self.VAST / 10 and self._has_shrunk(now, then, 10**power)
            undone = norm(now - then + self.rise) < norm(self.rise) / 2
            if undone or (shrunk and self.grown):
                self.rise, self.grown = np.zeros_like(now), np.zeros(1, dtype=bool)
            elif shrunk:
                self.power, self.certain = self.power + power, np.array([fits or _finer(now, then)])

    def _has_shrunk(self, now: Array, then: Array, factor: float) -> bool:
        """No shield returns to its axis at once, with head and tail lying as they did."""
        size, last, miss = (np.abs(each).max() for each in (now, then, factor * now - then))
        if self.one_plane:
            return bool(last > max(2 * self.LEAST, 5 * size) and miss < self.CLOSE)
        fell = (np.abs(then) < self.SMALL) | (np.abs(now) < np.abs(then) / 2)
        alike = now @ then > 0.7 * norm(now) * norm(then)
        if last > max(self.LEAST, 5 * size) and alike and fell.all():
            return True
        # Nearer the axis it takes a close fit, or one more decimal place than before.
        telling = miss < last / 4 or _finer(now, then)
        return bool(last > self.SMALL and np.count_nonzero(then) >= 4 and telling)


def _finer(now: Array, then: Array) -> bool:
    """Tell whether readings in tenths have gained one more decimal place."""
    return bool(
        shown_to(1, then).all() and shown_to(2, now).all() and shown_to(1, now).mean() < 0.5
    )


class Megapascals(Stream):
    """Finds jack pressures in MPa where bar is due, in all the groups or in one alone."""

    def __init__(self, width: int, *, stated: bool) -> None:
        self.before, self.seen_bar = Previous(width), Latch(1)
        self.seen_bar.held.last[:] = stated
        self.all_groups, self.one_group = Latch(1), Latch(width)

    def push(self, pressures: Array, balanced: Mask) -> Mask:
        """`pressures` are NaN where the machine stands, since they then fall away.

        A group that falls at a row where the thrust is `balanced` has been let down to steer.
        """
        before = self.before.push(pressures)
        mean, last = (each.mean(axis=1, keepdims=True) for each in (pressures, before))
        in_bar = mean >= CLEARLY_BAR
        fell = last > 6 * mean
        low = (mean < LEAST_PRESSURE) & (mean > 0) & (fell | ~self.seen_bar.push(in_bar, in_bar))
        alone = (before > 8 * pressures) & (before < 12.5 * pressures) & (last < 1.5 * mean)
        return self.all_groups.push(low, in_bar | (mean > 4 * last)) | self.one_group.push(
            alone & ~balanced[:, None], (pressures > 4 * before) | (pressures >= CLEARLY_BAR)
        )
