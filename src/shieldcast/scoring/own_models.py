"""What every walk-forward test does alike with a researcher's own model."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from shieldcast.errors import InputError


def unfitted(model: Any) -> Any:
    """Return a copy to fit. A clone drops what an earlier fit, perhaps to later rows, has left."""
    clone = getattr(model, "__sklearn_clone__", None)
    return clone() if clone else copy.deepcopy(model)


@contextmanager
def blaming(model: object, failure: str) -> Iterator[None]:
    """Say that an error is the model's, and keep its traceback as the cause."""
    try:
        yield
    except Exception as error:
        name, kind = type(model).__name__, type(error).__name__
        raise InputError(f"{name} {failure}. {kind}: {error}") from error
