"""The kinds of table that a drive holds, and how each is told from its content."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from shieldcast.channels import ATTITUDE, GROUND, LEVELS, LOG, family
from shieldcast.errors import InputError
from shieldcast.readers.headers import (
    AXIS_WORDS,
    GROUND_WORDS,
    LOG_WORDS,
    POINT_WORDS,
    SURVEY_WORDS,
    UNITLESS,
    Vocabulary,
    is_bare_letter,
    recognise,
)
from shieldcast.readers.landxml import is_landxml
from shieldcast.readers.mapping import columns_of, in_channels, option, propose
from shieldcast.readers.table import Table
from shieldcast.readers.units import IGNORE, Column

LABEL = r"(?i)^(?:ring|r|第)?[ _]?(-?\d{1,6})(?:环[-_ ]?|[.,\-_/: ])(\w+)$"
"""This matches a ring and a point on it, as in 10.3, R10-3 or 10_L."""

LEAST_HEIGHT = 0.2
"""Points round a ring differ by more than this many metres in level. A ring's uplift is less."""

OUTCOMES = ("uplift", "shield_ring")
"""A log with these is a survey too. They are kept out of the log itself."""

OUTCOME_WORDS = replace(
    SURVEY_WORDS,
    channels=frozenset(OUTCOMES),
    patterns={"uplift": "uplift cumulative? segment|ring?", "shield_ring": "shield ring"},
)

PLAN = ("easting", "northing")
OF_AN_AXIS = {"chainage", "elevation", "axis_elevation", "front_azimuth", "front_pitch"}
"""The other kinds may find these channels, and no more, in a table of axis points."""

MOST_UNKNOWN = 12
"""With more columns unknown, a table is a logger's export, even if its ground is recognised."""


def with_ring_numbers(frame: pl.DataFrame) -> pl.DataFrame:
    """Return points with a `ring` and a `point`, which a label may give where no column does."""
    if "point" not in frame.columns:
        frame = frame.with_columns(point=pl.lit(None, pl.String))
    if "ring" in frame.columns:
        return frame
    parts = pl.col("point").str.normalize("NFKC").str.extract_groups(LABEL).struct
    return frame.with_columns(ring=parts["1"].cast(pl.Int64, strict=False), point=parts["2"])


def go_round_rings(table: Table, lines: Mapping[str, Column]) -> bool:
    """Tell points round each ring from a survey that follows one point on each."""
    wanted = {h: c for h, c in lines.items() if c.channel in ("ring", "point", "elevation")}
    points = with_ring_numbers(in_channels(table, wanted, None))
    ring, level = pl.col("ring"), pl.col("elevation")
    round_it = (level.max() - level.min() > LEAST_HEIGHT) & (level.count() > 2)
    rings = points.group_by(ring.forward_fill()).agg(round_it).drop_nulls()
    return 2 * rings["elevation"].sum() >= max(rings.height, 1)


@dataclass(frozen=True)
class Kind:
    """One kind of table, such as a log or a survey."""

    vocabulary: Vocabulary
    holds: Callable[[set[str]], bool]
    """This tells whether some channels make a table of this kind."""
    needs: str
    """A message says so in these words."""
    example: str
    """A message shows this channel in a `--map` option."""
    also: tuple[str, ...] = ()
    """Such a table may also carry these channels of another kind."""

    def lines(self, known: Mapping[str, Column]) -> dict[str, Column]:
        """Return the lines of the column map that mean something in a table of this kind."""
        channels = {*self.vocabulary.channels, *self.also}
        return {
            header: column
            for header, column in known.items()
            if ("time" if column.is_time else family(column.channel)) in channels
        }


def _is_log(channels: set[str]) -> bool:
    """Tell a log from a cover sheet, which may well hold a date, a ring or a depth."""
    readings = channels - {*UNITLESS, *OUTCOMES}
    return bool(readings & set(ATTITUDE) or (readings and channels & set(UNITLESS)))


def _is_survey(channels: set[str]) -> bool:
    return "ring" in channels and bool(channels & {"uplift", "elevation", "built_elevation"})


def _is_ground(channels: set[str]) -> bool:
    if "borehole" in channels:
        return bool(
            channels & {"chainage", "base", "ground_level", "elevation", "stratum", *GROUND}
        )
    placed = channels & {"ring", "ring_to", "chainage", "chainage_to", "base"}
    described = channels & {*GROUND, *LEVELS}
    return bool((placed and described) or ("stratum" in channels and (placed or described)))


def _is_alignment(channels: set[str]) -> bool:
    return {"chainage", *PLAN} <= channels


def _is_ring_points(channels: set[str]) -> bool:
    return {"elevation", *PLAN} <= channels and bool(channels & {"ring", "point"})


KINDS = {
    "log": Kind(
        LOG_WORDS,
        _is_log,
        "a time or a ring, and a channel of the machine",
        "head_horizontal",
        OUTCOMES,
    ),
    "survey": Kind(
        SURVEY_WORDS,
        _is_survey,
        "a ring, and an uplift or an elevation; or rings down and whole dates across",
        "uplift",
    ),
    "ground": Kind(
        GROUND_WORDS,
        _is_ground,
        "a ring, chainage or stratum, and a property such as cohesion; or a borehole, and its "
        "chainage or its layers' top and base",
        "cohesion",
    ),
    "alignment": Kind(
        AXIS_WORDS, _is_alignment, "LandXML, or a chainage, an easting and a northing", "easting"
    ),
    "ring-points": Kind(
        POINT_WORDS,
        _is_ring_points,
        "an easting, a northing and an elevation; and a ring, or a point's label such as 10.3",
        "easting",
    ),
}


