"""When a direction, which names no pressures, is renewed and when it expires."""

from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace

import pytest

import shieldcast
from shieldcast.live import adviser
from shieldcast.sensing.drives import judged
from shieldcast.tunnel.alignment import TargetLine

SIZES = {"diameter": 8.84, "ring_width": 1.6, "face_to_tail": 10.0}


@pytest.fixture(scope="module")
def young(ring_log):
    settings = {"machine": SIZES, "steering": {"confirmed": True}}
    drive = shieldcast.from_frames(ring_log.head(22), settings=settings)
    return shieldcast.steer(drive), judged(drive).judged.present, drive.settings


@pytest.mark.parametrize(
    ("bar", "rings", "renewed", "expired"),
    [
        ([0, 0, 0, 0, 0, 0], 0, False, False),
        ([3, 0, 0, -3, 0, 0], 0, False, False),
        ([15, 0, 0, -15, 0, 0], 0, True, False),
        ([9, 9, 9, 9, 9, 9], 0, True, False),
        ([35, 0, 0, -35, 0, 0], 0, True, True),
        ([0, 0, 0, 0, 0, 0], 1, True, False),
        ([0, 0, 0, 0, 0, 0], 3, True, True),
    ],
)
def test_a_direction_ages_as_pressures_do(young, monkeypatch, bar, rings, renewed, expired):
    advice, then, settings = young
    assert (advice.answer, advice.groups) == ("direction", [])
    (job := Future()).set_result(adviser.Review(1, 0, None, advice, [], TargetLine(), False))
    monkeypatch.setattr(adviser, "WorkerPool", lambda: SimpleNamespace(submit=lambda *_: job))
    held = adviser.Adviser(None, SimpleNamespace(mark=lambda _, default: default), lambda: None)
    held.request_if_due(0, then, settings, blind=False)
    held.collect()
    assert held.offers_steering

    by_name = {f"jack_pressure_{group}": by for group, by in enumerate(bar, start=1)}
    working = {name: value + by_name.get(name, 0) for name, value in then.working.items()}
    now = replace(then, working=working, ticks=then.ticks + 1, ring=then.ring + rings)
    held.request_if_due(1, now, settings, blind=False)
    assert (bool(held.job), bool(held.expired(now, settings))) == (renewed, expired)
