"""What a drive's record allows: pressures, only a direction, or nothing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shieldcast.arrays import Array
from shieldcast.channels import PLANES, label
from shieldcast.errors import NotEnoughDataError
from shieldcast.phrases import Phrase
from shieldcast.settings.schema import Tolerance
from shieldcast.steering.controls import Controls
from shieldcast.steering.planner import Manoeuvre, Planner, line_ahead
from shieldcast.steering.prediction import PathModel, PathOrigin
from shieldcast.steering.response import PlaneResponse
from shieldcast.steering.situation import Situation
from shieldcast.steering.tuning import Record, tuned
from shieldcast.tunnel.alignment import TargetLine

FEWEST_RINGS = 15
"""The filter needs this many rings to tell which way the shield should be steered."""
BLOCKED = 0.25
"""A move is blocked if the limits allow less than this share of it."""


@dataclass(frozen=True)
class Direction:
    """Advice that is only a way to shift the thrust, in radii, and why it is no more."""

    move: Array
    reason: str


@dataclass(frozen=True)
class Controller:
    """The planner, as it has been fitted and tuned on a run of stations."""

    planner: Planner
    why_no_pressures: str | None
    """This says why the record supports only a direction, if it does."""
    tolerance: Tolerance

    @classmethod
    def learn(cls, situation: Situation, controls: Controls) -> Self:
        """Fit it, or raise `NotEnoughDataError` where the record supports no advice at all."""
        response, layout = situation.response, situation.jack_layout
        if response.stations.sound.sum() * response.spacing < FEWEST_RINGS:
            raise NotEnoughDataError(
                Phrase("It needs at least {fewest} rings of sound readings.", fewest=FEWEST_RINGS)
            )
        if layout.state == "disagrees":
            raise NotEnoughDataError(layout.sentence)
        for plane in response.planes:
            if plane.sign == "refuted":
                raise NotEnoughDataError(_no_response(plane))
        planner, record = tuned(PathModel.fit(response), controls)
        # A direction is given by the clock, so it holds even if the groups are numbered wrongly.
        return cls(
            planner,
            situation.jacks_in_doubt or _why_no_pressures(record),
            situation.settings.tolerance,
        )

    def advise(
        self, origin: PathOrigin, controls: Controls, target: TargetLine
    ) -> Manoeuvre | Direction:
        """Advise, or raise `UnsolvedError` if the solver does not converge."""
        if not (reason := self.why_no_pressures):
            manoeuvre = self.planner.plan(origin, controls, target)
            if not (reason := self._why_out_of_reach(manoeuvre, origin, controls, target)):
                return manoeuvre
        return Direction(self.planner.wanted(origin, controls, target), reason)

    def _why_out_of_reach(
        self, plan: Manoeuvre, origin: PathOrigin, controls: Controls, target: TargetLine
    ) -> str | None:
        """Say so if the crews' usual range would lose the line. Only the site may widen it."""
        usual = [key for key in ("pressure", "eccentricity") if not getattr(controls.rule, key)]
        if not (held_by := [key for key in usual if key in plan.binding]):
            return None
        line = line_ahead(self.planner.predictor, target)[: len(plan.advised)]
        off = np.abs(plan.advised - line).max(axis=-1)
        cautions = [self.tolerance.plane(plane).cautions for plane in PLANES]
        if not (off[-1] > np.maximum(off[0], np.abs(cautions).min(axis=1))).any():
            return None
        wanted = self.planner.wanted(origin, controls, target)
        made = controls.centre_of(plan.pressures) - controls.centre
        if made @ wanted >= BLOCKED * (wanted @ wanted):
            return None
        return Phrase(
            "Holding the line takes a more uneven thrust than the crews have usually used. If that "
            "is safe, set steering.{key} in drive.toml.",
            key=held_by[0],
        )


def _why_no_pressures(record: Record | None) -> str | None:
    if record is None:
        return Phrase(
            "The log does not pin down how strongly the shield answers its jacks. That takes 30 "
            "rings or more in which the pressures were changed now and then."
        )
    if not record.shows_gain:
        return Phrase(
            "Replayed on the last {rings:.0f} rings, advised pressures did no better than the "
            "crews: {advice:.1f} mm against {crews:.1f}.",
            rings=record.rings,
            advice=record.advice,
            crews=record.crews,
        )
    return None


def _no_response(plane: PlaneResponse) -> str:
    if plane.per_ring > 0 and plane.error < 0.5:
        return Phrase(
            "In the {plane} plane the shield seems to turn towards its thrust, which no "
            "shield does. Check machine.jack_clock and the deviations' signs in drive.toml.",
            plane=label(plane.plane),
        )
    return Phrase(
        "In the {plane} plane the shield has not answered its jacks at all. Check that the "
        "pressures in the log are those of the thrust jacks.",
        plane=label(plane.plane),
    )
