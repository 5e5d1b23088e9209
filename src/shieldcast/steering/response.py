"""The causal response of the shield to its jacks and its articulation, identified from its log.

The lead is the head's deviation less the tail's. In each plane, from one station to the next:

    change of the lead = b · (the thrust's centre, here and at the two stations before)
                         + c · articulation - the axis's own turn + disturbance
    change of the tail = share · lead + swing · (change of the lead) + disturbance

The first disturbance is the ground's pull, and the second is the shield crabbing sideways.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from shieldcast.arrays import Array, Indices, Mask
from shieldcast.channels import PLANES
from shieldcast.priors import PriorPart
from shieldcast.sensing.layout import USUAL_LENGTH, USUAL_RING
from shieldcast.settings.schema import DriveSettings
from shieldcast.steering.identification import ArxModel, gain_prior, gain_statistics
from shieldcast.steering.track import Track
from shieldcast.tunnel.alignment import DesignAxis

FITTED_RINGS, RECENT_RINGS = 400, 100
"""The coefficients are fitted to the last 400 rings, and the disturbances to the last 100."""
SLOW_RINGS = 25
"""This is the time constant of a disturbance's slow mean."""
FEWEST_RINGS = 30
JACK_LAGS = 3
LENGTHS_AHEAD = 1.5
SIGNIFICANT = 4.0
"""A gain is pinned down at this many standard errors from zero: within about half, at worst."""


@dataclass(frozen=True)
class PlaneResponse:
    """How the shield turns in one plane.

    Attributes
    ----------
    plane : {"horizontal", "vertical"}
        Right and up are positive.
    per_ring : float
        The mm of head less tail gained in each ring, with the thrust 0.1 jack circle radii further
        that way. A shield turns away from its thrust, so this should be negative.
    gain : float or None
        The same in mm/m of turn for each metre and radius, positive away from the thrust. It is
        None unless the ring width and the shield's length are set.
    error : float
        The standard error of either, as a share of it.
    lag : float
        The rings from a change of pressure to the turn. Below zero, part of the turn springs back.
    articulation : float or None
        The share of its bent shape's curvature that the shield follows, if the joint is steered.
    bias : float
        Where the thrust must now act to hold the line against the ground, in radii.
    pinned_down : bool
        Whether the gain is known well enough to give advice.
    """

    plane: str
    per_ring: float
    gain: float | None
    error: float
    lag: float
    articulation: float | None
    bias: float
    pinned_down: bool


class Paths(NamedTuple):
    """Deviations of (..., stations ahead, planes), in mm."""

    head: Array
    tail: Array
    transient: Array
    """This part of both is a lurch dying away, and is not steering."""


