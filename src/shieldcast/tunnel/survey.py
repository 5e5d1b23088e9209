"""Turns survey tables into readings of uplift, with an account of each one left out.

Whether a reading is accepted, and what its row holds, never depends on one taken later.

A row is checked before it may replace another, so one that is left out replaces nothing.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers.kinds import with_ring_numbers
from shieldcast.readers.mapping import Mapped
from shieldcast.readers.table import cite, with_places
from shieldcast.settings.schema import DriveSettings, SurveySettings
from shieldcast.tunnel import survey_checks
from shieldcast.tunnel.survey_checks import SAME, SheetArrival

Outcome = Literal["used", "waiting", "doubted", "left out"]

ring, uplift, time, shield_ring = map(pl.col, ("ring", "uplift", "time", "shield_ring"))
elevation, built = pl.col("elevation"), pl.col("built_elevation")

MOMENT = {
    "clock": pl.when(time.is_not_null()).then(2).otherwise(shield_ring.is_not_null()),
    "moment": pl.coalesce(time.dt.epoch("ms"), shield_ring, ring),
}
"""A reading is dated by the best clock that it has. Only one clock's moments compare."""

OF_CENTRE = pl.col("survey").is_not_null().alias("of_centre")
"""A fitted centre comes with its survey's number. Its elevation compares only with a centre's."""

RING = pl.format("ring {}", ring)
figure, order, accepted = map(pl.col, ("figure", "order", "accepted"))

UNBUILT_READINGS, UNBUILT_RINGS = 3, 5
"""A round with so many readings of rings so far ahead of the shield is another tunnel's."""

ACCEPT = "If the file is right, add its name to survey.accepted in drive.toml."
OFFSET = "Check it, and survey.ring_offset in drive.toml."

COLUMNS = ("ring", "uplift", "time", "shield_ring", "partial", "source")
FIGURES = ("uplift", "elevation", "built_elevation", "shield_ring")


def cited(findings: pl.DataFrame) -> list[str]:
    each = findings.group_by("finding", maintain_order=True)
    return [note for (finding,), rows in each for note in cite(rows, pl.col("detail"), finding)]


