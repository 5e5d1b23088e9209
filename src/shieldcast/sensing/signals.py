"""Checks of a channel against its own past, and against the channels that it must agree with."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shieldcast.arrays import Array, Indices, Mask, shortest_turn
from shieldcast.sensing.motion import Movement
from shieldcast.streaming import History, Latch, Previous, Schedule, Streak, Stream, Tally


class ChannelGroup(NamedTuple):
    """Channels that can stick together, as when they come from one instrument."""

    members: Sequence[int]
    least: float
    """This many repeats are always allowed."""
    followers: Sequence[int] = ()
    """These channels are taken to be stuck with the members, if they repeat too."""
    standing: bool = False
    """If it is true, repeats count at a standstill too."""
    most: float = np.inf
    """This many repeats are never allowed, even in a log that has often been stuck."""


class Freezes(Stream):
    """Finds a group of channels that repeats for longer than its own record can explain.

    How long a sound sensor repeats depends on its resolution, on how often it is read, and on the
    ground. So the length allowed grows with the mean length of the runs that the group has been in.
    """

    def __init__(self, groups: Sequence[ChannelGroup], *, sampled: bool) -> None:
        self.columns = sorted({at for each in groups for at in (*each.members, *each.followers)})
        """`push` takes these columns."""
        width = len(self.columns)
        self.members, self.reach = np.zeros((2, width, len(groups)))
        for at, group in enumerate(groups):
            self.members[np.searchsorted(self.columns, group.members), at] = 1
            self.reach[np.searchsorted(self.columns, [*group.members, *group.followers]), at] = 1
        self.least = np.array([group.least for group in groups])
        self.most = np.array([group.most for group in groups])
        self.standing = np.array([group.standing for group in groups], dtype=bool)
        # Chosen on the first 1,000 rings of ZJ, and on simulator seeds below 10.
        self.multiple, self.power, self.memory = (30, 0.72, 2000) if sampled else (17, 1.0, 100)
        self.weight = np.full(len(groups), 10.0)
        self.usual = (20.0 if sampled else 0.3) / self.members.sum(axis=0) ** 3
        self.pending, self.was_long = np.zeros((2, len(groups))), Latch(len(groups))
        self.schedule = Schedule(256 if sampled else 16)
        self.before, self.runs, self.own_runs = Previous(width), Tally(len(groups)), Tally(width)
        self.frozen = np.zeros(width, dtype=bool)
        self.repeats = np.zeros(width)

    def push(self, readings: Array, movement: Movement) -> tuple[Mask, Array]:
        """Return which readings are frozen, and for how many advancing ticks each has repeated."""
        tick = movement.tick
        value, frozen, repeats = self.before.held.last[None], self.frozen[None], self.repeats[None]
        if tick.any():
            ticked, advancing = readings[tick], movement.advancing[tick, None]
            before = self.before.push(ticked)
            same, differs = ticked == before, np.abs(ticked - before) > 0
            counted = (advancing | self.standing) & (~np.isnan(ticked) @ self.members > 0)
            runs = self.runs.push(counted & (same @ self.members > 0), differs @ self.members > 0)
            stuck = (self._too_long(runs, counted) @ self.reach.T > 0) & ~differs
            value = np.concatenate((value, np.where(np.isnan(ticked), before, ticked)))
            frozen = np.concatenate((frozen, stuck))
            repeats = np.concatenate((repeats, self.own_runs.push(same & advancing, differs)))
            self.frozen, self.repeats = frozen[-1], repeats[-1]
        latest = np.add.accumulate(tick, dtype=np.int64)
        unchanged = readings == value[latest]
        return frozen[latest] & unchanged, repeats[latest] * unchanged

    def _too_long(self, runs: Array, counted: Mask) -> Mask:
        long = np.empty(runs.shape, dtype=bool)
        for span, period in self.schedule.split(len(runs)):
            allowed = np.minimum(self.least + self.multiple * self.usual**self.power, self.most)
            long[span] = self.was_long.push(runs[span] >= allowed, runs[span] == 0)
            # A freeze is left out of the mean, or it would make freezes look normal.
            sound = counted[span] & ~long[span]
            self.pending = self.pending + np.add.reduce((runs[span] * sound, sound), axis=1)
            if period:
                total, count = self.pending
                self.usual = (self.weight * self.usual + total) / (self.weight + count)
                self.weight = np.minimum(self.weight + count, self.memory)
                self.pending = np.zeros(self.pending.shape)
        return long


class Spikes(Stream):
    """A reading far from recent ones is held back until enough others bear it out."""

    MULTIPLE, USUAL_OF = 25.0, 50
    """Far means this many times the mean movement of this many ticks, kept within limits."""
    RINGS = 5
    """A reading from further back, as before a gap in the log, says nothing against a new one."""

    def __init__(self, limits: Array, is_angle: Mask, *, sampled: bool) -> None:
        """`limits` is (2, channels): the least and the most that counts as far."""
        self.limits, self.is_angle = limits, is_angle
        self.window, self.support = (16, 5) if sampled else (5, 2)
        self.earlier = History(self.USUAL_OF, is_angle.shape)
        self.rings = History(self.USUAL_OF)
        self.before, self.calm = Previous(len(is_angle)), Streak(len(is_angle))

    def push(self, readings: Array, tick: Mask, ring: Array) -> Mask:
        ticked, least = readings[tick], self.limits[0]
        before, calm = self.before.held.last[None], self.calm.count[None]
        earlier, rings = self.earlier.push(ticked), self.rings.push(ring[tick])
        if len(ticked):
            held = self.before.push(ticked)
            calm = np.concatenate((calm, self.calm.push(~(np.abs(ticked - held) > least / 2))))
            before = np.concatenate((held, self.before.held.last[None]))
        seen = np.add.accumulate(tick, dtype=np.int64) - tick
        # Only a reading at or soon after a leap can be a spike, and those are few.
        spikes: Mask = (np.abs(readings - before[seen]) > least / 2) | (calm[seen] < self.window)
        rows, at = np.nonzero(spikes)
        if len(rows):
            window = seen[rows, None] + np.arange(self.USUAL_OF)
            long_ago = ring[rows, None] - rings[window] > self.RINGS
            past = earlier[window, at[:, None]]
            past[:, -self.window :][long_ago[:, -self.window :]] = np.nan
            spikes[rows, at] = self._unsupported(readings[rows, at], past, at)
        return spikes

    def _unsupported(self, readings: Array, past: Array, at: Indices) -> Mask:
        def apart(change: Array) -> Array:
            return np.abs(np.where(self.is_angle[at, None], shortest_turn(change), change))

        least, most = self.limits[:, at, None]
        moves = np.minimum(apart(np.diff(past)), least)
        usual = np.nansum(moves, axis=1) / np.maximum((moves >= 0).sum(axis=1), 1)
        reach = np.clip(self.MULTIPLE * usual[:, None], least, most)
        distance = apart(past[:, -self.window :] - readings[:, None])
        near, far = (distance <= reach).sum(axis=1), (distance > reach).sum(axis=1)
        unsupported: Mask = (near < self.support) & (near < far)
        return unsupported


class Agreement(Stream):
    """Watches a residual that physics keeps steady, such as thrust less the jacks' forces.

    If it steps, and one channel's own step accounts for that, the channel is doubted until the
    residual steps back, or is back after a gap. Where the residual is rough, the doubt also `fades`
    as it wanders back.
    """

    USUAL_OF = 5

    def __init__(self, least: Array, *, fades: bool) -> None:
        self.fades, self.least = fades, least
        """A channel is blamed for no smaller step of the residual than its `least`."""
        self.earlier = History(self.USUAL_OF)
        self.doubt = np.zeros(3)
        """This holds the doubted channel, the residual before its step, and that step, or else
        zeros."""
        self.faded = np.zeros(len(least))
        """This holds the step of each channel whose doubt has faded. It may yet step back."""

    def push(self, residual: Array, moves: Array, vouched: Mask) -> Mask:
        """`moves` is (rows, channels): what each one's change adds to the residual.

        A doubt also ends at a row that the user has `vouched` for.
        """
        doubted = np.zeros(moves.shape, dtype=bool)
        joined = self.earlier.push(residual)
        step = residual - joined[self.USUAL_OF - 1 : -1]
        steps = np.flatnonzero(np.abs(step) > self.least.min())
        start = self._last_out(doubted, residual, moves, step, vouched, 0)
        for row in steps.tolist():
            blamed = int(np.argmax(np.abs(np.nan_to_num(moves[row]))))
            usual = np.nanmedian(joined[row : row + self.USUAL_OF])
            size = min(abs(step[row]), abs(residual[row] - usual))
            alone = np.abs(moves[row]).sum() - abs(moves[row, blamed]) < 0.75 * size
            explains = abs(moves[row, blamed] - step[row]) < 0.5 * size
            if row >= start and size > self.least[blamed] and alone and explains:
                undone, self.faded[blamed] = abs(self.faded[blamed] + step[row]) < 0.3 * size, 0
                if undone:
                    continue
                self.doubt = np.array([blamed, usual, size * np.sign(step[row])])
                start = self._last_out(doubted, residual, moves, step, vouched, row)
        return doubted

    def _last_out(
        self, doubted: Mask, residual: Array, moves: Array, step: Array, vouched: Mask, start: int
    ) -> int:
        """Mark the rows that the present doubt lasts for, and return where another may begin."""
        blamed, usual, size = self.doubt
        if not size:
            return start
        near = np.abs(residual[start:] - usual) < abs(size) / 2
        steps_back = (step[start:] / size < -0.7) & (moves[start:, int(blamed)] / size < -0.5)
        ended = steps_back | (near & np.isnan(step[start:])) | vouched[start:]
        back = ended | (near & self.fades)
        end = start + (int(back.argmax()) if back.any() else len(back))
        doubted[start:end, int(blamed)] = True
        if back.any():
            self.doubt, self.faded[int(blamed)] = np.zeros(3), size * (not ended[end - start])
        return end + 1


class Drift(Stream):
    """Gives how far each channel's reference has moved since the channel itself last changed."""

    def __init__(self, width: int) -> None:
        self.start, self.before = Previous(width), Previous(width)

    def push(self, references: Array, repeats: Array, leap: float) -> Array:
        """A reference that moves by more than `leap` at once is itself in doubt, and gives NaN."""
        moved = references - self.start.push(np.where(repeats == 0, references, np.nan))
        steady = np.abs(references - self.before.push(references)) <= leap
        return np.where(steady & (repeats >= 2), np.abs(moved), np.nan)
