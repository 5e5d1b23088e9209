"""The forecasters, by name."""

from collections.abc import Callable

from shieldcast.attitude.layout import Layout
from shieldcast.attitude.models.forecaster import Forecaster
from shieldcast.attitude.models.naive import Drift, Persistence
from shieldcast.attitude.models.online import Online
from shieldcast.errors import InputError

MODELS: dict[str, Callable[[Layout], Forecaster]] = {
    "online": Online,
    "persistence": Persistence,
    "drift": Drift,
}


def build(name: str, layout: Layout) -> Forecaster:
    if name not in MODELS:
        raise InputError(
            f'There is no model named "{name}". Set --model, or forecast.model in drive.toml, '
            f"to one of: {', '.join(MODELS)}."
        )
    return MODELS[name](layout)
