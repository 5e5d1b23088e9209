from itertools import islice

import numpy as np
import pytest
import torch

from shieldcast import DriveError
from shieldcast.attitude.networks import fitting
from shieldcast.attitude.networks.serving import PRODUCT, PUBLISHED, RECIPES
from shieldcast.attitude.networks.training import Trainer
from shieldcast.settings.schema import NetworkSettings


@pytest.fixture
def trainer_of(problem_of, sample_log):
    def trainer(name, **settings):
        dataset = fitting.dataset_for(problem_of(sample_log), name).thinned(200)
        return Trainer(RECIPES[name], dataset, NetworkSettings(**settings))

    return trainer


@pytest.mark.parametrize("name", [PUBLISHED, PRODUCT, "gru"])
def test_an_interrupted_training_ends_as_an_unbroken_one(trainer_of, tmp_path, name):
    unbroken = trainer_of(name, epochs=4).train()
    assert len(list(islice(trainer_of(name, epochs=4).epochs(tmp_path), 2))) == 2
    reported = []
    resumed = trainer_of(name, epochs=4).train(
        tmp_path, lambda _what, done, _total: reported.append(done)
    )
    assert reported == [2, 3, 4]
    assert resumed.history.losses == unbroken.history.losses
    torch.testing.assert_close(
        resumed.module.state_dict(), unbroken.module.state_dict(), rtol=0, atol=0
    )


def test_it_stops_on_patience_and_keeps_the_best_epoch_by_the_weighted_loss(trainer_of):
    trainer = trainer_of("direct", learning_rate=0.1, patience=3)
    trained = trainer.train()
    history, validation = trained.history, trainer.dataset.validation
    assert len(history.losses) == history.best_epoch + 3 < 300
    weights = np.array([1] * 10 + [3] * 2)
    loss = (weights * (trained(validation.windows()) - validation.targets) ** 2).mean()
    assert loss == pytest.approx(min(history.losses), rel=1e-4)


def test_one_update_is_that_of_stock_adamw(trainer_of):
    trainer, plain = (trainer_of("dlinear", batch=1000, weight_decay=0.5) for _ in range(2))
    examples = trainer.dataset.training
    trainer.run_epoch(0)
    optimiser = torch.optim.AdamW(plain.module.parameters(), 3e-4, weight_decay=0.5)
    error = plain.module(torch.tensor(examples.windows())) - torch.tensor(examples.targets)
    (error**2 * torch.tensor([1] * 10 + [3] * 2)).mean().backward()
    optimiser.step()
    for mine, stock in zip(trainer.module.parameters(), plain.module.parameters(), strict=True):
        assert ((mine - stock).abs() < 1e-6).float().mean() > 0.999


def test_windows_are_views_of_the_rows(trainer_of):
    trainer = trainer_of(PUBLISHED)
    assert np.shares_memory(trainer.windows.numpy(), trainer.dataset.training.rows)


def test_a_damaged_checkpoint_is_refused_by_name(trainer_of, tmp_path):
    checkpoint = trainer_of("direct", epochs=1).train(tmp_path).checkpoint
    checkpoint.write_bytes(b"half a file")
    with pytest.raises(DriveError, match=checkpoint.name):
        trainer_of("direct", epochs=1).train(tmp_path)
