"""The networks that can be asked for by name."""

from dataclasses import dataclass

from shieldcast.attitude.layout import StepLayout
from shieldcast.drive.network_settings import NetworkSettings
from shieldcast.drive.settings import DriveSettings
from shieldcast.errors import DriveError, InputError

PUBLISHED, PRODUCT = "cnn-patchtst-published", "cnn-patchtst"


@dataclass(frozen=True)
class Recipe:
    architecture: str
    about: str
    published: bool = True
    """Whether it has the paper's preprocessing, loss and schedule, or else the product's."""
    on_residuals: bool = False

    @property
    def settings(self) -> tuple[str, ...]:
        """Those of the paper's Table 1 that bear on this architecture."""
        patches = ("width", "layers", "feed_forward", "patch", "stride", "dropout")
        own = {
            "direct": (),
            "dlinear": (),
            "gru": ("dropout",),
            "lstm": ("dropout",),
            "cnn-lstm": ("dropout", "channels"),
            "patchtst": (*patches, "heads"),
            "no-transformer": (*patches, "channels"),
        }.get(self.architecture, (*patches, "heads", "channels"))
        return (*own, "learning_rate", "weight_decay", "batch")


BASELINES = {
    "gru": Recipe("gru", "The paper's GRU baseline."),
    "lstm": Recipe("lstm", "The paper's LSTM baseline."),
    "cnn-lstm": Recipe("cnn-lstm", "The paper's CNN-LSTM baseline."),
    "patchtst": Recipe("patchtst", "The paper's PatchTST baseline."),
    "dlinear": Recipe("dlinear", "The paper's DLinear baseline."),
    "direct": Recipe("direct", "The paper's direct branch alone."),
}
ABLATIONS = {
    "no-transformer": Recipe("no-transformer", "The published model without attention."),
    "no-direct": Recipe("no-direct", "The published model without its direct branch."),
    "no-gate": Recipe("no-gate", "The published model with an even mix for its gate."),
}
RECIPES = {
    PRODUCT: Recipe(
        "cnn-patchtst", "CNN-PatchTST, made causal and on increments.", published=False
    ),
    "cnn-patchtst-residual": Recipe(
        "cnn-patchtst",
        "The default, plus that network on its errors.",
        published=False,
        on_residuals=True,
    ),
    PUBLISHED: Recipe("cnn-patchtst", "CNN-PatchTST as published, served without the future."),
    **BASELINES,
    **ABLATIONS,
}

# Chosen on the first 85% of the ZJ drive, and on a simulator seed that is never reported.
COARSE = NetworkSettings(learning_rate=2e-3, weight_decay=1.0, epochs=12, azimuth_weight=1)
FINE = NetworkSettings(learning_rate=2e-3, weight_decay=0.05, epochs=4, batch=128, azimuth_weight=1)


def network_for(name: str, layout: StepLayout, settings: DriveSettings) -> NetworkSettings:
    """Return a model's own settings, with any that drive.toml gives in their place."""
    choices = ", ".join(RECIPES)
    if name not in RECIPES:
        raise InputError(f'"{name}" is not a network. Set --model to one of: {choices}.')
    if strays := settings.networks.keys() - RECIPES.keys():
        raise DriveError(
            f"drive.toml, networks.{min(strays)}: no such network. Name one of: {choices}."
        )
    own = (
        NetworkSettings()
        if RECIPES[name].published
        else FINE
        if layout.cadence == "sample"
        else COARSE
    )
    return own.changed(
        **settings.networks.get(name, NetworkSettings()).model_dump(exclude_unset=True)
    )
