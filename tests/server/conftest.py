import pytest


@pytest.fixture(scope="module", autouse=True)
def _shared_workers(lease):
    with pytest.MonkeyPatch.context() as patch:
        for module in ("live.adviser", "live.models", "server.running"):
            patch.setattr(f"shieldcast.{module}.WorkerPool", lease)
        yield
