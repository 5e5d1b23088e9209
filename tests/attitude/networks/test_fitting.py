"""Networks that start from other drives."""

from dataclasses import replace

import numpy as np
import pytest

from shieldcast.analysis.answers import Analysis
from shieldcast.attitude.networks import fitting
from shieldcast.attitude.networks.fitting import NAMED_AXES, pretrain, start_from
from shieldcast.attitude.networks.serving import COARSE, PRODUCT, Card
from shieldcast.drive.store import Drive
from shieldcast.errors import NotEnoughDataError
from shieldcast.priors import Prior
from shieldcast.settings.schema import NetworkSettings

OUTPUT = "inner.body.main.head.6.bias"


@pytest.fixture
def pretrained(problem_of):
    def part(log, so_far, epochs=1, horizon=5):
        problem = problem_of(log)
        settings = problem.settings.overridden("forecast", horizon=horizon)
        settings = settings.model_copy(
            update={"networks": {PRODUCT: NetworkSettings(epochs=epochs)}}
        )
        return pretrain(replace(problem, settings=settings), so_far)

    return part


def fitted(folder, part, afresh=True):
    prior = Prior.from_bytes(Prior({"network": part}).as_bytes())
    drive = Drive.open(folder).with_prior(prior)
    settings = drive.settings.overridden("forecast", model=PRODUCT)
    return fitting.forecaster(
        replace(Analysis(drive, overridden=settings).problem, afresh=afresh)
    ).card


def test_weights_follow_their_channels_between_unlike_drives(
    pretrained, problem_of, by_ring, by_sample, wandering
):
    log = by_ring(wandering(260))
    first = pretrained(log, {})
    assert pretrained(log[:100], first).keys() == pretrained(log[:10], first).keys() == first.keys()
    second = pretrained(log.select("ring", "^head.*$"), first, horizon=3)
    third = pretrained(by_sample(wandering(260)), second)
    assert all(third[key] is array for key, array in second.items())
    assert len(third) == 2 * len(second)

    def start(part, log, network=COARSE):
        return start_from(part, problem_of(log).layout, network)

    before, after = (start(part, log)[OUTPUT].reshape(5, 4) for part in (first, third))
    assert (before != after).tolist() == [[True, True, False, False]] * 3 + [[False] * 4] * 2
    pitched = start(third, log.select("ring", "tail_vertical", front_pitch="head_vertical"))
    assert pitched[OUTPUT].reshape(5, 2).T.tolist() == [after[:, 3].tolist(), [0] * 5]

    assert start(third, log, network=COARSE.changed(width=16)) is None
    assert start(third | {f"coarse/{OUTPUT}": np.zeros(1)}, log) is None


def test_a_prior_serves_a_drive_too_short_alone_and_a_misleading_one_is_dropped(
    pretrained, drive_of, by_ring, wandering
):
    part = pretrained(by_ring(wandering(450, seed=1, step=3.0)), {}, epochs=3)
    short, longer = (drive_of(by_ring(wandering(count)), PRODUCT) for count in (160, 320))
    assert fitted(short, part).training.from_prior

    misleading = part | {f"coarse/{key}": part[f"coarse/{key}"] + 1 for key in NAMED_AXES}
    with pytest.raises(NotEnoughDataError, match="250 are needed"):
        fitted(short, misleading)
    alone = fitted(longer, {})
    assert fitted(longer, part, afresh=False).training.from_prior
    assert fitted(longer, misleading).weights == alone.weights

    earlier = alone.model_dump(exclude={"prior": True, "training": {"from_prior"}})
    assert Card.model_validate(earlier) == alone