class SurveyFilter:
    """The rows that are still readings, and the findings on the rest."""

    def __init__(self, rows: pl.DataFrame, settings: SurveySettings) -> None:
        """A row that gives only an as-built elevation has no `figure`."""
        self.settings = settings
        self.offered = self.rows = self._kept = rows.with_columns(
            pl.when(uplift.is_null()).then(elevation),
            figure=pl.coalesce(uplift, elevation).round(6),
            **MOMENT,
        ).filter(figure.is_not_null() | (built.is_not_null() & time.is_null()))
        self._remarks: list[str] = []
        self.findings = _findings(self.rows.clear(), RING, "", "used")

    def run(self, arrived: Sequence[SheetArrival], log: pl.DataFrame) -> None:
        self.keep_readings()
        self.set_aside(survey_checks.set_aside(self.rows, arrived))
        self.check_against(log)
        self.check_units()
        self.set_aside(survey_checks.suspect(self.rows, self._tried, self.settings))
        self.measure()
        self._kept, self.rows = self.rows, self.rows.remove("datum")

    @property
    def notes(self) -> list[str]:
        """Say nothing of a row that a later file has put right, or that only repeats another."""
        if self.findings.is_empty():
            return self._remarks
        standing = self._kept.group_by(SAME).agg(standing=order.max())
        findings = self.findings.join(
            standing, on=SAME, how="left", nulls_equal=True, maintain_order="left"
        )
        repeated = (order > order.min().over(*SAME, figure, "finding")) & ring.is_not_null()
        return self._remarks + cited(findings.remove((order < pl.col("standing")) | repeated))

    def in_use(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return those of the `offered` rows that stand, or that repeat one that does."""
        rows = rows.join(self.findings.remove(outcome="used"), on="id", how="anti")
        standing = rows.join(self._kept, on=[*SAME, "figure"], how="semi", nulls_equal=True)
        return pl.concat([standing, rows.filter(figure.is_null())])

    def note(
        self, where: pl.Expr, finding: str, detail: pl.Expr = RING, outcome: Outcome = "used"
    ) -> int:
        """Record a finding on some rows, and return how many they are."""
        if (found := self.rows.filter(where)).height:
            self.findings = self.findings.vstack(_findings(found, detail, finding, outcome))
        return found.height

    def drop(
        self, where: pl.Expr, finding: str, detail: pl.Expr = RING, outcome: Outcome = "left out"
    ) -> None:
        if self.note(where, finding, detail, outcome):
            self.rows = self.rows.remove(where)

    def doubt(self, where: pl.Expr, finding: str, detail: pl.Expr = RING) -> None:
        self.drop(where & ~accepted, f"{finding} {ACCEPT}", detail, "doubted")

    def set_aside(self, doubts: Iterable[tuple[pl.Series, str]]) -> None:
        for ids, finding in doubts:
            self.doubt(pl.col("id").is_in(ids.implode()), finding)

    def keep_readings(self) -> None:
        """Leave out rows with no ring or no moment."""
        self.drop(ring.is_null(), "left out, as the ring number is missing or cannot be read.")
        self.drop(
            pl.col("date_lost") & figure.is_not_null(),
            "left out, as the date is missing or cannot be read.",
        )
        self.drop(
            shield_ring != shield_ring.round(),
            "left out. The shield's ring is a fraction, so the row was interpolated, not read.",
        )
        self.rows = _in_order(self.rows)

    def check_against(self, log: pl.DataFrame) -> None:
        """Leave out readings of rings not yet built, and find the `shield` ring by the clock."""
        self.drop(
            shield_ring < ring,
            f"left out, as the shield had not yet built that ring. {OFFSET}",
            pl.format("ring {}, shield at {}", ring, shield_ring.cast(pl.Int64)),
        )
        self.rows = self.rows.with_columns(shield=pl.lit(None, pl.Int64))
        if "ring" not in log.columns:
            self._remarks.append(
                "The survey's rings are not checked until a log with rings is imported."
            )
            return
        rings = log["ring"].drop_nulls().unique().sort()
        if "time" in log.columns:
            self._check_times(log)
        self.drop(
            ~ring.is_between(rings[0], rings[-1]),
            f"left out until the log, which runs from ring {rings[0]} to {rings[-1]}, has that "
            "ring. If the surveyor numbers rings otherwise, set survey.ring_offset in drive.toml.",
            outcome="waiting",
        )
        self.note(
            ~ring.is_in(rings.implode()) & figure.is_not_null(),
            "the log skips that ring, but it must have been built, so the reading is used.",
        )

    def _check_times(self, log: pl.DataFrame) -> None:
        begun = log.group_by("ring").agg(time.min()).drop_nulls().sort("ring")
        if begun.is_empty():
            return

        def begun_by(moment: pl.Expr) -> pl.Series:
            moments = self.rows.select(moment).to_series()
            return begun["time"].cum_max().search_sorted(moments, "right").cast(pl.Int64)

        rings, last = begun["ring"], begun["ring"][-1]
        at = rings.search_sorted(self.rows["ring"], side="right").cast(pl.Int64) - 1
        # A date alone is given the benefit of the doubt: it may mean that day's first minute.
        then = begun_by(pl.when("date_only").then(time.dt.truncate("1d")).otherwise(time))
        coming = pl.concat([rings, pl.Series([last + 1])]).gather(begun_by(time))
        self.rows = self.rows.with_columns(
            begun=begun["time"].gather(at.set(at < 0, None)),
            shield=pl.when(time.is_not_null()).then(rings.gather((then - 1).clip(0))),
            # A ring earlier still, so that one stray number in the log contradicts nothing.
            least=pl.when(time.is_not_null() & (then > 1)).then(rings.gather((then - 2).clip(0))),
            coming=pl.when(time <= log["time"].max()).then(coming),
        )
        lead, margin = ring - pl.col("coming"), survey_checks.AHEAD_RINGS
        self.doubt(
            (lead >= UNBUILT_RINGS).sum().over(order, time) >= UNBUILT_READINGS,
            "left out, as it looks like another tunnel's: the same round has rings that were not "
            f"yet built on that date. {OFFSET}",
        )
        self.drop(
            (time < pl.col("begun")) | ((ring > last) & (lead > 0)),
            f"left out, as it is dated before its ring was built. {OFFSET}",
            pl.when(ring > last)
            .then(RING)
            .otherwise(pl.format("ring {}, begun {}", ring, pl.col("begun").dt.to_string("%F %R"))),
        )
        self.doubt(
            (shield_ring < pl.col("least") - margin) | (shield_ring > pl.col("coming") + margin),
            f"left out, as the log has the shield elsewhere on that date. {OFFSET}",
            pl.format("ring {}, shield at {}, not {}", ring, shield_ring.cast(pl.Int64), "shield"),
        )

    def check_units(self) -> None:
        """In a file that is mostly 1,000 times too large, the smallest readings look sound."""
        file, large = (order, "clock"), uplift.abs() > self.settings.largest
        balance = pl.when(large).then(1).when(uplift != 0).then(-1).otherwise(0)
        so_far = pl.col("balance").last().over(*file, pl.when(pl.col("clock") > 0).then("moment"))
        self.rows = self.rows.with_columns(balance=balance.cum_sum().over(file))
        self.doubt((so_far > 1) & ~large & uplift.is_not_null(), survey_checks.SCALED_FILE)

    def measure(self) -> None:
        """Leave one version of each reading, with its uplift. A `datum` is no reading itself."""
        as_built = built.filter(figure.is_null()).sort_by(order.filter(figure.is_null())).last()
        self.rows = self.rows.with_columns(
            pl.coalesce(built, as_built.over(ring, OF_CENTRE))
        ).drop_nulls("figure")
        self.correct()
        self.subtract_elevations()
        self.check_sizes()

    def _tried(self, rows: pl.DataFrame) -> pl.DataFrame:
        trial = SurveyFilter(_in_order(rows), self.settings)
        trial.measure()
        return trial.rows

    def correct(self) -> None:
        """Let a later file's value for a ring and moment stand in place of an earlier file's."""
        self.rows = self.rows.with_columns(
            *(each.forward_fill().over(SAME) for each in (shield_ring, built)),
            newest=order == order.max().over(SAME),
        )
        self.note(
            built != built.shift().over(SAME),
            "its as-built elevation is used as a correction of an earlier one.",
        )
        standing = pl.col("standing")
        self.rows = self.rows.with_columns(
            *(each.last().over(*SAME, figure) for each in (shield_ring, built)),
            standing=pl.col("newest").any().over(*SAME, figure),
        ).with_columns(was=pl.when(~standing).then(figure).forward_fill().over(SAME))
        self.rows = self.rows.filter("standing").unique(
            [*SAME, "figure"], keep="first", maintain_order=True
        )
        self.note(
            pl.col("was").is_not_null(),
            "used as a correction of an earlier file. The drive keeps the original.",
            pl.format("ring {}: {} in place of {}", ring, figure, "was"),
        )
        self.note(
            ~pl.struct(SAME).is_first_distinct(),
            "the file has another value for the same ring and moment. Both are used.",
        )

    def subtract_elevations(self) -> None:
        """Measure from the as-built elevation or, failing that, from the ring's first reading."""
        levels = self.rows.with_row_index().drop_nulls("elevation")
        slipped = levels.remove(OF_CENTRE).filter(
            survey_checks.elevation_slipped(elevation).over("clock")
        )
        self.drop(
            pl.int_range(pl.len()).is_in(slipped["index"].cast(pl.Int64).implode()),
            "left out, as the elevation is off by a factor of 1,000. Correct its unit.",
            pl.format("ring {}: {} m", ring, elevation),
        )
        series = ("ring", "clock", OF_CENTRE)
        self.rows = self.rows.with_columns(built.forward_fill().over(series))
        from_first = elevation.is_not_null() & built.is_null()
        behind = pl.coalesce(shield_ring, "shield") - ring
        first, lag = (each.filter(from_first).first().over(series) for each in (elevation, behind))
        late = (lag > self.settings.partial_rings).fill_null(True)
        self.rows = self.rows.with_columns(
            uplift=pl.coalesce(uplift, (1000 * (elevation - pl.coalesce(built, first))).round(6)),
            partial=pl.col("partial") | (from_first & late),
            datum=from_first & (from_first.cum_sum().over(series) == 1),
        )
        if count := self.rows["datum"].sum():
            self._remarks.append(
                f"Rings with no as-built elevation ({count:,}) are measured from their first "
                "reading, which is then no reading of uplift itself."
            )
        self.note(
            pl.col("datum") & pl.col("partial"),
            f"the ring was first read more than {self.settings.partial_rings} rings behind the "
            "shield, or nothing shows how far, so its uplift is partial: it lacks the early rise. "
            "To have all of it, add a column of as-built elevations.",
        )

    def check_sizes(self) -> None:
        size = pl.format("ring {}: {} mm", ring, uplift)
        self.drop(
            uplift.abs() > self.settings.largest,
            "left out, as it looks off by a factor of 1,000, or is measured from a wrong "
            "elevation. Correct it or, if it is true, raise survey.largest in drive.toml.",
            size,
        )
        slipped = [
            row
            for part in self.rows.remove("datum").partition_by("clock")
            for row in part["id"].filter(
                survey_checks.in_metres(*part.select("ring", "moment", "uplift").to_numpy().T)
            )
        ]
        self.drop(
            pl.col("id").is_in(slipped) & elevation.is_null(),
            "left out, as it looks off by a factor of 1,000, as if in metres. Correct it.",
            size,
        )


def _findings(rows: pl.DataFrame, detail: pl.Expr, finding: str, outcome: Outcome) -> pl.DataFrame:
    placed = ("id", "order", "file", "place", *SAME, "figure")
    return rows.select(*placed, detail=detail, finding=pl.lit(finding), outcome=pl.lit(outcome))


def _in_order(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.sort(*MOMENT, "ring", "survey", "order", "id")


@dataclass(frozen=True)
class SurveyTally:
    """What became of some files' readings."""

    rows: pl.DataFrame
    used: int
    waiting: int
    """These wait until the log has their rings."""
    doubted: int
    """These are set aside, unless their file is accepted."""
    notes: list[str]
    """These say why readings were left out."""


@dataclass(frozen=True)
class Survey:
    """The accepted readings of uplift, and notes on those that were left out or corrected."""

    readings: pl.DataFrame
    notes: list[str]
    checked: SurveyFilter = field(repr=False)

    def tally(self, orders: Sequence[int]) -> SurveyTally:
        """Account for the tables at these places in the manifest."""
        own = pl.col("order").is_in(orders)
        rows, findings = self.checked.offered.filter(own), self.checked.findings.filter(own)
        outcomes = findings["outcome"].to_list()
        return SurveyTally(
            rows,
            used=self.checked.in_use(rows).height,
            waiting=outcomes.count("waiting"),
            doubted=outcomes.count("doubted"),
            notes=cited(findings.remove(outcome="used")),
        )


def is_accepted(name: str, settings: SurveySettings) -> bool:
    """Tell whether the user vouches for a table, by its own name or that of its file or folder."""
    return any(re.search(rf"(^|/){re.escape(each)}($|/|, )", name) for each in settings.accepted)


def read_survey(
    tables: Sequence[Mapped],
    arrived: Sequence[SheetArrival],
    centres: pl.DataFrame,
    log: pl.DataFrame,
    settings: DriveSettings,
) -> Survey:
    """Return the readings of surveys, of logs with an uplift column, and of rings' `centres`."""
    parts = [
        surveyed_rows(each, order, settings.survey.ring_offset)
        for order, each in enumerate(tables)
        if each.kind == "survey" or {"ring", "uplift"} <= set(each.frame.columns)
    ]
    if (again := centres.filter(ring.is_duplicated())).height:
        when = ("ring", "time", "date_only", "shield_ring")
        parts.append(again.select(*when, "elevation", "file", "place", "order", "survey"))
    schema: dict[str, pl.DataType | type[pl.DataType]] = {
        "ring": pl.Int64,
        "time": clock_of(parts, log, settings.log.time_zone),
        **dict.fromkeys(FIGURES, pl.Float64),
        **dict.fromkeys(("partial", "date_only", "date_lost"), pl.Boolean),
        **dict.fromkeys(("file", "place"), pl.String),
        "order": pl.Int32,
        "survey": pl.UInt32,
    }
    rows = pl.concat([pl.DataFrame(schema=schema), *parts], how="diagonal").with_row_index("id")
    accepted = [name for name in rows["file"].unique() if is_accepted(name, settings.survey)]
    checked = SurveyFilter(
        rows.with_columns(accepted=pl.col("file").is_in(accepted)), settings.survey
    )
    if parts:
        checked.run(arrived, log)
    readings = checked.rows.with_columns(
        shield_ring.cast(pl.Int64),
        pl.col("partial").fill_null(False),
        source=pl.format("{}, {}", "file", "place"),
    )
    in_order = readings.sort("time", "shield_ring", "ring", maintain_order=True)
    return Survey(in_order.select(COLUMNS), checked.notes, checked)


def surveyed_rows(mapped: Mapped, order: int, offset: int) -> pl.DataFrame:
    """Return a surveyor's table by the logger's ring numbers, with each row's place and time."""
    frame = with_places(mapped.frame, mapped.table, order)
    if mapped.kind == "log":
        # A log's times are those of building, and its ring numbers the logger's own.
        wanted = ("ring", "uplift", "shield_ring", "file", "place", "order")
        return frame.select(name for name in wanted if name in frame.columns)
    stated = {"ring", "time"} & set(frame.columns)
    frame = with_ring_numbers(frame) if mapped.kind == "ring-points" else frame
    for name in stated:
        blank = mapped.blank(name)
        if name == "time" and "shield_ring" in frame.columns:
            blank &= frame["shield_ring"].is_null()
        if blank.head(2).to_list() == [False, True]:  # Merged cells, written once for each block.
            frame = frame.with_columns(pl.col(name).first().over((~blank).cum_sum()))
    if "time" in frame.columns:
        date_only = time == time.dt.truncate("1d")
        unplaced = shield_ring.is_null() if "shield_ring" in frame.columns else pl.lit(True)
        below_a_date = time.is_not_null().cum_max()
        frame = frame.with_columns(
            pl.when(date_only)
            .then(time.dt.offset_by("1d") - pl.duration(seconds=1))
            .otherwise(time),
            date_only=date_only,
            date_lost=time.is_null() & unplaced & (below_a_date | ~mapped.blank("time")),
        )
    return frame.with_columns(
        pl.selectors.by_name("ring", "shield_ring", require_all=False) + offset
    )


def clock_of(parts: Sequence[pl.DataFrame], log: pl.DataFrame, zone: str | None) -> pl.DataType:
    clocks = {part["time"].dtype: part["file"][0] for part in parts if "time" in part.columns}
    if "time" in log.columns:
        clocks[log["time"].dtype] = "the log"
    if len(clocks) > 1:
        raise InputError(
            f"Of {' and '.join(clocks.values())}, one gives its offset from UTC and one does not. "
            "Give the site's time zone, as in --time-zone Europe/Berlin."
        )
    return next(iter(clocks), pl.Datetime("us", zone))
