"""What real drives meet, and the Fangbai paper does not report.

The sizes are set so that ring-to-ring changes have the spread, tails and autocorrelation of two
public drives' logs. They are never set by how a controller scores.
"""

import math
from dataclasses import dataclass

import numpy as np

from shieldcast.simulator.series import log_uniform

_CONDITIONS_STREAM = 3  # keeps the draw apart from a machine, strata or a drive with the same seed

# Each pair is the ends of a range that is drawn from.
_LEAK = (0.0, 0.15)
_SWAY = (0.25, 0.45)
_LURCH = (1.5, 3.0)  # mm
_STATION_ERROR = (4.0, 8.0)  # mm


@dataclass(frozen=True)
class Conditions:
    """Ways in which the ground and the instruments depart from the Fangbai drive's.

    The defaults change nothing.

    Parameters
    ----------
    leak : float
        The ground takes back this share of head less tail in each ring.
    sway : float
        This factor scales the sway and the slips, which die away within a ring.
    lurch : float
        The shield lurches aside by this much on average, in mm, about once in two rings. A lurch
        dies away over the next few.
    station_error : float
        Each set-up of the total station is out by this much on average, in mm. The cabin shows
        the error too. It takes the place of the small steps among the `faults` of `simulate`.
    gauge_faults : bool
        Whether single pressures and deviations stick, drop to zero and spike.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> restoring = simulator.Conditions(leak=0.1)
    >>> simulator.simulate(rings=2, conditions=restoring).log["ring"].max()
    2
    """

    leak: float = 0.0
    sway: float = 1.0
    lurch: float = 0.0
    station_error: float = 0.0
    gauge_faults: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.leak < 1:
            raise ValueError(f"leak must be at least 0 and less than 1, not {self.leak}.")
        for name in ("sway", "lurch", "station_error"):
            if not 0 <= (size := getattr(self, name)) < math.inf:
                raise ValueError(f"{name} must be finite and not negative, as {size} is not.")


def draw_conditions(seed: int) -> Conditions:
    """Draw conditions like those of the real drives, with every departure present.

    Parameters
    ----------
    seed : int
        The same seed gives the same conditions.

    Returns
    -------
    Conditions
        They are for the `conditions` of `simulate`.

    Examples
    --------
    >>> from shieldcast import simulator
    >>> 0 <= simulator.draw_conditions(1).leak <= 0.15
    True
    """
    rng = np.random.default_rng([_CONDITIONS_STREAM, seed])
    return Conditions(
        leak=rng.uniform(*_LEAK),
        sway=log_uniform(rng, _SWAY),
        lurch=log_uniform(rng, _LURCH),
        station_error=log_uniform(rng, _STATION_ERROR),
        gauge_faults=True,
    )