@dataclass(frozen=True)
class Response:
    """The two equations of each plane, as fitted to `stations` that are `spacing` rings apart."""

    stations: Track
    spacing: float
    ring_width: float
    length: float
    sized: bool
    """This tells whether the ring width and the shield's length, in m, are the machine's own."""
    route: DesignAxis | None
    articulated: bool
    turning: tuple[ArxModel, ...] = ()
    following: tuple[ArxModel, ...] = ()
    has_prior: bool = False

    @classmethod
    def fit(
        cls, track: Track, settings: DriveSettings, route: DesignAxis | None, prior: PriorPart
    ) -> Self:
        machine, spacing = settings.machine, track.spacing
        stations = track.stations(spacing, round(FITTED_RINGS / spacing))
        route = route if np.isfinite(stations.face[-1]) else None
        # A passive joint follows the turn, and without the axis a set one only cancels its curve.
        steered = settings.steering.articulation and np.isfinite(stations.articulation).mean() > 0.5
        sizes = machine.ring_width or USUAL_RING, machine.face_to_tail or USUAL_LENGTH
        sized = bool(machine.ring_width and machine.face_to_tail)
        blank = cls(stations, spacing, *sizes, sized, route, bool(route and steered))

        step, share = blank.step, blank.step / blank.length
        others = [(-1.0, 0.1 if blank.articulated else 0.5), *[(0.9 * step, 0.3 * step)] * 2]
        following_prior = [(share, (0.15 if sized else 0.5) * share), (-0.3, 0.4)]
        turning, following = blank._tables(stations)

        def fitted(table: tuple[Array, Array], priors: Array) -> tuple[ArxModel, ...]:
            by_plane = zip(*(part.swapaxes(0, 1) for part in table), priors, strict=True)
            slow = SLOW_RINGS / spacing
            return tuple(ArxModel.fit(x, y, each, slow, blank.ahead) for x, y, each in by_plane)

        def with_jacks(jacks: Array) -> tuple[ArxModel, ...]:
            return fitted(turning, np.concatenate((jacks, [np.transpose(others)] * 2), axis=-1))

        alone = replace(
            blank,
            turning=with_jacks(np.tile([[0.0], [1e4]], (len(PLANES), 1, JACK_LAGS))),
            following=fitted(following, np.array([np.transpose(following_prior)] * 2)),
        )
        jack_prior = gain_prior(prior, spacing, step * blank.length) if sized else None
        if jack_prior is None or not alone._agrees_with(jack_prior):
            return alone
        return replace(alone, turning=with_jacks(jack_prior), has_prior=True)

    def sufficient_statistics(self) -> PriorPart:
        """Return this drive's sufficient statistics for a prior: none, unless it is pinned down."""
        if not (self.sized and all(plane.pinned_down for plane in self.planes)):
            return {}
        jacks = np.array([model.coefficients[:JACK_LAGS] for model in self.turning])
        return gain_statistics(jacks, self.spacing, self.step * self.length)

    def _agrees_with(self, jack_prior: Array) -> bool:
        """Only the drive's own log can show that the jacks are mapped the right way round."""
        for model, (mean, std) in zip(self.turning, jack_prior, strict=True):
            total, variance = _total_gain(model)
            conflicts = (total - mean.sum()) ** 2 > 9 * (variance + std @ std)
            if total > -2 * math.sqrt(variance) or conflicts:
                return False
        return True

    @property
    def step(self) -> float:
        """Stations are this many metres apart."""
        return self.spacing * self.ring_width

    @property
    def ahead(self) -> int:
        """This many stations are planned for."""
        return max(math.ceil(LENGTHS_AHEAD * self.length / self.step), 6)

    @cached_property
    def metres(self) -> Array:
        """Each station ahead is this far away."""
        return np.linspace(self.step, self.step * self.ahead, self.ahead)

    @cached_property
    def planes(self) -> list[PlaneResponse]:
        found = []
        (inputs, output), _ = self._tables(self.stations)
        for at, (plane, model) in enumerate(zip(PLANES, self.turning, strict=True)):
            jacks, (total, variance) = model.coefficients[:JACK_LAGS], _total_gain(model)
            error = math.sqrt(variance) / abs(total)
            pull = model.disturbance(inputs[:, at], output[:, at])[0][-1, 0]
            enough = model.rows * self.spacing >= FEWEST_RINGS / (1 + self.has_prior)
            found.append(
                PlaneResponse(
                    plane=plane,
                    per_ring=0.1 * total / self.spacing,
                    gain=-total / self.step / self.length if self.sized else None,
                    error=error,
                    # Means over stations spread even an instant response over two of them.
                    lag=self.spacing * float(jacks @ np.arange(JACK_LAGS) / total - 0.5),
                    articulation=float(model.coefficients[-2:].sum()) / (2 * self.step)
                    if self.articulated
                    else None,
                    bias=float(-pull / total),
                    pinned_down=enough and total < 0 and error < 1 / SIGNIFICANT,
                )
            )
        return found

    def axis_turns(self, face: Array) -> Array:
        """Return the mm of head less tail that the axis's own curve takes over each station."""
        if self.route is None:
            return np.zeros((*face.shape, len(PLANES)))
        middle = face - self.step / 2
        return self.step * (self.route.heading(middle) - self.route.heading(middle - self.length))

    @cached_property
    def usual_lead(self) -> Array:
        """With this lead in mm, by plane, the tail holds its line.

        It is shrunk towards zero, as far as it varies along the drive.
        """
        past, share = self.stations, np.array([model.coefficients[0] for model in self.following])
        share = np.maximum(share, 0.5 * self.step / self.length)
        needed = (past.head - past.tail)[1:] - np.diff(past.tail, axis=0) / share
        needed = needed[np.isfinite(needed).all(axis=1)]
        stretches = np.array([part.mean(axis=0) for part in np.array_split(needed, 6)])
        mean = stretches.mean(axis=0)
        variance = 2 * stretches.var(axis=0, ddof=1) / len(stretches)
        usual: Array = mean * np.maximum(1 - variance / (mean**2 + 1e-9), 0.0)
        return usual

    def faces_ahead(self, face: Array) -> Array:
        """Return the face's distance along the route at each station ahead, in m."""
        return face[..., None] + self.metres

    def paths(self, past: Track, origins: Indices, centre: Array, articulation: Array) -> Paths:
        """Return the paths from some stations, under (origins or plans, ahead, planes) controls."""
        tables = self._tables(past)
        measured = [np.isfinite(inputs.sum(axis=-1) + output) for inputs, output in tables]
        if len(origins) == 1:  # From any earlier station, the far side of a gap is the future.
            tables = self._tables(past.bridged())
        pull, pull_transient = _disturbance(self.turning, *tables[0], measured[0], origins)
        crab, transient = _disturbance(self.following, *tables[1], measured[1], origins)

        def continued(before: Array, after: Array) -> Array:
            start = before[origins[:, None] + np.arange(1 - JACK_LAGS, 1)]
            count = max(len(start), len(after))
            after = np.broadcast_to(after, (count, *after.shape[1:]))
            start = np.where(np.isnan(start), after[:, :1], start)
            return np.concatenate((start, after), axis=1)

        axis = self.axis_turns(past.face), self.axis_turns(self.faces_ahead(past.face[origins]))
        series = (past.centre, centre), axis, (past.articulation, articulation)
        inputs = self._turn_inputs(*(continued(*pair) for pair in series))[:, JACK_LAGS:]
        steered = (inputs * [model.coefficients for model in self.turning]).sum(axis=-1)
        turn = steered + pull + pull_transient
        lead = (past.head - past.tail)[origins, None] + turn.cumsum(axis=1)
        share, swing = np.transpose([model.coefficients for model in self.following])
        moves = share * (lead - turn / 2) + swing * turn + crab + transient
        tail = past.tail[origins, None] + moves.cumsum(axis=1)
        return Paths(tail + lead, tail, transient.cumsum(axis=1))

    def backtest(self, coverage: float) -> tuple[Array, float]:
        """Return (head and tail, ahead, planes) half-widths, and the skill over persistence.

        Both come from the paths under the pressures that were in fact used, from past stations.
        """
        past = self.stations
        origins = np.arange(len(past) // 4, len(past) - self.ahead)
        later = origins[:, None] + np.arange(1, self.ahead + 1)
        made = self.paths(past, origins, past.centre[later], past.articulation[later])
        actual = np.array((past.head[later], past.tail[later]))
        errors = np.abs(np.array(made[:2]) - actual)
        if not np.isfinite(errors).any(axis=1).all():
            return np.full((2, self.ahead, len(PLANES)), np.nan), math.nan
        naive = np.abs(np.array((past.head[origins], past.tail[origins]))[:, :, None] - actual)
        skill = 1 - np.nansum(errors) / (np.nansum(naive + 0 * errors) or np.nan)
        # Paths overlap, so a short log holds few separate errors, and it has been fitted to them.
        inflation = 1 + 2.5 * self.ahead / len(origins)
        return inflation * np.nanquantile(errors, coverage, axis=1), float(skill)

    def _tables(self, past: Track) -> list[tuple[Array, Array]]:
        """Return the inputs and outputs of turning, and then those of following."""
        lead = past.head - past.tail
        turn = lead - _before(lead)
        inputs = self._turn_inputs(past.centre, self.axis_turns(past.face), past.articulation)
        following = np.stack((lead - turn / 2, turn), axis=-1)
        return [(inputs, turn), (following, past.tail - _before(past.tail))]

    def _turn_inputs(self, centre: Array, axis: Array, articulation: Array) -> Array:
        joint = articulation if self.articulated else np.zeros_like(articulation)
        jacks = (_before(centre, lag) for lag in range(JACK_LAGS))
        return np.stack(np.broadcast_arrays(*jacks, axis, joint, _before(joint)), axis=-1)


def _disturbance(
    models: tuple[ArxModel, ...], inputs: Array, output: Array, measured: Mask, origins: Indices
) -> tuple[Array, Array]:
    """Return one equation's slow mean and transient from each origin, with the planes last."""
    by_plane = map(ArxModel.disturbance, models, inputs.swapaxes(0, 1), output.T, measured.T)
    mean, transient = (np.stack(part, axis=-1)[origins] for part in zip(*by_plane, strict=True))
    return mean, transient


def _total_gain(turning: ArxModel) -> tuple[float, float]:
    """Return the sum of the jacks' coefficients, which is never zero, and its variance."""
    total = float(turning.coefficients[:JACK_LAGS].sum()) or 1e-12
    return total, float(turning.covariance[:JACK_LAGS, :JACK_LAGS].sum())


def _before(values: Array, lag: int = 1) -> Array:
    """Delay (..., stations, planes) by some stations."""
    shifted = np.full_like(values, np.nan)
    shifted[..., lag:, :] = values[..., : max(values.shape[-2] - lag, 0), :]
    return shifted
