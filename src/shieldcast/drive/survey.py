"""Turns survey tables into readings of uplift, with an account of each one left out.

Whether a reading is accepted, and what its row holds, never depends on one taken later.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from shieldcast.drive.citing import with_places
from shieldcast.drive.settings import DriveSettings, SurveySettings
from shieldcast.drive.sheets import SheetArrival
from shieldcast.drive.sieve import Sieve, cited
from shieldcast.errors import InputError
from shieldcast.readers.log import Mapped
from shieldcast.readers.ring_points import with_ring_numbers

COLUMNS = ("ring", "uplift", "time", "shield_ring", "partial", "source")
FIGURES = ("uplift", "elevation", "built_elevation", "shield_ring")

ring, time, shield_ring = map(pl.col, ("ring", "time", "shield_ring"))


@dataclass(frozen=True)
class SurveyTally:
    """What became of some files' readings."""

    rows: pl.DataFrame
    used: int
    waiting: int
    """Until the log has their rings."""
    doubted: int
    """Set aside, unless their file is accepted."""
    notes: list[str]
    """On those left out."""


@dataclass(frozen=True)
class Survey:
    readings: pl.DataFrame
    notes: list[str]
    sieve: Sieve = field(repr=False)

    def tally(self, orders: Sequence[int]) -> SurveyTally:
        """Account for the tables at these places in the manifest."""
        own = pl.col("order").is_in(orders)
        rows, findings = self.sieve.offered.filter(own), self.sieve.findings.filter(own)
        outcomes = findings["outcome"].to_list()
        return SurveyTally(
            rows,
            used=self.sieve.in_use(rows).height,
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
    sieve = Sieve(rows.with_columns(accepted=pl.col("file").is_in(accepted)), settings.survey)
    if parts:
        sieve.run(arrived, log)
    readings = sieve.rows.with_columns(
        shield_ring.cast(pl.Int64),
        pl.col("partial").fill_null(False),
        source=pl.format("{}, {}", "file", "place"),
    )
    in_order = readings.sort("time", "shield_ring", "ring", maintain_order=True)
    return Survey(in_order.select(COLUMNS), sieve.notes, sieve)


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
