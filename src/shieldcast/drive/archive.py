"""`samples/`: the live samples that have left the journal, as Parquet files of one batch each.

Samples are numbered from 1 without a gap, and each file is named for its last. So a lost file
shows, and is never taken for a pause in the log.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from shieldcast.errors import DriveError
from shieldcast.files import replacing

ARCHIVE = "samples"
BATCH = re.compile(r"[0-9]+\.parquet")
LOST = re.compile(r"lost-([0-9]+)-([0-9]+)(\.txt)*")
"""With a file of this name, the user accepts that a run of samples cannot be restored."""


def batches(folder: Path) -> list[tuple[int, Path]]:
    """Return the last sample's number, and the file, of each batch in a drive's archive."""
    paths = (folder / ARCHIVE).glob("*.parquet")
    return sorted((int(path.stem), path) for path in paths if BATCH.fullmatch(path.name))


def archived(folder: Path) -> list[tuple[int, Path]]:
    """Return `batches`, having checked that no sample is missing from them or between them."""
    found, done = batches(folder), 0
    for last, path in found:
        with _reading(path):
            height = pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
        if height != last - done:
            check_complete(folder, read_batch(path)["id"], done, last)
        done = last
    return found


def read_batch(path: Path) -> pl.DataFrame:
    with _reading(path):
        return pl.read_parquet(path, glob=False)


def write_batch(folder: Path, last: int, samples: pl.DataFrame) -> Path:
    with replacing(path := folder / ARCHIVE / f"{last:012}.parquet") as file:
        samples.write_parquet(file)
    return path


def check_complete(folder: Path, ids: pl.Series, after: int, until: int) -> None:
    """Refuse rising sample numbers that skip any between `after` and `until`."""
    ends = pl.concat([pl.Series([after]), ids.filter(ids > after), pl.Series([until + 1])])
    for at in (ends.diff() > 1).arg_true():
        first, last = ends[at - 1] + 1, ends[at] - 1
        if not any(start <= first and last <= end for start, end in _accepted(folder)):
            raise DriveError(
                f"Live samples {first} to {last} are missing from {folder}. Restore the files in "
                f"{folder / ARCHIVE} from a backup. To go on without those samples, put an empty "
                f'file named "lost-{first}-{last}.txt" there.'
            )


def _accepted(folder: Path) -> Iterator[tuple[int, int]]:
    for path in (folder / ARCHIVE).glob("lost-*"):
        if named := LOST.fullmatch(path.name):
            yield int(named[1]), int(named[2])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.PolarsError):
        raise DriveError(f"{path} is damaged. Restore it from a backup.") from None
