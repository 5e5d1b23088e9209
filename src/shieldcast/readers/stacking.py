"""Long series of small logs, one for each ring or day.

Their files are read in batches, numbered by the rings in their names, and stacked as a few tables.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise

import numpy as np
import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers import ags, landxml
from shieldcast.readers.delimited import (
    OPENING_LINES,
    TextFile,
    TextLayout,
    blocks,
    cleaned,
    tables_of,
)
from shieldcast.readers.files import File
from shieldcast.readers.headers import NAMED_RING, meanings, recognise
from shieldcast.readers.kinds import classify
from shieldcast.readers.table import Table, spill

FEWEST = 20
"""Fewer files with one header stay apart, each under its own name."""
TOGETHER = 100
"""Stacks are cut at a fixed count, so a folder that has grown gives its full ones again."""
SMALL_ROWS = 20_000

RING_IN_NAME = re.compile(
    r"(?i)(?:(?<![a-z])(?:ring(?:[ _-]?n[or]\.?)?[ _#-]?|r)|(?:环号|(?<![一-鿿\d])环)[ _]?)"
    r"(-?\d{1,5})|(?<![\d.])(\d{1,5}) ?环"
)
RANGE_BEFORE = r"(?i)(\d[-~至]|(?<![a-z])(from|to|until|since|after)[ _-]?|[至到自从]第?)$"
RANGE_AFTER = r"\d|(_| ?[-~至] ?|[ _]to[ _])\d{1,5}(?![\d-])|起|以[前后]"
DATED = r"^\d{1,4}[-/.年]\d{1,2}[-/.月]\d|^\d\d?:\d\d"
FILE, ROW, LAYER = "shieldcast: file", "shieldcast: row", "shieldcast: layer"

SMALL_BYTES = 500_000
BATCH_BYTES = 2_000_000
"""This much text is few enough cells to be typed together, in memory."""
RECENT_SERIES = 50
"""A file is compared with this many of the last headers that were found."""


@dataclass(frozen=True)
class _Series:
    """Text files that share a header."""

    layout: TextLayout
    texts: list[TextFile]


def read_series(files: Iterable[File]) -> dict[File, Table]:
    """Read the small text files that share their header with many others.

    Finding a header and typing the columns cost far more than a small file's cells do, so they are
    done once for many files. Any file that is not in the result is to be read alone.
    """
    found: list[_Series] = []
    for file in files:
        if file.size() <= SMALL_BYTES and not _join(file, found[-RECENT_SERIES:]):
            with suppress(InputError):
                opening = (text := TextFile.of(file)).opening()
                if not (landxml.OPENING.match(opening) or ags.OPENING.match(opening)):
                    found.append(_Series(TextLayout.of(file.name, opening), [text]))
    return {
        file: table
        for series in found
        if len(series.texts) >= FEWEST
        for batch in _batches(series.texts)
        for file, table in _read_batch(batch, series.layout)
    }


def _join(file: File, candidates: Sequence[_Series]) -> bool:
    """Add a file to the series whose header it has, in UTF-8 or in that series' own encoding."""
    content = file.path.read_bytes()
    for encoding in dict.fromkeys(["utf_8", *(each.texts[0].encoding for each in candidates)]):
        with suppress(UnicodeDecodeError):
            lines = cleaned(content.decode(encoding)).split("\n", OPENING_LINES)
            for series in reversed(candidates):
                if encoding in ("utf_8", series.texts[0].encoding) and series.layout.fits(lines):
                    series.texts.append(TextFile(file, encoding))
                    return True
    return False


