"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Is told what is being counted, how many are done, and how many there are."""


def silent(what: str, done: int, total: int) -> None:
    """Report nothing."""
