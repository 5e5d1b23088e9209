"""From PyTorch to the files that a drive keeps, and back."""

import io
import warnings
from pathlib import Path

import onnx
import torch
from safetensors.torch import load, save
from torch import nn

from shieldcast.attitude.features import WINDOW
from shieldcast.attitude.layout import StepLayout
from shieldcast.attitude.networks import model_file
from shieldcast.attitude.networks.course import feed_for
from shieldcast.attitude.networks.model_file import Card
from shieldcast.attitude.networks.recipes import RECIPES
from shieldcast.attitude.networks.training import build

OPSET = 17
"""ONNX Runtime has run this since 2022, so an old site PC can too."""


def as_onnx(module: nn.Module, features: int, card: Card) -> bytes:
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
    model.metadata_props.add(key=model_file.CARD, value=card.model_dump_json())
    model.metadata_props.add(key=model_file.CHECKSUM, value="0" * 64)
    content: bytes = model.SerializeToString()[:-64]
    return content + model_file.digest(content).encode()


def as_weights(module: nn.Module) -> bytes:
    return save(
        {
            name: value.cpu().clone(memory_format=torch.contiguous_format)
            for name, value in module.state_dict().items()
        }
    )


def from_weights(weights: Path | bytes, card: Card, layout: StepLayout) -> nn.Module:
    """Return the PyTorch network behind an ONNX file, for its gradients."""
    if isinstance(weights, Path):
        file, weights = weights, weights.read_bytes() if weights.exists() else b""
        if model_file.digest(weights) != card.weights:
            raise model_file.refusal(file, "is missing, damaged or from another training")
    module = build(
        RECIPES[card.model], len(feed_for(layout, card.scaling).features), layout, card.network
    )
    module.load_state_dict(load(weights))
    return module.eval()
