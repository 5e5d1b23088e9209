"""The causal response of the shield to its jacks and its articulation, identified from its log.

The lead is the head's deviation less the tail's. In each plane, from one station to the next:

    change of the lead = b · (the thrust's centre, here and at the two stations before)
                         + c · articulation - the axis's own turn - leak · lead + disturbance
    change of the tail = share · lead + swing · (change of the lead) + disturbance

What the jacks, the joint and the axis add is the forced turn. The leak is the ground's
restoring pull.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from shieldcast.arrays import Array
from shieldcast.channels import PLANES
from shieldcast.priors import PriorPart
from shieldcast.sensing.layout import USUAL_LENGTH, USUAL_RING
from shieldcast.settings.schema import DriveSettings
from shieldcast.steering.identification import ArxModel, gain_prior, gain_statistics, slow_mean
from shieldcast.steering.track import Track, delayed, held
from shieldcast.tunnel.alignment import DesignAxis

FITTED_STATIONS, MEMORY_STATIONS = 1500, 700
"""The coefficients are fitted to this many stations, whose weight falls by e over the second."""
SLOW_RINGS = 25
"""This is the time constant of a disturbance's slow mean."""
FEWEST_RINGS = 30
JACK_LAGS = 3
AXIS, JOINT, LEAK = JACK_LAGS, slice(JACK_LAGS + 1, JACK_LAGS + 3), JACK_LAGS + 3
"""These are the places of the turning equation's other coefficients."""
MOST_LEAK = 0.15
SWING = (-0.6, -0.2)
"""A shield pivots near its middle, so its tail swings out by this much of a turn."""
SIGNIFICANT = 4.0
"""A gain is pinned down at this many standard errors from zero: within about half, at worst."""

GAIN_DRIFT = 0.25
"""The ground ahead may change the gain by this share."""
USUAL_GAIN, LEAST_GAIN = -60.0, -8.0
"""Shields turn by about this many mm of lead a ring for each radius, and by at least the second."""
SPRING_BACK = 0.5
"""Real logs show part of a turn springing back. Plans count on this share of that."""


