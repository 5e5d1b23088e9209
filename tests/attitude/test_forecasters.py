"""A small Chronos-2 with random weights stands in for the real one, which is 480 MB."""

import numpy as np
import pytest
import torch
from chronos import Chronos2Pipeline
from chronos.chronos2 import Chronos2Model
from chronos.chronos2.config import Chronos2CoreConfig
from numpy.testing import assert_allclose

import shieldcast


def test_it_loads_from_a_folder_and_gives_the_pipeline_s_own_median(drive_of, ring_log):
    drive = drive_of(ring_log)
    patches = {"input_patch_size": 8, "input_patch_stride": 8, "output_patch_size": 8}
    config = Chronos2CoreConfig(
        d_model=16,
        d_kv=4,
        d_ff=16,
        num_layers=1,
        num_heads=2,
        chronos_config={
            "context_length": 512,
            "use_reg_token": True,
            "quantiles": [n / 10 for n in range(1, 10)],
            **patches,
        },
        chronos_pipeline_class="Chronos2Pipeline",
    )
    torch.manual_seed(0)
    Chronos2Model(config).save_pretrained(drive / "small")
    toml = drive / "drive.toml"
    toml.write_text(
        toml.read_text("utf-8").replace("[forecast]", '[forecast]\nchronos = "small"'), "utf-8"
    )

    made = shieldcast.backtest_attitude(drive, model="chronos-2", from_ring=248).predictions

    names = ["head_horizontal", "head_vertical", "tail_horizontal", "tail_vertical"]
    context = np.pad(
        ring_log.head(248).select(names).to_numpy().T,
        ((0, 0), (512 - 248, 0)),
        constant_values=np.nan,
    )
    quantiles, _ = Chronos2Pipeline.from_pretrained(drive / "small").predict_quantiles(
        context[None], 5, [0.5]
    )
    assert_allclose(made.filter(ring=248)["forecast"], quantiles[0][..., 0].T.flatten(), atol=1e-2)

    (drive / "small" / "config.json").write_text("{")
    with pytest.raises(shieldcast.InputError, match='cannot be loaded from "small"'):
        shieldcast.forecast_attitude(drive, model="chronos-2")
