"""The `[live]` section of drive.toml."""

from pydantic import PositiveFloat, PositiveInt

from shieldcast.drive.section import Section
from shieldcast.sensing.faults import ChannelName


class LiveSettings(Section):
    stale_seconds: PositiveFloat | None = None
    """Without it, five times the usual wait for a sample, and at least 10 s."""
    hard_limit: PositiveFloat = 100.0
    """mm from the design axis."""
    refit_rings: PositiveInt = 50
    challenger: str | None = None
    """The model that a refit tries. Without it, `forecast.model`."""
    unwatched: tuple[ChannelName, ...] = ()
    """Channels that raise no alarm, such as a gauge that has been taken off."""