@dataclass(frozen=True)
class PlaneResponse:
    """How the shield turns in one plane.

    Attributes
    ----------
    plane : {"horizontal", "vertical"}
        Right and up are positive.
    per_ring : float
        The mm of head less tail gained in each ring, with the thrust 0.1 jack circle radii further
        that way, before any of it springs back. A shield turns away from its thrust, so this
        should be negative.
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
        Whether the gain is known well enough to advise pressures.
    leak : float
        The share of head less tail that the ground takes back in each ring.
    sign : {"shown", "open", "refuted"}
        Whether the log shows that the shield turns away from its thrust, cannot yet tell, or shows
        that it does not.
    """

    plane: str
    per_ring: float
    gain: float | None
    error: float
    lag: float
    articulation: float | None
    bias: float
    pinned_down: bool
    leak: float
    sign: Literal["shown", "open", "refuted"]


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
        cls,
        stations: Track,
        spacing: float,
        settings: DriveSettings,
        route: DesignAxis | None,
        prior: PriorPart,
    ) -> Self:
        machine, stations = settings.machine, stations[-FITTED_STATIONS:]
        route = route if np.isfinite(stations.face[-1]) else None
        # A passive joint follows the turn, and without the axis a set one only cancels its curve.
        steered = settings.steering.articulation and np.isfinite(stations.articulation).mean() > 0.5
        sizes = machine.ring_width or USUAL_RING, machine.face_to_tail or USUAL_LENGTH
        sized = bool(machine.ring_width and machine.face_to_tail)
        blank = cls(stations, spacing, *sizes, sized, route, bool(route and steered))

        def fitted(inputs: Array, output: Array, priors: Array) -> tuple[ArxModel, ...]:
            by_plane = zip(inputs.swapaxes(0, 1), output.T, priors, strict=True)
            slow = SLOW_RINGS / spacing
            return tuple(ArxModel.fit(*each, slow, MEMORY_STATIONS) for each in by_plane)

        step, share = blank.step, blank.step / blank.length
        lead, turn = delayed(stations.lead), stations.lead - delayed(stations.lead)
        others = [
            (-1.0, 0.1 if blank.articulated else 0.5),
            *[(0.9 * step, 0.3 * step)] * 2,
            (-0.03 * spacing, 0.02 * spacing),
        ]

        def with_jacks(jacks: Array) -> tuple[ArxModel, ...]:
            inputs = np.concatenate((blank.inputs(stations), lead[..., None]), axis=-1)
            return fitted(inputs, turn, np.concatenate((jacks, [np.transpose(others)] * 2), -1))

        vague = [[0.0], [5 * abs(USUAL_GAIN) * spacing]]
        following = [(share, (0.15 if sized else 0.5) * share), (-0.3, 0.4)]
        alone = replace(
            blank,
            turning=with_jacks(np.tile(vague, (len(PLANES), 1, JACK_LAGS))),
            following=fitted(
                np.stack((lead, turn), axis=-1),
                stations.tail - delayed(stations.tail),
                np.array([np.transpose(following)] * 2),
            ),
        )
        jack_prior = gain_prior(prior, spacing, step * blank.length) if sized else None
        if jack_prior is None or not alone._agrees_with(jack_prior):
            return alone
        return replace(alone, turning=with_jacks(jack_prior), has_prior=True)

    def sufficient_statistics(self) -> PriorPart:
        """Return this drive's sufficient statistics for a prior: none, unless it is pinned down."""
        jacks = self.coefficients[:, :JACK_LAGS]
        if not (self.sized and self.pinned_down and (jacks.sum(axis=1) < 0).all()):
            return {}
        return gain_statistics(jacks, self.spacing, self.step * self.length)

    def _agrees_with(self, jack_prior: Array) -> bool:
        """Only the drive's own log can show that the jacks are mapped the right way round."""
        for model, (mean, std) in zip(self.turning, jack_prior, strict=True):
            total, variance = _gain(model, JACK_LAGS)
            conflicts = (total - mean.sum()) ** 2 > 9 * (variance + std @ std)
            if total > -2 * math.sqrt(variance) or conflicts:
                return False
        return True

    @property
    def step(self) -> float:
        """Stations are this many metres apart."""
        return self.spacing * self.ring_width

    @property
    def rings(self) -> float:
        """It was fitted to this many rings."""
        return self.turning[0].rows * self.spacing

    @property
    def pinned_down(self) -> bool:
        return all(plane.pinned_down for plane in self.planes)

    @cached_property
    def coefficients(self) -> Array:
        """These are the turning equation's, by plane."""
        return np.array([model.coefficients for model in self.turning])

    @cached_property
    def planes(self) -> list[PlaneResponse]:
        stations = self.stations
        turn = stations.lead - delayed(stations.lead)
        forced = (self.inputs(stations) * self.coefficients[:, :LEAK]).sum(axis=-1)
        pulls = slow_mean(turn - forced, SLOW_RINGS / self.spacing)[-1]
        return [self._plane(at, pull) for at, pull in enumerate(pulls)]

    def _plane(self, at: int, pull: float) -> PlaneResponse:
        model = self.turning[at]
        jacks, total = model.coefficients[:JACK_LAGS], _gain(model, JACK_LAGS)[0]
        peak, variance = _peak_gain(model)
        error, doubt = math.sqrt(variance) / abs(peak), 2 * math.sqrt(variance)
        enough = model.rows * self.spacing >= FEWEST_RINGS / (1 + self.has_prior)
        refuted = enough and peak - doubt > LEAST_GAIN * self.spacing
        return PlaneResponse(
            plane=PLANES[at],
            per_ring=0.1 * peak / self.spacing,
            gain=-peak / self.step / self.length if self.sized else None,
            error=error,
            # Means over stations spread even an instant response over two of them.
            lag=self.spacing * float(jacks @ np.arange(JACK_LAGS) / peak - 0.5),
            articulation=float(model.coefficients[JOINT].sum()) / (2 * self.step)
            if self.articulated
            else None,
            bias=float(-pull / total),
            pinned_down=enough and not refuted and peak < 0 and error < 1 / SIGNIFICANT,
            leak=float(self.dynamics[at, 0]) / self.spacing,
            sign="refuted" if refuted else "shown" if enough and peak + doubt < 0 else "open",
        )

    @cached_property
    def uncertainty(self) -> Array:
        """By plane, the gain ahead has this standard deviation, as a share of it."""
        errors: Array = np.hypot(GAIN_DRIFT, [min(plane.error, 0.5) for plane in self.planes])
        return errors

    @cached_property
    def dynamics(self) -> Array:
        """The shape is (planes, 3): the leak, the share and the swing of one station."""
        leak = np.clip(-self.coefficients[:, LEAK], 0, MOST_LEAK * self.spacing)
        share, swing = np.transpose([model.coefficients for model in self.following])
        rigid = self.step / self.length
        return np.column_stack((leak, share.clip(rigid / 2, 2 * rigid), swing.clip(*SWING)))

    @cached_property
    def jacks(self) -> Array:
        """The shape is (planes, lags): the mm of turn that plans count on for each radius.

        A gain that is not pinned down is drawn towards the usual one. It then gives a direction.
        """
        step_response = self.coefficients[:, :JACK_LAGS].cumsum(axis=1).clip(max=0)
        peak = np.minimum.accumulate(step_response, axis=1)
        step_response = peak + SPRING_BACK * (step_response - peak)
        for at, model in enumerate(self.turning):
            if not self.planes[at].pinned_down:
                (own, variance), usual = _peak_gain(model), USUAL_GAIN * self.spacing
                weight = 1 / (1 + variance / (usual / 2) ** 2)
                step_response[at] = min(usual + weight * (own - usual), usual / 4)
        jacks: Array = np.diff(step_response, axis=1, prepend=0)
        return jacks

    def axis_turns(self, face: Array) -> Array:
        """Return the mm of head less tail that the axis's own curve takes over each station."""
        if self.route is None:
            return np.zeros((*face.shape, len(PLANES)))
        middle = face - self.step / 2
        return self.step * (self.route.heading(middle) - self.route.heading(middle - self.length))

    def inputs(self, stations: Track) -> Array:
        """Return (stations, planes, inputs): all that forces a turn into each station."""
        jacks = [delayed(stations.centre, lag) for lag in range(JACK_LAGS)]
        joint = stations.articulation if self.articulated else np.zeros((len(stations), 2))
        return np.stack((*jacks, self.axis_turns(stations.face), joint, delayed(joint)), axis=-1)

    def forced(self, stations: Track, centres: Array) -> Array:
        """Return the forced turn into each station, with the thrust at (stations, ..., planes)."""
        geometry = self.by_geometry(held(stations.face), held(stations.articulation))
        forced: Array = self.by_jacks(centres) + geometry.reshape(-1, *[1] * (centres.ndim - 2), 2)
        return np.nan_to_num(forced)

    def by_jacks(self, centres: Array) -> Array:
        """Return the turn that the thrust forces at each station. Stations come first."""
        rows = np.arange(len(centres))
        lagged = np.stack([centres[(rows - lag).clip(0)] for lag in range(JACK_LAGS)], axis=-1)
        return np.asarray(np.vecdot(lagged, self.jacks))

    def by_geometry(self, faces: Array, articulation: Array) -> Array:
        """Return the turn that the axis's curve and the joint force at each station."""
        turn: Array = self.coefficients[:, AXIS] * self.axis_turns(faces)
        if self.articulated:
            now, before = self.coefficients[:, JOINT].T
            turn += now * articulation + before * np.vstack((articulation[:1], articulation[:-1]))
        return turn


def _gain(turning: ArxModel, lags: int) -> tuple[float, float]:
    """Return the sum of the jacks' first coefficients, which is never zero, and its variance."""
    total = float(turning.coefficients[:lags].sum()) or 1e-12
    return total, float(turning.covariance[:lags, :lags].sum())


def _peak_gain(turning: ArxModel) -> tuple[float, float]:
    """Return the step response where it is surest to be furthest from zero, and its variance."""
    steps = (_gain(turning, lags) for lags in range(1, JACK_LAGS + 1))
    return max(steps, key=lambda each: abs(each[0]) - math.sqrt(each[1]))
