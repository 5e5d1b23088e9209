"""The networks as forecasters: their names and recipes, and the ONNX files that serve them.

A file has a card that says what it was trained for, and ends in its own checksum.
"""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, ValidationError
from typing_extensions import override

from shieldcast.arrays import Array
from shieldcast.attitude.forecasters import BurnIn, Forecaster
from shieldcast.attitude.networks.dataset import Floats, Network, Scaling, inputs_for, spread
from shieldcast.attitude.online import OnlineLinear
from shieldcast.errors import DriveError, InputError
from shieldcast.sensing.layout import RING, TIME, StepLayout
from shieldcast.sensing.steps import Steps
from shieldcast.settings.schema import DriveSettings, NetworkSettings

PUBLISHED, PRODUCT = "cnn-patchtst-published", "cnn-patchtst"

# Chosen on the first 85% of the ZJ drive, and on a simulator seed that is never reported.
COARSE = NetworkSettings(learning_rate=2e-3, weight_decay=1.0, epochs=12, azimuth_weight=1)
FINE = NetworkSettings(learning_rate=2e-3, weight_decay=0.05, epochs=4, batch=128, azimuth_weight=1)

SAMPLE_STEPS = 20

CARD, CHECKSUM = "shieldcast", "sha256"
"""These are keys of the file's metadata. The checksum is its last 64 bytes, and covers the rest."""


@dataclass(frozen=True)
class Recipe:
    """An architecture, and how it is trained."""

    architecture: str
    about: str
    published: bool = True
    """If true, it has the paper's preprocessing, loss and schedule, and not the product's."""
    on_residuals: bool = False

    @property
    def settings(self) -> tuple[str, ...]:
        """These settings of the paper's Table 1 bear on the architecture."""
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


def network_settings(name: str, layout: StepLayout, settings: DriveSettings) -> NetworkSettings:
    """Return a model's own settings, with any that drive.toml gives in their place."""
    choices = ", ".join(RECIPES)
    if name not in RECIPES:
        raise InputError(f'"{name}" is not a network. Set --model to one of: {choices}.')
    if strays := settings.networks.keys() - RECIPES.keys():
        raise DriveError(
            f"drive.toml, networks.{min(strays)}: no such network. Name one of: {choices}."
        )
    product = FINE if layout.cadence == "sample" else COARSE
    given = settings.networks.get(name, NetworkSettings()).model_dump(exclude_unset=True)
    return (NetworkSettings() if RECIPES[name].published else product).changed(**given)


@dataclass(frozen=True)
class Training:
    """How a network's training went.

    Attributes
    ----------
    parameters : int
        The number of the network's weights.
    epochs, best_epoch : int
        The epochs that were run, and the one with the least validation loss.
    validation_loss : float
        That loss, on standardised targets, so it has no unit.
    gain : float or None
        The share of the default model's validation error that averaging with this network saves.
        Only ``cnn-patchtst`` has one.
    joins_default : bool
        Whether that gain is at least 1% and beyond luck, so that the default now uses it.
    from_prior : bool
        Whether it started from other drives' weights.
    """

    parameters: int
    epochs: int
    best_epoch: int
    validation_loss: float
    gain: float | None
    joins_default: bool
    from_prior: bool = False


class Card(BaseModel):
    """What a saved network was trained for, and on. Its fields are a stored format."""

    model: str
    made_for: dict[str, str]
    network: NetworkSettings
    scaling: Scaling | None
    ends: tuple[int, int]
    """The training and validation parts end here. The network has seen no later step."""
    learned: int
    """It was trained on this many steps."""
    sample: list[list[float]]
    """Its drive is known by these few of the readings."""
    weights: str
    """This is the digest of the weights file beside it."""
    training: Training
    prior: str | None = None
    """This is the digest of the prior that it was offered, if that held a network."""

    def mismatch(self, name: str, layout: StepLayout, steps: Steps) -> str | None:
        """Say how this network does not suit a drive, if it does not."""
        if self.model != name:
            return f"it holds {self.model}"
        for key, value in made_for(layout, self.scaling).items():
            if (held := self.made_for.get(key)) != value:
                return f"it was trained for {key} {held}, and not {value}"
        # A few corrected rows do not make it another drive. A changed sign or unit does.
        alike = np.isclose(self.sample, sample(steps, self.ends[1], layout), rtol=1e-12)
        if len(steps) < self.ends[1] or alike.mean(axis=0).min() < 0.8:
            return "it was trained on other readings"
        return None


