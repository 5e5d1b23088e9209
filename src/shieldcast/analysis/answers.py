"""One drive at one ring: what is believed, the forecasts, the target line and the advice.

The report, the terminal, Python, HTTP and the live jobs all ask here, so they give one answer.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from shieldcast.analysis.results import (
    Assessment,
    RingTarget,
    TailPath,
    TargetSummary,
)
from shieldcast.arrays import Array
from shieldcast.attitude import findings, fitted
from shieldcast.attitude.backtest import Backtest, Replay, replay
from shieldcast.attitude.explanation import Explanation, explain
from shieldcast.attitude.features import KnownPressures
from shieldcast.attitude.findings import Quality
from shieldcast.attitude.problem import ForecastProblem
from shieldcast.attitude.tracker import Tracker
from shieldcast.channels import PLANES
from shieldcast.drive.store import Drive
from shieldcast.errors import NotEnoughDataError
from shieldcast.phrases import Phrase
from shieldcast.scoring.metrics import Trust
from shieldcast.sensing.drives import judged, review, row_count
from shieldcast.sensing.layout import Pressures
from shieldcast.sensing.present import Present
from shieldcast.sensing.record import JudgedTunnel
from shieldcast.settings.schema import DriveSettings
from shieldcast.steering.advice import LearnedResponse, SteeringAdvice
from shieldcast.steering.backtest import REPLAYED_RINGS, SteeringBacktest
from shieldcast.steering.instructions import PanelUnit
from shieldcast.steering.situation import Situation, jack_groups
from shieldcast.tasks import Progress, silent
from shieldcast.tunnel.alignment import TargetLine
from shieldcast.tunnel.rings import Rings, by_ring, within
from shieldcast.tunnel.target import Targeting, Uplifts
from shieldcast.uplift import walk_forward
from shieldcast.uplift.advice import UpliftAdvice, UpliftSummary
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.uplift.grouting import GroutPlan, WhatIf
from shieldcast.uplift.walk_forward import WalkForward


@dataclass(frozen=True)
class Analysis:
    """The answers about one drive. Each is worked out once, when it is first asked for."""

    drive: Drive
    rings: Rings = (None, None)
    """Scores begin at the first of these rings, and nothing after the last is known."""
    progress: Progress = silent
    overridden: DriveSettings | None = None
    """These settings take the place of the drive's own."""
    own_model: object | None = None
    """A researcher's model takes the place of the one that the settings name."""
    to_be_saved: bool = False
    """It is true for a drive that is about to be saved, and so may have no folder yet."""

    @property
    def settings(self) -> DriveSettings:
        return self.overridden or self.drive.settings

    @cached_property
    def tunnel(self) -> JudgedTunnel:
        return judged(self.drive)

    @cached_property
    def present(self) -> Present:
        return self.tunnel.judged.until(self.rings[1]).present

    @cached_property
    def problem(self) -> ForecastProblem:
        """The attitude is forecast from the whole log, as it is live."""
        return ForecastProblem(
            self.tunnel,
            self.settings,
            progress=self.progress,
            prior=self.drive.prior,
            own_model=self.own_model,
            prior_given=self.drive.given_prior is not None,
            models=self.drive.models,
        )

    @cached_property
    def held_out(self) -> ForecastProblem:
        """The attitude is forecast with the rings that will be scored held out of training."""
        return replace(self.problem, rings=self.rings)

    def tracker(self, plan: Sequence[Pressures] = ()) -> Tracker:
        """Return a tracker that has seen the log, and knows the target line."""
        if plan:
            return self.aimed(self.replay(KnownPressures(plan)).tracker)
        return self.aimed(fitted.follow(self.problem))

    def kept_tracker(self, models: Path, *, afresh: bool) -> Tracker:
        """Return the tracker of a model version that is saved in a folder of its own."""
        return fitted.follow(replace(self.problem, afresh=afresh, models=models))

    def replay(self, plan: KnownPressures | None = None) -> Replay:
        return replay(replace(self.held_out, plan=plan))

    def attitude_explanation(self, models: Path | None = None) -> Explanation:
        """Explain the drive's own model, or the version that is saved in the folder `models`."""
        return explain(replace(self.held_out, models=models or self.drive.models))

    def aimed(self, tracker: Tracker) -> Tracker:
        tracker.target = self.target or TargetLine()
        return tracker

    def walk_forward(self) -> WalkForward:
        """Return the uplift's walk-forward evaluation, before any ring of it has been run."""
        return WalkForward(
            self.tunnel,
            self.settings,
            self.rings[1],
            prior=self.drive.prior,
            target_rules=self.drive.target_history.rules,
            models=self._models_folder if self.to_be_saved else self.drive.models,
            own_model=self.own_model,
        )

    @cached_property
    def walk(self) -> WalkForward:
        return walk_forward.follow(self.walk_forward(), self.progress)

    @cached_property
    def uplift(self) -> UpliftAdvice:
        return UpliftAdvice.of(self.walk)

    def uplift_explanation(self, span: Rings, ring: int | None) -> UpliftExplanation:
        return UpliftExplanation.of(self.walk, span, ring)

    def grout_settings(self) -> dict[str, float]:
        """Return the grouting as it is now, by channel."""
        return GroutPlan(self.walk.fused, self.walk.last, self.settings.grout).present

    def grouting(self, settings: Mapping[str, float]) -> WhatIf:
        return WhatIf.of(self.walk, settings)

    @cached_property
    def targeting(self) -> Targeting:
        tunnel, rules = self.tunnel, self.drive.target_history.rules
        return Targeting.of(
            tunnel, self.settings, tunnel.judged.believed, tunnel.cadence, rules, self.rings[1]
        )

    @cached_property
    def target(self) -> TargetLine | None:
        """The target line is None where nothing gives one, and the shield steers by the axis."""
        return self.targeting.line(self._advised_uplifts)

    @cached_property
    def _advised_uplifts(self) -> Uplifts | None:
        if self.settings.uplift.confirmed and self.tunnel.survey.height:
            with suppress(NotEnoughDataError):
                if coming := self.uplift.rings:
                    return self.walk.expected(ring.forecast for ring in coming)
        return None

    def target_summary(self) -> TargetSummary:
        """Return the target line up to where it stops moving, with what is set and who set it."""
        line, history = self.target or TargetLine(), self.drive.target_history
        own, now = self.settings.steering.own_line, self.targeting.ring
        ahead = range(max(len(line.heights), len(line.offsets)))
        rings = [None] if now is None else [now + each for each in ahead]
        notes = [*self.targeting.notes]
        if self.drive.on_disk and own != history.own_line:
            notes.append(
                Phrase(
                    "The line was edited in drive.toml by hand. That is journalled when the drive "
                    "is next changed or served."
                )
            )
        targets = [RingTarget(ring, **line.at(ring)) for ring in rings]
        return TargetSummary(self.tunnel.simulated, own, targets, notes, history.changes)

    @cached_property
    def situation(self) -> Situation:
        return Situation.of(self.tunnel, (None, self.rings[1]), self.drive.prior)

    @cached_property
    def _aimed_situation(self) -> Situation:
        return self.situation.aimed(self._past_target)

    @cached_property
    def panel(self) -> PanelUnit:
        return PanelUnit.of(self.settings, jack_groups(self.tunnel.log))

    def pressures(self) -> dict[str, float]:
        """Return each jack group's pressure as it is now, in bar."""
        now = self.situation.controls().pressures.tolist()
        return dict(zip(self.situation.jacks, now, strict=True))

    def steering(self, plan: Sequence[Pressures] = ()) -> SteeringAdvice:
        """Return the advice or, with a `plan`, what would come of those pressures."""
        situation = self._aimed_situation
        return SteeringAdvice.of(situation, self.target, plan, simulated=self.tunnel.simulated)

    @cached_property
    def steering_backtest(self) -> SteeringBacktest:
        """The advice is replayed over the chosen rings, or else over the last hundred."""
        first, last = self.rings
        if first is None and self.present.ring is not None:
            first = self.present.ring - REPLAYED_RINGS + 1
        situation = Situation.of(self.tunnel, (first, last), self.drive.prior, with_past=True)
        situation = situation.aimed(self._past_target)
        return SteeringBacktest.of(situation, first, self.progress, simulated=self.tunnel.simulated)

    def _past_target(self, rings: Array) -> Array:
        """Return the target line at some rings, in mm right and up. It holds where they are NaN."""
        targeting = self.targeting
        rings = np.nan_to_num(rings, nan=targeting.ring or 0)
        lines = (targeting.in_plane(plane, self._advised_uplifts) for plane in PLANES)
        return np.column_stack([np.interp(rings, targeting.rings, line) for line in lines])

    def response(self) -> LearnedResponse:
        """Return the shield's response to its jacks, as these rings alone show it."""
        situation = Situation.of(self.tunnel, self.rings, self.drive.prior)
        return LearnedResponse.of(situation, simulated=self.tunnel.simulated)

    def assess(self) -> Assessment:
        """Return all that the drive allows to be said, and what it lacks for the rest."""
        drive, tunnel = self.drive, self.tunnel
        doubts = tunnel.judged.until(self.rings[1]).doubts
        notes = [*review(drive), *self.targeting.notes]
        found = Assessment(tunnel.name, tunnel.simulated, self.rings, notes, doubts, self.present)
        lacks = []
        for with_part in (self._with_uplift, self._with_attitude, self._with_steering):
            try:
                found = with_part(found)
            except NotEnoughDataError as lack:
                lacks.append(lack)
        if not (found.outlook or found.uplift):
            raise lacks[1 if tunnel.has_attitude else 0]
        limits = [*found.limits, *(lack.args[0] for lack in lacks)]
        return replace(
            self._with_steering_backtest(found),
            limits=limits,
            actions=findings.beside_advice(found.actions) if _steers(found) else found.actions,
            heights=self._heights(found.uplift),
            offsets=self._offsets(),
        )

    def save_models(self, assessment: Assessment) -> None:
        """Save what an assessment has fitted, once its drive is saved, for later commands."""
        if assessment.backtest:
            made = assessment.backtest.replay
            fitted.keep(self.tunnel, self._models_folder, made.tracker, made.steps, made.made)
        if assessment.uplift:
            walk_forward.keep(self.walk)

    @property
    def _models_folder(self) -> Path:
        return self.drive.folder / "models"

    def _with_uplift(self, found: Assessment) -> Assessment:
        uplift = UpliftSummary.of(self.walk, self.uplift, self.rings[0])
        return replace(found, uplift=uplift, trust={"uplift": uplift.trust})

    def _with_attitude(self, found: Assessment) -> Assessment:
        if not self.tunnel.has_attitude:
            raise NotEnoughDataError(
                Phrase("The log has no attitude channel, so attitude is not forecast.")
            )
        replayed = self.replay()
        outlook = self.aimed(replayed.tracker).outlook(self.present)
        backtest = Backtest.of(replayed)
        log = within(self.tunnel.log, self.rings)
        quality = Quality.of(replayed.steps[replayed.covered], replayed.tracker.layout, log)
        trust = {group: findings.trust(backtest, each) for group, each in backtest.groups.items()}
        return replace(
            found,
            limits=quality.limits,
            trust=trust | found.trust,
            actions=findings.actions(outlook),
            fallback=findings.fallback(outlook),
            outlook=outlook,
            backtest=backtest,
            quality=replace(quality, rows=row_count(self.drive, *self.rings)),
        )

    def _with_steering(self, found: Assessment) -> Assessment:
        advice = self.steering()
        return replace(found, steering=advice, jack_layout=self._aimed_situation.jack_layout)

    def _with_steering_backtest(self, found: Assessment) -> Assessment:
        if not jack_groups(self.tunnel.log):
            return found
        try:
            backtest = self.steering_backtest
        except NotEnoughDataError as lack:
            return replace(found, trust=found.trust | {"steering": Trust("unproven", lack.args[0])})
        trust = found.trust | {"steering": backtest.trust}
        return replace(found, trust=trust, steering_backtest=backtest)

    def _heights(self, uplift: UpliftSummary | None) -> TailPath | None:
        tunnel, table = self.tunnel, self._tail_and_target("vertical")
        built = within(tunnel.built_rings, self.rings).unique("ring", keep="last")
        built = built.select("ring", built="vertical").drop_nulls()
        if table is None or not (uplift or built.height or "target" in table):
            return None
        parts = [table, *[built] * bool(built.height)]
        if uplift:
            so_far = self.walk.fused.table[: self.walk.last + 1]
            risen = pl.Series(self.walk.actual[: so_far.height], nan_to_null=True)
            ends = so_far.select("ring", tail_plus_uplift=pl.col("tail_vertical") + risen)
            parts.append(within(ends, self.rings).join(built, on="ring", how="anti"))
        table = pl.concat([part.cast({"ring": pl.Int64}) for part in parts], how="align")
        return TailPath(table, tunnel.settings.tolerance.plane("vertical"))

    def _offsets(self) -> TailPath | None:
        table = self._tail_and_target("horizontal")
        if table is None or "target" not in table:
            return None
        return TailPath(table, self.settings.tolerance.plane("horizontal"))

    def _tail_and_target(self, plane: str) -> pl.DataFrame | None:
        """Return each ring's `tail` in a plane, with the `target` line if anything gives one."""
        tunnel, channel, targeting = self.tunnel, f"tail_{plane}", self.targeting
        if not {"ring", channel} <= set(tunnel.log.columns):
            return None
        tail = by_ring(within(tunnel.judged.believed, self.rings), tunnel.cadence, [channel])
        tail = tail.select(pl.col("ring").cast(pl.Int64), tail=channel).drop_nulls()
        if tail.is_empty():
            return None
        table = tail.select(pl.int_range(pl.min("ring"), pl.max("ring") + 1).alias("ring"))
        table = table.join(tail, on="ring", how="left", maintain_order="left")
        uplifts = self._advised_uplifts if plane == "vertical" else None
        if not (uplifts or any(rule.sets(plane) for _, rule in targeting.rules)):
            return table
        line = pl.DataFrame({"ring": targeting.rings, "target": targeting.in_plane(plane, uplifts)})
        return table.join(line, on="ring", how="left", maintain_order="left")


def _steers(found: Assessment) -> bool:
    """Tell whether the crew is advised to change the pressures, to turn, or to leave the axis."""
    if found.steering and found.steering.answer in ("change", "direction"):
        return True
    return bool(found.uplift and any(round(ring.offset) for ring in found.uplift.advice.rings))
