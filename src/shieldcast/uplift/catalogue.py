"""The uplift models, by name."""

from shieldcast.errors import InputError
from shieldcast.uplift.models.local import LocalLevel
from shieldcast.uplift.models.model import UpliftModel
from shieldcast.uplift.models.published import (
    BackPropagation,
    Boosted,
    GeneralRegression,
    MovingAverage,
)

MODELS: dict[str, type[UpliftModel]] = {
    "local": LocalLevel,
    "xgboost-published": Boosted,
    "bp": BackPropagation,
    "grnn": GeneralRegression,
    "sma": MovingAverage,
}


def named(name: str) -> type[UpliftModel]:
    if name not in MODELS:
        raise InputError(
            f'There is no uplift model named "{name}". Set --model, or uplift.model in '
            f"drive.toml, to one of: {', '.join(MODELS)}."
        )
    return MODELS[name]
