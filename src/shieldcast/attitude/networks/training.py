"""Trains networks: one in this process, or many as tasks. It uses CUDA where there is one.

A training that is resumed from a checkpoint ends as an unbroken one would. So a worker can train
for a slice of time and hand back the checkpoint, from which any other can go on.
"""

import io
import json
import math
import shutil
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.adamw import adamw

from shieldcast.attitude.features import WINDOW
from shieldcast.attitude.networks import serving
from shieldcast.attitude.networks.architectures import (
    MASK_OFFSETS,
    Dimensions,
    OnIncrements,
    OnLevels,
)
from shieldcast.attitude.networks.dataset import Dataset, Floats, inputs_for, symmetries
from shieldcast.attitude.networks.serving import RECIPES, Card, Recipe
from shieldcast.channels import AZIMUTHS
from shieldcast.errors import DriveError, InputError
from shieldcast.files import fingerprint, write_all
from shieldcast.priors import PriorPart
from shieldcast.sensing.layout import StepLayout
from shieldcast.settings.schema import NetworkSettings
from shieldcast.tasks import Progress, Runner, Task, silent

HUBER = 0.7
"""The product's loss is absolute beyond this many usual movements."""

WARM_UP = 0.1
"""The product's learning rate rises over this share of its schedule, then falls as a cosine."""

EVALUATION_BATCH = 256

SLICE_SECONDS = 60.0
"""A worker's time slice ends with the first epoch to finish after this."""

OPSET = 17
"""ONNX Runtime has run this since 2022, so an old site PC can too."""


@dataclass
class LossHistory:
    losses: list[float] = field(default_factory=list)
    """These are the validation losses after each epoch."""
    best_epoch: int = 0
    channel_losses: list[float] = field(default_factory=list)
    """These are each channel's at the best epoch, before any weighting."""
    seconds: float = 0.0

    @classmethod
    def of(cls, checkpoint: bytes) -> Self:
        """Read the history from the header, which safetensors itself reads only from a file."""
        load(checkpoint)  # This fails if any of it is missing.
        header = json.loads(checkpoint[8 : 8 + int.from_bytes(checkpoint[:8], "little")])
        return cls(**json.loads(header["__metadata__"]["history"]))

    def checked(self) -> Self:
        if not self.best_epoch:
            raise InputError("Training gave no finite loss. Lower learning_rate in drive.toml.")
        return self

    def is_over(self, network: NetworkSettings) -> bool:
        return len(self.losses) >= min(network.epochs, self.best_epoch + network.patience)

    @property
    def best_loss(self) -> float:
        return self.losses[self.best_epoch - 1] if self.best_epoch else math.inf


@dataclass(frozen=True)
class Trained:
    module: nn.Module
    """It has the best epoch's weights, and is ready to forecast."""
    history: LossHistory
    checkpoint: Path | None

    @property
    def parameters(self) -> int:
        return sum(part.numel() for part in self.module.parameters())

    def discard_checkpoint(self) -> None:
        if self.checkpoint:
            self.checkpoint.unlink(missing_ok=True)

    def __call__(self, windows: Floats) -> Floats:
        return predict(self.module, windows)