@dataclass(frozen=True)
class Interpretation:
    """A table, read as one kind."""

    kind: str
    lines: dict[str, Column]
    """The column map would gain these lines."""
    channels: set[str]
    notes: list[str]

    @property
    def fits(self) -> bool:
        return KINDS[self.kind].holds(self.channels)


def check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise InputError(f'There is no table named "{kind}". Choose from: {", ".join(KINDS)}.')


def read_as(
    kind: str, table: Table, known: Mapping[str, Column], others: Sequence[Table]
) -> Interpretation:
    """Return a table read as one kind, whether it fits or not. LandXML is always an alignment."""
    if is_landxml(table):
        return Interpretation("alignment", {}, {"chainage", *PLAN}, [])
    return _unless_mirrored(_read(kind, table, known, others), table)


def _read(
    kind: str, table: Table, known: Mapping[str, Column], others: Sequence[Table]
) -> Interpretation:
    lines, notes = _outcomes(table, known, others) if kind == "log" else ({}, [])
    found, more_notes = propose(table, {**known, **lines}, others, KINDS[kind].vocabulary)
    lines |= found
    mapped = columns_of(table, KINDS[kind].lines({**known, **lines}))
    channels = {column.channel for header, column in mapped.items() if table.frame[header].count()}
    return Interpretation(kind, lines, channels - {IGNORE}, notes + more_notes)


def classify(table: Table, known: Mapping[str, Column], others: Sequence[Table]) -> Interpretation:
    """Return a table read as the kind that it is or, if it is none, as a log."""
    log = read_as("log", table, known, others)
    surely_a_log = _is_surely_a_log(log, table, {**known, **log.lines})
    if is_landxml(table) or (surely_a_log and not log.channels <= OF_AN_AXIS):
        return log
    *readings, axis, points = (_read(kind, table, known, others) for kind in list(KINDS)[1:])
    # Surveys and boreholes may have coordinates too, so it takes more than those to tell.
    if points.fits and go_round_rings(table, KINDS[points.kind].lines({**known, **points.lines})):
        return _unless_mirrored(points, table)
    if axis.fits and all(each.channels <= OF_AN_AXIS for each in readings):
        return _unless_mirrored(axis, table)
    if surely_a_log:
        return log
    # Of the kinds that fit, take the one that makes sense of most columns.
    return max((each for each in readings if each.fits), key=lambda r: len(r.channels), default=log)


def closest_kind(table: Table) -> str:
    """Return the kind whose words a table that is of no kind uses most."""
    return max(
        KINDS,
        key=lambda kind: sum(
            bool(recognise(h, KINDS[kind].vocabulary)) for h in table.frame.columns
        ),
    )


def is_plain_log(log: Interpretation) -> bool:
    """Tell a log that needs no --as: it has attitude, or rings and what uplift is forecast from."""
    grouted = any(name.startswith("grout") for name in log.channels)
    machine = log.channels - {*UNITLESS, *GROUND, "chainage"}
    for_uplift = grouted or "uplift" in log.channels or (machine and log.channels & set(GROUND))
    return bool(log.channels & set(ATTITUDE) or ("ring" in log.channels and for_uplift))


def _unless_mirrored(reading: Interpretation, table: Table) -> Interpretation:
    """Refuse to guess which of X and Y is east: the wrong guess swaps left and right."""
    named = {column.channel: header for header, column in reading.lines.items()}
    east, north = (named.get(channel, "") for channel in PLAN)
    if reading.fits and is_bare_letter(east) and is_bare_letter(north):
        raise InputError(
            f'{table.name}: nothing shows which of "{east}" and "{north}" is the easting, and the '
            f"wrong guess would swap left and right. Add {option(east, 'easting')} "
            f"{option(north, 'northing')}, or the other way round if X is north."
        )
    return reading


def _is_surely_a_log(log: Interpretation, table: Table, lines: Mapping[str, Column]) -> bool:
    if log.channels & set(ATTITUDE):
        return True
    readings = {name for name in log.channels if family(name) in LOG} - {*UNITLESS, "chainage"}
    timed = bool(log.channels & {"time", "date"})
    if not readings or not log.fits:
        return False
    if "uplift" in log.channels:
        rings = [h for h, column in columns_of(table, lines).items() if column.channel == "ring"]
        several_readings = any(table.frame[header].is_duplicated().any() for header in rings)
        return not several_readings and (not timed or len(readings - set(GROUND)) > 1)
    unknown = [header for header in table.frame.columns if not recognise(header, GROUND_WORDS)]
    return bool(readings - set(GROUND)) or len(unknown) > MOST_UNKNOWN


def _outcomes(
    table: Table, known: Mapping[str, Column], others: Sequence[Table]
) -> tuple[dict[str, Column], list[str]]:
    """Propose a log's survey columns. With no uplift, "Shield ring" is just the ring."""
    lines, notes = propose(table, known, others, OUTCOME_WORDS)
    mapped = columns_of(table, {**known, **lines}).values()
    return (lines, notes) if any(column.channel == "uplift" for column in mapped) else ({}, [])
