import pytest
from campaign import FAILURES, trial
from mishaps import MISHAPS

SERVED = ("head frozen", "deviations in m", "counter reset")


def assert_safe(outcomes):
    failed = {
        (name, kind) for name, found in outcomes.items() for kind in found if kind in FAILURES
    }
    assert failed == set()
    assert any("out" in found for found in outcomes.values())
    assert any("advised" in found for found in outcomes.values())


@pytest.mark.parametrize(("route", "mishaps"), [("import", tuple(MISHAPS)), ("serve", SERVED)])
def test_no_mishap_gives_a_false_clear_or_wrong_advice(route, mishaps, lease, monkeypatch):
    for module in ("adviser", "models"):
        monkeypatch.setattr(f"shieldcast.live.{module}.WorkerPool", lease)
    assert_safe(trial("simulated by ring", 1, route, mishaps))


@pytest.mark.usefixtures("real_drives")
def test_nor_does_one_on_a_real_drive():
    assert_safe(trial("ZJ", 4, "import", (*SERVED, "one pressure frozen", "another tunnel")))
