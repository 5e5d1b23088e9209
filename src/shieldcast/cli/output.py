"""Where results and progress go. Its imports wait until a command has work to show."""

import json
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from shieldcast.plain import to_json
from shieldcast.progress import Progress

QUIET_SECONDS = 5.0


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
