"""AGS4 ground investigations: the holes, their layers, and the laboratory's results.

Each group that is used becomes a table, whose headers are its headings with their units.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers.delimited import split_rows
from shieldcast.readers.headers import AGS
from shieldcast.readers.table import Table
from shieldcast.readers.units import factor

OPENING = re.compile(r'\s*"?(?:GROUP"?,"?[A-Z0-9]{4}"?,*\s|\*\*[A-Z]{4})')
STAND_INS = {"GEOL_GEOL": ("GEOL_LEG", "GEOL_DESC"), "SPEC_DPTH": ("SAMP_TOP",)}
"""These headings are read where the first is left blank."""

COMPRESSION_STRESS = 150.0
"""The compression coefficient is by custom that from 100 to 200 kPa."""


@dataclass
class Group:
    """One group's headings, units and rows, with the line that each row is on."""

    headings: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    rows: list[list[str | None]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)


def read(name: str, text: str) -> list[Table]:
    groups = _groups(name, text.split("\n"))
    tables = [
        table
        for code, group in groups.items()
        if (table := _table(f"{name}, group {code}", code, group))
    ]
    if not tables:
        raise InputError(
            f"{name} has no layers, holes or laboratory results that are read. "
            "Ask for an AGS4 file with the groups LOCA and GEOL."
        )
    return tables


def _groups(name: str, lines: Sequence[str]) -> dict[str, Group]:
    groups: dict[str, Group] = {}
    group = Group()
    line = 0
    try:
        for row, line in split_rows(map(str.strip, lines), ","):
            kind, *cells = row or [""]
            width = len(group.headings)
            if kind.startswith("**"):
                raise InputError(f"{name} is in AGS3, which is not read. Export it as AGS4.")
            if kind == "GROUP" and cells:
                group = groups.setdefault(cells[0], Group())
            elif kind == "HEADING":
                headings = list(filter(None, cells))
                if len(set(headings)) < len(headings) or (
                    group.rows and headings != group.headings
                ):
                    raise csv.Error
                group.headings = headings
            elif kind in ("UNIT", "DATA") and (len(cells) < width or any(cells[width:])):
                raise csv.Error
            elif kind == "UNIT":
                group.units = dict(zip(group.headings, cells, strict=False))
            elif kind == "DATA":
                group.rows.append([cell.strip() or None for cell in cells[:width]])
                group.lines.append(line)
    except csv.Error:
        raise InputError(
            f"{name}, line {line}: it does not match its group's HEADING line, or "
            "repeats a heading. Mend that line, or export the file again."
        ) from None
    return groups


def _table(name: str, code: str, group: Group) -> Table | None:
    if "LOCA_ID" not in group.headings or not group.rows:
        return None
    frame = pl.DataFrame(group.rows, dict.fromkeys(group.headings, pl.String), orient="row")
    frame, units = frame.with_columns(line=pl.Series(group.lines)), dict(group.units)
    for heading, stand_ins in STAND_INS.items():
        if given := [each for each in (heading, *stand_ins) if each in frame.columns]:
            frame = frame.with_columns(pl.coalesce(given).alias(heading))
            units[heading] = next(filter(None, map(units.get, given)), "")
    if code == "CONS" and {"CONS_IVR", "CONS_INCF", "CONS_INMV", "SPEC_DPTH"} <= set(frame.columns):
        frame, units["CONS_A"] = _compression(name, frame, units), units.get("CONS_INMV", "")
    used = [heading for heading in AGS if heading in frame.columns and frame[heading].count()]
    if not any(heading.startswith(code) and heading != "LOCA_ID" for heading in used):
        return None
    headers = {h: f"{h} ({units[h]})" if units.get(h) else h for h in used}
    return Table.of(name, frame.select(used).rename(headers), rows=frame["line"])


def _compression(name: str, steps: pl.DataFrame, units: dict[str, str]) -> pl.DataFrame:
    """Return each specimen's a = mv (1 + e), over the step of first loading nearest to 150 kPa."""
    try:
        to_kpa = factor(units.get("CONS_INCF") or "kPa", "kPa")
    except InputError as error:
        raise InputError(f"{name}, CONS_INCF: {error} Correct the UNIT line.") from None
    voids, stress, mv = (
        pl.col(f"CONS_{part}").cast(pl.Float64, strict=False) for part in ("IVR", "INCF", "INMV")
    )
    specimen = [h for h in ("LOCA_ID", "SAMP_REF", "SPEC_REF", "SPEC_DPTH") if h in steps.columns]
    end = stress * to_kpa
    start = end.shift(fill_value=0).over(specimen)
    most_before = end.cum_max().shift(fill_value=0).over(specimen)
    away = pl.max_horizontal(start - COMPRESSION_STRESS, COMPRESSION_STRESS - end)
    return (
        steps.with_columns(CONS_A=mv * (1 + voids), away=away)
        .filter((end > start) & (start == most_before) & mv.is_not_null())
        .filter(pl.int_range(pl.len()).over(specimen) == pl.col("away").arg_min().over(specimen))
    )
