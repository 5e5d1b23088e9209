"""Stacks the logs of many rings or days into a few tables, and finds rings in files' names."""

import codecs
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from shieldcast.errors import InputError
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
"""Few enough to be read as one table, in memory."""
OPENING_LINES = 12
FIGURE = re.compile(rb'[\s"]*[-+]?\d[\d\s.,:/TZeE+"-]*')

Reader = Callable[[Path], list[Table]]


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
        table if at not in named else _numbered(table, named[at]) if safe else _doubted(table)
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


def _doubted(table: Table) -> Table:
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
    frames = [table.frame for table in tables]
    texts = {name for frame in frames for name, kind in frame.schema.items() if kind == pl.String}
    point = "," if tables[0].thousands == "." else "."
    rows = pl.concat(
        (
            frame.with_columns(
                (pl.selectors.numeric() & pl.selectors.by_name(texts))
                .cast(pl.String)
                .str.strip_suffix(".0")
                .str.replace(".", point, literal=True),
                pl.lit(at).alias(FILE),
                table.row_numbers.alias(ROW),
            )
            for at, (frame, table) in enumerate(zip(frames, tables, strict=True))
        ),
        how="vertical_relaxed",
    )
    file = pl.col(FILE)
    cells = [name for name in frames[0].columns if name != NAMED_RING or keys == [name]]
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


@dataclass(frozen=True)
class Text:
    header: tuple[bytes, ...]
    """The lines of names and units, without any titles."""
    body: list[bytes]
    above: int
    """How many lines lie above the body."""

    @classmethod
    def of(cls, path: Path) -> Self | None:
        """Return a file's parts, if it is small and plainly a header over whole rows of figures."""
        if path.stat().st_size > SMALL_BYTES:
            return None
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        if content.startswith(codecs.BOM_UTF16_LE):
            content = content.decode("utf-16", "replace").encode()
        lines = content.splitlines()
        opening = lines[:OPENING_LINES]
        mark = next((m for m in (b"\t", b";", b"|") if m in b"".join(opening[-2:])), b",")
        rows = [list(filter(bytes.strip, line.split(mark))) for line in opening]
        wide = [at for at, row in enumerate(rows) if 2 * len(row) > max(map(len, rows))]
        figures = [at for at, row in enumerate(rows) if any(map(FIGURE.fullmatch, row))]
        first = next((at for at in wide if at in figures), 0)
        if not first or first == wide[0] or b"\0" in content:
            return None
        top = wide[0]
        if top and len(rows[top - 1]) > 1 and top - 1 not in figures:
            top -= 1  # An upper tier of merged cells is narrow, but is no title.
        # A logger that stopped leaves its last line short.
        whole = not lines[-1] or lines[-1].count(mark) >= lines[first].count(mark)
        return cls(tuple(lines[top:first]), lines[first:], first) if whole else None


def read_together(paths: Sequence[Path], draft: Path, read: Reader) -> Iterator[Table | None]:
    """Yield each file's table, or None where it must be read alone to tell what is amiss."""
    for at in range(0, len(paths), TOGETHER):
        some = paths[at : at + TOGETHER]
        filled = np.cumsum([path.stat().st_size for path in some]) // BATCH_BYTES
        for batch in np.unique(filled):
            texts = [Text.of(path) for path in compress(some, filled == batch)]
            sound = list(filter(None, texts))  # A logger may have written to one meanwhile.
            yield from _split(sound, draft, read) if sound == texts else [None] * len(texts)


def _split(texts: Sequence[Text], draft: Path, read: Reader) -> list[Table | None]:
    header = texts[0].header
    draft.write_bytes(b"\n".join([*header, *(line for text in texts for line in text.body), b""]))
    try:
        table, *others = read(draft)
    except InputError:
        return [None] * len(texts)
    if others or table.rows is None or any("line " in note for note in table.notes):
        return [None] * len(texts)
    starts = len(header) + np.cumsum([0, *(len(text.body) for text in texts)])
    cuts = np.searchsorted(table.row_numbers.to_numpy(), starts, side="right").tolist()
    return [
        replace(
            table,
            frame=table.frame[first:end],
            rows=table.row_numbers[first:end] - int(start) + text.above,
        )
        if first < end
        else None
        for text, start, first, end in zip(texts, starts, cuts, cuts[1:], strict=False)
    ]
