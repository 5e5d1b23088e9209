import numpy as np
import pytest
import torch
from plain import PlainCnnPatchTST

from shieldcast.attitude.networks.architectures import (
    ARCHITECTURES,
    ConvolutionBlock,
    Dimensions,
    DLinear,
    Dropout,
    OnLevels,
)
from shieldcast.settings.schema import NetworkSettings

PAPER = Dimensions(features=56, channels=12, horizon=5)


def count(module):
    return sum(part.numel() for part in module.parameters())


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("gru", 218_940),
        ("lstm", 275_772),
        ("cnn-lstm", 351_356),
        ("dlinear", 201_720),
        ("direct", 11_644),
        ("cnn-patchtst", 259_380),
    ],
)
def test_parameter_counts(name, parameters):
    assert count(ARCHITECTURES[name](PAPER, NetworkSettings())) == parameters


def test_the_convolution_block_and_the_ablations_differ_by_their_own_parts():
    full = count(ARCHITECTURES["cnn-patchtst"](PAPER, NetworkSettings()))
    lacks = {
        name: full - count(ARCHITECTURES[name](PAPER, NetworkSettings()))
        for name in ("no-gate", "no-direct", "no-transformer")
    }
    gate, attention = 120 * 60 + 60, 4 * (32 * 32 + 32) + 2 * 32
    assert count(ConvolutionBlock(56, 64)) == 71_488
    assert lacks == {"no-gate": gate, "no-direct": gate + 11_644, "no-transformer": 2 * attention}


def test_it_computes_what_the_stock_layers_do():
    torch.manual_seed(0)
    module, windows = OnLevels("cnn-patchtst", PAPER, NetworkSettings()), torch.randn(7, 30, 56)
    module(3 * windows + 1)  # Moves batch norm's statistics off their defaults.
    plain = PlainCnnPatchTST().copy(module).eval()
    torch.testing.assert_close(module.eval()(windows), plain(windows), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("patch", "stride"), [(8, 4), (2, 3), (6, 1)])
def test_the_latest_step_is_seen_whatever_the_patches(patch, stride):
    module = ARCHITECTURES["patchtst"](PAPER, NetworkSettings(patch=patch, stride=stride)).eval()
    windows = torch.randn(1, 30, 56, requires_grad=True)
    module(windows).sum().backward()
    assert windows.grad[0, -1].abs().sum() > 0


def test_dlinear_s_trend_is_a_moving_average_padded_with_its_ends():
    series = np.random.default_rng(0).normal(size=30)
    expected = np.convolve(np.pad(series, 12, mode="edge"), np.ones(25) / 25, "valid")
    np.testing.assert_allclose(
        DLinear(PAPER, NetworkSettings()).average.numpy() @ series, expected, atol=1e-6
    )


def test_dropout_drops_each_value_at_its_rate_and_independently_of_its_neighbour():
    dropout = Dropout(0.15)
    masks = torch.stack([dropout(torch.ones(40)) for _ in range(4000)]).numpy()
    np.testing.assert_allclose((masks == 0).mean(axis=0), 0.15, atol=0.03)
    assert masks.mean() == pytest.approx(1, abs=0.01)
    assert abs(np.corrcoef(masks[:, 0], masks[:, 1])[0, 1]) < 0.08
    assert dropout.eval()(torch.ones(40)).eq(1).all()