@torch.no_grad()
def predict(module: nn.Module, windows: Floats) -> Floats:
    device = next(module.parameters()).device
    batches = torch.split(torch.tensor(windows), EVALUATION_BATCH)
    return torch.cat([module(batch.to(device)) for batch in batches]).numpy(force=True)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def build(recipe: Recipe, features: int, layout: StepLayout, network: NetworkSettings) -> nn.Module:
    shape = Dimensions(features, len(layout.channels), layout.horizon)
    module: nn.Module
    if recipe.published:
        module = OnLevels(recipe.architecture, shape, network)
    else:
        # A log by sample has data enough that averaging over images is not worth its time.
        images = symmetries(layout)[: 1 if layout.cadence == "sample" else None]
        module = OnIncrements(recipe.architecture, shape, network, torch.tensor(images))
    return module.to(memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def weights_of(module: nn.Module) -> dict[str, Floats]:
    state = module.state_dict().items()
    return {key: each.numpy(force=True).copy() for key, each in state if each.is_floating_point()}


def _key(
    recipe: Recipe, dataset: Dataset, network: NetworkSettings, start: PriorPart | None
) -> str:
    """Return a key that is the same for any two trainings that would do the same."""
    weights = (array for _, array in sorted((start or {}).items()))
    return fingerprint(recipe, network, dataset.digest, *weights)


def _checkpoint(folder: Path | None, key: str) -> Path | None:
    return folder and folder / f"{key}.safetensors"


@contextmanager
def _refusing_damage(checkpoint: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, KeyError, ValueError, RuntimeError):
        raise DriveError(
            f"{checkpoint} is damaged. Delete it, and that training starts again."
        ) from None


class AdamW:
    """PyTorch's AdamW, with all of a module's parameters in one tensor for one sweep.

    PyTorch's own class imports its compiler, which takes each process about two seconds.
    """

    def __init__(self, module: nn.Module, weight_decay: float) -> None:
        parts = [part for part in module.parameters() if part.requires_grad]
        zeros = parts[0].new_zeros(sum(part.numel() for part in parts))
        self.weights, self.gradient, offset = zeros.clone(), zeros.clone(), 0
        for part in parts:
            part.data = self.weights.as_strided(part.shape, part.stride(), offset).copy_(part.data)
            part.grad = self.gradient.as_strided(part.shape, part.stride(), offset)
            offset += part.numel()
        self.state = {"exp_avg": zeros, "exp_avg_sq": zeros.clone(), "step": zeros.new_zeros(())}
        usual = partial(adamw, beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=False, maximize=False)
        self.update = partial(usual, weight_decay=weight_decay, fused=True)

    def step(self, rate: float) -> None:
        """Update the weights by the gradient, and clear it."""
        mean, square, count = ([self.state[key]] for key in ("exp_avg", "exp_avg_sq", "step"))
        self.update([self.weights], [self.gradient], mean, square, [], count, lr=rate)
        self.gradient.zero_()


class Trainer:
    """Trains one network by AdamW, stopping early on its validation loss."""

    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        network: NetworkSettings,
        start: PriorPart | None = None,
    ) -> None:
        """`start` gives the first weights, in place of random ones."""
        self.published, self.dataset, self.network = recipe.published, dataset, network
        self.key = _key(recipe, dataset, network, start)
        self.device, features = best_device(), dataset.training.rows.shape[1]
        torch.manual_seed(network.seed)
        self.module = build(recipe, features, dataset.layout, network).to(self.device)
        if start:
            given = {key: torch.tensor(array) for key, array in start.items()}
            self.module.load_state_dict(self.module.state_dict() | given)
        self.optimiser = AdamW(self.module, network.weight_decay)
        rows = self._on_device(dataset.training.rows)
        self.windows = rows.flatten().unfold(0, WINDOW * features, features)
        """This is a view of the rows, with each window's values contiguous."""
        weights = [
            network.azimuth_weight if name in AZIMUTHS else 1.0 for name in dataset.layout.channels
        ]
        self.weights = torch.tensor(weights, device=self.device)
        self.images = None if self.published else self._on_device(symmetries(dataset.layout))
        self.history = LossHistory()
        self.best: dict[str, Tensor] = {}

    def train(self, checkpoints: Path | None = None, progress: Progress = silent) -> Trained:
        for history in self.epochs(checkpoints):
            progress("epochs", len(history.losses), self.network.epochs)
        history = self.history.checked()
        self.module.load_state_dict(self.best)
        return Trained(self.module.eval(), history, _checkpoint(checkpoints, self.key))

    def epochs(self, checkpoints: Path | None) -> Iterator[LossHistory]:
        """Yield the history on resuming from a checkpoint, and after each epoch up to the last."""
        checkpoint = _checkpoint(checkpoints, self.key)
        if checkpoint and checkpoint.exists():
            with _refusing_damage(checkpoint):
                self.resume(checkpoint.read_bytes())
            yield self.history
        history = self.history
        while not history.is_over(self.network):
            start = time.perf_counter()
            self.run_epoch(len(history.losses))
            self._validate()
            history.seconds += time.perf_counter() - start
            if checkpoint:
                write_all({checkpoint: self.as_checkpoint()})
            yield history

    def run_epoch(self, epoch: int) -> None:
        examples = self.dataset.training
        starts, targets = self._on_device(examples.starts), self._on_device(examples.targets)
        # Seeding each epoch is what makes a resumed run the same as an unbroken one.
        seed = self.network.seed * 1009 + epoch
        torch.manual_seed(seed)
        MASK_OFFSETS.seed(seed)
        batches = torch.split(torch.randperm(len(examples)).to(self.device), self.network.batch)
        self.module.train()
        for number, batch in enumerate(batches):
            windows, target = self._gather(starts[batch]), targets[batch]
            if self.images is not None:
                windows, target = self._mirrored(windows, target, self.images)
            (self._losses(self.module(windows), target) * self.weights).mean().backward()  # type: ignore[no-untyped-call]
            self.optimiser.step(self._rate(epoch + (number + 1) / len(batches)))

    def _gather(self, starts: Tensor) -> Tensor:
        return self.windows.index_select(0, starts).view(len(starts), WINDOW, -1)

    def _losses(self, output: Tensor, target: Tensor) -> Tensor:
        if self.published:
            return functional.mse_loss(output, target, reduction="none")
        moves = output.diff(dim=1, prepend=torch.zeros_like(output[:, :1]))
        target = torch.where(target.isnan(), moves.detach(), target)
        return functional.smooth_l1_loss(moves, target, reduction="none", beta=HUBER)

    def _mirrored(self, windows: Tensor, target: Tensor, images: Tensor) -> tuple[Tensor, Tensor]:
        image = images[torch.randint(len(images), (len(windows),))]
        of_channels = image[:, : target.shape[-1], : target.shape[-1]]
        unknown = target.isnan().float() @ of_channels != 0
        return windows @ image, (target.nan_to_num() @ of_channels).masked_fill(unknown, torch.nan)

    def _rate(self, epochs_done: float) -> float:
        share = epochs_done / self.network.epochs
        falling = (1 + math.cos(math.pi * max(share - WARM_UP, 0) / (1 - WARM_UP))) / 2
        return self.network.learning_rate * (1 if self.published else min(share / WARM_UP, falling))

    @torch.no_grad()
    def _validate(self) -> None:
        examples = self.dataset.validation
        self.module.eval()
        starts, targets = (
            torch.split(self._on_device(part), EVALUATION_BATCH)
            for part in (examples.starts, examples.targets)
        )
        losses = [
            self._losses(self.module(self._gather(at)), target)
            for at, target in zip(starts, targets, strict=True)
        ]
        by_channel = torch.cat(losses).mean(dim=(0, 1))
        loss, history = float((by_channel * self.weights).mean()), self.history
        improved = loss < history.best_loss
        history.losses.append(loss)
        if improved:
            history.best_epoch, history.channel_losses = len(history.losses), by_channel.tolist()
            self.best = {name: value.clone() for name, value in self.module.state_dict().items()}

    def _on_device(self, array: np.typing.ArrayLike) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def as_checkpoint(self) -> bytes:
        now, optimiser = self.module.state_dict(), self.optimiser.state
        groups = {"now": now, "best": self.best, "optimiser": optimiser}
        tensors = {
            f"{group}/{name}": _contiguous(value)
            for group, values in groups.items()
            for name, value in values.items()
        }
        return save(tensors, {"history": json.dumps(asdict(self.history))})

    def resume(self, checkpoint: bytes) -> None:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in load(checkpoint).items():
            group, name = key.split("/")
            groups[group][name] = value.to(self.device, copy=True)
        self.module.load_state_dict(groups["now"])
        self.history, self.best = LossHistory.of(checkpoint), groups["best"]
        self.optimiser.state = groups["optimiser"]