def _batches(texts: Sequence[TextFile]) -> Iterator[list[TextFile]]:
    for at in range(0, len(texts), TOGETHER):
        some = texts[at : at + TOGETHER]
        filled = zip(accumulate(text.file.size() for text in some), some, strict=True)
        for _, batch in groupby(filled, lambda pair: pair[0] // BATCH_BYTES):
            yield [text for _, text in batch]


def _read_batch(texts: Sequence[TextFile], layout: TextLayout) -> Iterator[tuple[File, Table]]:
    sound = {}
    for text in texts:
        with suppress(InputError):  # It is raised again when the file is read alone.
            found = list(blocks(text, layout))
            if len(found) == 1:
                sound[text.file] = found[0]
    if sound:
        yield from zip(sound, tables_of(list(sound.values()), layout), strict=True)


def stacked(tables: Sequence[Table]) -> list[Table]:
    """Return the tables with each long series of small logs stacked, where its first one stood."""
    tables = _with_rings(tables)
    alike: dict[object, list[Table]] = defaultdict(list)
    for at, table in enumerate(tables):
        layout = [(n, t if t.is_temporal() else None) for n, t in table.frame.schema.items()]
        small = table.height <= SMALL_ROWS and not table.part
        alike[(table.thousands, *layout) if small else at].append(table)
    place = {id(table): at for at, table in enumerate(tables)}
    placed: list[tuple[int, Table]] = []
    for series in alike.values():
        if len(series) < FEWEST or not (keys := _keys(series[0])) or not _is_log(series[0]):
            placed += ((place[id(table)], table) for table in series)
            continue
        for at in range(0, len(series), TOGETHER):
            layers = _layers(series[at : at + TOGETHER], keys)
            placed += ((place[id(series[at])], layer) for layer in layers)
    return [table for _, table in sorted(placed, key=lambda pair: pair[0])]


def _is_log(table: Table) -> bool:
    try:
        return classify(table, {}, []).kind == "log"
    except InputError:
        return False


def _ring_in(name: str) -> int | None:
    """Return the ring that a name gives, if it calls one number a ring and no range follows."""
    found = list(RING_IN_NAME.finditer(name))
    rings = {int(each[1] or each[2]) for each in found}
    ranged = any(
        re.search(RANGE_BEFORE, name[: each.start()]) or re.match(RANGE_AFTER, name[each.end() :])
        for each in found
    )
    return rings.pop() if len(rings) == 1 and not ranged else None


def _with_rings(tables: Sequence[Table]) -> list[Table]:
    """Number the logs that say nothing of rings themselves, where their names safely do."""
    ringless: dict[tuple[str, ...], bool] = {}
    named = {}
    for at, table in enumerate(tables):
        if (ring := _ring_in(table.name)) is not None:
            if (headers := tuple(table.frame.columns)) not in ringless:
                ringless[headers] = "ring" not in meanings(" ".join(headers)) and _is_log(table)
            if ringless[headers]:
                named[at] = ring
    steps = [after - before for before, after in pairwise(sorted(set(named.values())))]
    # Files ten rings apart may each hold ten. A lone "R2" is as likely a revision.
    spelled = all(re.search(r"(?i)ring|环", tables[at].name) for at in named)
    safe = min(steps) == 1 if len(steps) > 1 else spelled
    return [
        table if at not in named else _numbered(table, named[at]) if safe else _unnumbered(table)
        for at, table in enumerate(tables)
    ]


def _numbered(table: Table, ring: int) -> Table:
    note = (
        "Rings are taken from the files' names, since no column gives them. To change that: "
        f'--map "{NAMED_RING}=ignore".'
    )
    whole = table.whole()
    frame = whole.frame.with_columns(pl.lit(ring, pl.Float64).alias(NAMED_RING))
    numbered = replace(whole, frame=frame, notes=(*table.notes, note))
    return spill([numbered])[0] if table.part else numbered


def _unnumbered(table: Table) -> Table:
    note = (
        "The numbers in the files' names are not surely those of single rings, so are not used. "
        "If they are, import files of successive rings, or one at a time, named as ring_412.csv."
    )
    return replace(table, notes=(*table.notes, note))


def _keys(table: Table) -> list[str]:
    """Return the columns that tell one sample from another: its time and its ring."""
    return [
        cells.name
        for cells in table.frame
        if ((guess := recognise(cells.name)) and guess.channel in ("date", "time", "ring"))
        or cells.dtype.is_temporal()
        or (cells.dtype == pl.String and cells.str.contains(DATED).any())
    ]


def _layers(tables: Sequence[Table], keys: list[str]) -> Iterator[Table]:
    """Yield the files' rows as one table, then any second versions of them, which prevail."""
    rows = _concatenated(tables)
    file = pl.col(FILE)
    cells = [name for name in tables[0].frame.columns if name != NAMED_RING or keys == [name]]
    # Files that disagree may be the two passes of a repeated hour, whose rows agree only by chance.
    disputed = rows.filter(pl.struct(cells).n_unique().over(keys) > 1)[FILE].implode()
    distinct = not rows.select(*keys, FILE).is_duplicated().any()
    rows = rows.filter((file == file.max().over(cells)) | (file.is_in(disputed) & distinct))
    # Under a coarse clock, or with no clock, rows that share their keys are different samples.
    coarse = rows.select(*keys, FILE).is_duplicated().any()
    rows = rows.with_columns((pl.lit(1) if coarse else file.rank("dense").over(keys)).alias(LAYER))
    name = f"{tables[0].name} to {tables[-1].name.rpartition('/')[2]}"
    notes = tuple(dict.fromkeys(note for table in tables for note in table.notes))
    for layer in rows.sort(LAYER, maintain_order=True).partition_by(LAYER):
        yield Table(
            name + ", overlaps" * (layer[LAYER][0] > 1),
            layer.drop(FILE, ROW, LAYER),
            tables[0].thousands,
            notes,
            layer[ROW],
        )


def _concatenated(tables: Sequence[Table]) -> pl.DataFrame:
    """Return all the rows with their `FILE` and `ROW`. A column that is ever text is all text."""
    frames = [table.frame for table in tables]
    if len({tuple(frame.dtypes) for frame in frames}) > 1:
        texts = {
            name for frame in frames for name, kind in frame.schema.items() if kind == pl.String
        }
        numbers = pl.selectors.numeric() & pl.selectors.by_name(texts)
        point = "," if tables[0].thousands == "." else "."
        spelled = (
            numbers.cast(pl.String).str.strip_suffix(".0").str.replace(".", point, literal=True)
        )
        frames = [frame.with_columns(spelled) for frame in frames]
    files = np.repeat(np.arange(len(frames)), [frame.height for frame in frames])
    return pl.concat(frames, how="vertical_relaxed", rechunk=True).with_columns(
        pl.Series(FILE, files), pl.concat([table.row_numbers for table in tables]).alias(ROW)
    )