def made_for(layout: StepLayout, scaling: Scaling | None) -> dict[str, str]:
    return {
        "a horizon of": str(layout.horizon),
        "the channels": ", ".join(layout.channels),
        "steps by": f"{layout.step_seconds:g} s" if layout.step_seconds else layout.cadence,
        "the inputs": ", ".join(
            dict.fromkeys(feature.name for feature in inputs_for(layout, scaling).features)
        ),
        "jack groups at": ", ".join(f"{bearing:g}°" for bearing in layout.jack_bearings),
    }


def sample(steps: Steps, seen: int, layout: StepLayout) -> Array:
    rows = steps.rows.take(spread(seen, SAMPLE_STEPS), axis=0, mode="clip")
    return np.nan_to_num(rows[:, (TIME, RING, *layout.find(layout.channels))])


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def path(folder: Path, name: str) -> Path:
    return folder / f"{name}.onnx"


def weights_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.weights.safetensors"


def refusal(file: Path, cause: str) -> DriveError:
    name = file.name.partition(".")[0]
    return DriveError(
        f"{file} {cause}. Train it again with "
        f"`shieldcast attitude fit DRIVE --model {name}`, or delete it."
    )


class OnnxModel:
    """A network run by ONNX Runtime, at any batch size."""

    BATCH = 256

    def __init__(self, content: bytes) -> None:
        import onnxruntime

        self.content, self.checksum = content, content[-64:].decode()
        # Worker processes keep to one thread by this variable, which ONNX Runtime does not read.
        options, threads = onnxruntime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
        self.session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self.card = Card.model_validate_json(self.session.get_modelmeta().custom_metadata_map[CARD])

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        """Send the file to another process, since a session cannot be pickled."""
        return type(self), (self.content,)

    @classmethod
    def load(cls, file: Path) -> Self:
        content = file.read_bytes()
        if digest(content[:-64]).encode() != content[-64:]:
            raise refusal(file, "is damaged, or is not a shieldcast model")
        try:
            return cls(content)
        except (KeyError, ValidationError):
            raise refusal(file, "is from another release of shieldcast") from None

    def __call__(self, windows: Floats) -> Floats:
        batches = (
            np.ascontiguousarray(windows[at : at + self.BATCH])
            for at in range(0, len(windows), self.BATCH)
        )
        return np.concatenate([self.session.run(None, {"windows": batch})[0] for batch in batches])


class NetworkForecaster(Forecaster):
    """A network that forecasts only after its training steps, whose errors would flatter it."""

    def __init__(
        self, network: Network, layout: StepLayout, scaling: Scaling | None, trained_steps: int
    ) -> None:
        self.network, self.layout = network, layout
        self.inputs = inputs_for(layout, scaling)
        self.burn_in = BurnIn(trained_steps)
        self.base: OnlineLinear | None = None
        """A network that was trained on residuals is added to this model."""

    @override
    def push(self, steps: Steps) -> Array:
        wanted = self.burn_in.push(len(steps))
        batch = self.inputs.push(steps, wanted)
        change = np.full((*steps.level.shape, self.layout.horizon), np.nan)
        if len(batch.windows):
            change[wanted] = self.layout.shortest(batch.change(self.network))
        return change + self.base.push(steps) if self.base else change


class SavedNetwork(NetworkForecaster):
    def __init__(self, served: OnnxModel, layout: StepLayout, weights: bytes | Path) -> None:
        super().__init__(served, layout, served.card.scaling, served.card.learned - 1)
        self.card, self.identity = served.card, served.checksum
        self.weights = weights
        """PyTorch needs these, or their file, for the network's gradients."""
        if RECIPES[self.card.model].on_residuals:
            self.base = OnlineLinear(layout)
