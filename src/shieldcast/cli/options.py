"""What the commands share: their common options, and where results and progress go."""

import json
import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, Option

from shieldcast.errors import InputError
from shieldcast.phrases import to_json
from shieldcast.tasks import Progress

Value = TypeVar("Value")

Drive = Annotated[Path, Argument(metavar="DRIVE", help="The drive's folder.", show_default=False)]
Files = Annotated[
    list[Path] | None,
    Argument(
        metavar="FILE...",
        help="Logs, surveys, ground and alignments: CSV, Excel, Parquet, AGS4 or LandXML.",
        show_default=False,
    ),
]
Maps = Annotated[
    list[str] | None,
    Option(
        "--map",
        metavar="COLUMN=channel[:unit]",
        help="What a column means. Write -channel to flip its sign. Repeat for each column.",
    ),
]
TimeZone = Annotated[str | None, Option(help="Of the logger's clock, such as Europe/Berlin.")]
Alignment = Annotated[
    str | None, Option(metavar="NAME", help="Which to use, if a LandXML file holds several.")
]
Profile = Annotated[
    str | None, Option(metavar="NAME", help="Which to use, if the alignment has several.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Language = Annotated[
    str | None,
    Option(metavar="en|zh", help="Of the page that is written. Default: from drive.toml."),
]
Model = Annotated[str | None, Option(help="See `attitude models`. Default: from drive.toml.")]
Horizon = Annotated[int | None, Option(help="Steps ahead. Default: from drive.toml.")]
Interval = Annotated[
    float | None, Option(help="Share of readings to cover. Default: from drive.toml.")
]
Plan = Annotated[
    list[str] | None,
    Option(
        metavar="P1,P2,...", help="Each jack group's bar. Repeat for later steps; the last holds."
    ),
]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler. Default: this machine.")
]
Workers = Annotated[
    int | None, Option(metavar="N", help="Tasks at once. Default: one for each core or worker.")
]
Prior = Annotated[
    list[Path] | None,
    Option(help="A file from `fleet fit`, or a drive. Repeat for more. Default: from drive.toml."),
]
RingCount = Annotated[int, Option(help="Length of the simulated drive.")]
Seed = Annotated[int, Option(help="The same seed gives the same drive.")]

QUIET_SECONDS = 5.0


def columns(maps: list[str] | None) -> dict[str, str]:
    parts = [text.rpartition("=") for text in maps or []]
    for header, equals, meaning in parts:
        if not (header and meaning):
            raise InputError(
                f'--map "{header}{equals}{meaning}": write it as "COLUMN=channel", '
                'or "COLUMN=channel:unit".'
            )
    return _once_each([(header.strip(), meaning) for header, _, meaning in parts])


def figures(settings: list[str] | None) -> dict[str, float]:
    found = []
    for text in settings or []:
        name, _, value = text.partition("=")
        try:
            found.append((name.strip().lower(), float(value)))
        except ValueError:
            raise InputError(
                f'"{text}": write a setting as NAME=VALUE, with a decimal point, as in '
                "grout_density=1.9."
            ) from None
    return _once_each(found)


def point(text: str) -> dict[str, str]:
    parts = [part.partition("=") for part in text.split(",")]
    if not all(name.strip() and value.strip() for name, _, value in parts):
        raise InputError(
            f'--point "{text}": write it as in ring=140,horizontal=15,vertical=-20.5, or '
            "chainage=K12+340.5,horizontal=15."
        )
    return _once_each([(name.strip().lower(), value.strip()) for name, _, value in parts])


def _once_each(pairs: list[tuple[str, Value]]) -> dict[str, Value]:
    found: dict[str, Value] = {}
    for name, value in pairs:
        if (first := found.setdefault(name, value)) is not value and first != value:
            raise InputError(f'"{name}" is given twice, as {first} and as {value}. Give it once.')
    return found


def pressures(plan: list[str] | None) -> list[list[float]]:
    try:
        return [[float(part) for part in re.split(r"[,;\s]+", step.strip())] for step in plan or []]
    except ValueError:
        raise InputError(
            "--plan takes one pressure for each jack group, in bar, as in --plan 90,110,130,110."
        ) from None


def ring_span(text: str | None) -> tuple[int | None, int | None]:
    found = re.fullmatch(r"(-?\d+)?:(-?\d+)?", text or ":")
    if not found:
        raise InputError(
            f"--rings {text}: write the first and last ring as in 100:200, 100: or :200."
        )
    first, last = (None if part is None else int(part) for part in found.groups())
    return first, last


def show(result: object, as_json: bool) -> None:
    if as_json:
        print(json.dumps(to_json(result), indent=2))
    elif isinstance(result, Mapping):
        width = max(map(len, result))
        print("\n".join(f"{key:{width}}  {value}".rstrip() for key, value in result.items()))
    else:
        from shieldcast.views.text import describe

        print("\n".join(describe(result)))


@contextmanager
def progress() -> Iterator[Progress]:
    """Yield a reporter for standard error: a bar on a terminal, or else a line now and then."""
    from rich.console import Console
    from rich.progress import Progress as Bar

    console = Console(stderr=True)
    last_told = time.monotonic()
    with Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Working", total=None)

        def tell(what: str, done: int, total: int) -> None:
            nonlocal last_told
            bar.update(task, description=what.capitalize(), completed=done, total=total)
            if bar.disable and time.monotonic() - last_told > QUIET_SECONDS:
                print(f"{done:,} of {total:,} {what}", file=sys.stderr)
                last_told = time.monotonic()

        yield tell