@dataclass(frozen=True)
class Job:
    """A training that can be sent to a worker."""

    recipe: Recipe
    dataset: Dataset
    network: NetworkSettings
    thresholds: tuple[float, ...] = ()
    """The training is pruned if its best loss exceeds the threshold for its epoch."""

    @cached_property
    def key(self) -> str:
        return _key(self.recipe, self.dataset, self.network, None)

    def is_pruned(self, history: LossHistory) -> bool:
        epochs = len(history.losses)
        return (
            0 < epochs <= len(self.thresholds) and history.best_loss > self.thresholds[epochs - 1]
        )

    def trainer(self, checkpoint: bytes | None = None) -> Trainer:
        trainer = Trainer(self.recipe, self.dataset, self.network)
        if checkpoint:
            trainer.resume(checkpoint)
        return trainer


def train_all(
    jobs: Sequence[Job], runner: Runner, folder: Path | None, progress: Progress, what: str
) -> list[bytes]:
    """Take each job to its end, and return its checkpoint. Those in `folder` are carried on."""
    left, latest = {job.key: job for job in jobs}, dict[str, bytes]()
    epochs, total = dict.fromkeys(left, 0), sum(job.network.epochs for job in left.values())

    def advance(job: Job, checkpoint: bytes) -> None:
        history, latest[job.key] = LossHistory.of(checkpoint), checkpoint
        epochs[job.key] = len(history.losses)
        if history.is_over(job.network) or job.is_pruned(history):
            epochs[job.key] = left.pop(job.key).network.epochs

    def task(job: Job) -> Task:
        arguments = (job, latest.get(job.key), SLICE_SECONDS)
        return Task(f"{job.key} {epochs[job.key]}", _train_slice, lambda: arguments)

    for job in list(left.values()):
        if (file := _checkpoint(folder, job.key)) and file.exists():
            with _refusing_damage(file):
                advance(job, file.read_bytes())
    progress(what, sum(epochs.values()), total)
    slices = folder and folder / "slices"
    while running := list(left.values()):
        for checkpoint, job in zip(runner.run([*map(task, running)], slices), running, strict=True):
            if file := _checkpoint(folder, job.key):
                write_all({file: checkpoint})
            advance(job, checkpoint)
            progress(what, sum(epochs.values()), total)
        if slices:
            shutil.rmtree(slices, ignore_errors=True)
    return [latest[job.key] for job in jobs]


