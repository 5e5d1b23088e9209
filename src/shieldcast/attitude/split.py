"""Which steps train a model, which check it, and which it is scored on."""

import numpy as np

from shieldcast.attitude.steps import Steps
from shieldcast.errors import InputError
from shieldcast.sensing.layout import RING

Rings = tuple[int | None, int | None]
"""The first and last ring, both included. None is the drive's own end."""

TRAINING, BEFORE_TEST = 70, 85
"""The per cent of steps at which the training part ends, and then the validation part."""


def training_ends(first_origin: int) -> tuple[int, int]:
    """Return where the training and validation parts end, using no step after `first_origin`."""
    return (first_origin + 1) * TRAINING // BEFORE_TEST, first_origin + 1


def origins(steps: Steps, rings: Rings, name: str) -> slice:
    """Return the steps to forecast from: the rings asked for, or the last part and one more."""
    from_ring, to_ring = rings
    logged = np.flatnonzero(steps.logged)
    ring = steps.rows[logged, RING]
    if (from_ring, to_ring) != (None, None):
        if np.isnan(ring).all():
            raise InputError(
                f"{name} has no ring numbers, so rings cannot be chosen. Map a column to ring."
            )
        low, high = (
            (-np.inf if from_ring is None else from_ring),
            (np.inf if to_ring is None else to_ring),
        )
        chosen = logged[(ring >= low) & (ring <= high)]
        if not len(chosen):
            raise InputError(
                f"{name} has no steps in those rings. "
                f"Choose from {np.nanmin(ring):.0f} to {np.nanmax(ring):.0f}, the lower first."
            )
        if from_ring is not None:
            return slice(int(chosen[0]), int(chosen[-1]) + 1)
        logged = logged[logged <= chosen[-1]]
    return slice(int(logged[max(len(logged) * BEFORE_TEST // 100 - 1, 0)]), int(logged[-1]) + 1)