def _train_slice(job: Job, checkpoint: bytes | None, seconds: float) -> bytes:
    torch.set_num_threads(1)
    trainer, end = job.trainer(checkpoint), time.monotonic() + seconds
    for history in trainer.epochs(None):
        if job.is_pruned(history) or time.monotonic() >= end:
            break
    return trainer.as_checkpoint()


def as_onnx(module: nn.Module, features: int, card: Card) -> bytes:
    import onnx

    traced = io.BytesIO()
    with warnings.catch_warnings():
        # The tracer warns of its own age and of fixed sizes. Tests run every network at several.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.cpu(),
            (torch.zeros(2, WINDOW, features),),
            traced,  # type: ignore[arg-type]
            input_names=["windows"],
            output_names=["outputs"],
            dynamic_axes={"windows": {0: "batch"}, "outputs": {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(traced.getvalue())
    model.metadata_props.add(key=serving.CARD, value=card.model_dump_json())
    model.metadata_props.add(key=serving.CHECKSUM, value="0" * 64)
    content: bytes = model.SerializeToString()[:-64]
    return content + serving.digest(content).encode()


def as_weights(module: nn.Module) -> bytes:
    return save({name: _contiguous(value.cpu()) for name, value in module.state_dict().items()})


def _contiguous(value: Tensor) -> Tensor:
    return value.clone(memory_format=torch.contiguous_format)


def from_weights(weights: Path | bytes, card: Card, layout: StepLayout) -> nn.Module:
    """Return the PyTorch network behind an ONNX file, for its gradients."""
    if isinstance(weights, Path):
        file, weights = weights, weights.read_bytes() if weights.exists() else b""
        if serving.digest(weights) != card.weights:
            raise serving.refusal(file, "is missing, damaged or from another training")
    module = build(
        RECIPES[card.model], len(inputs_for(layout, card.scaling).features), layout, card.network
    )
    module.load_state_dict(load(weights))
    return module.eval()
