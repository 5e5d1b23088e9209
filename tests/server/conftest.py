import shutil
from concurrent.futures import wait
from contextlib import closing

import pytest
from playwright.sync_api import sync_playwright

from shieldcast.tasks import WorkerPool


class Lease:
    """A server's share of worker processes that are running already, which saves starting any."""

    def __init__(self, pool):
        self.pool, self.jobs = pool, []

    def submit(self, *call):
        self.jobs.append(self.pool.submit(*call))
        return self.jobs[-1]

    def close(self):
        wait([job for job in self.jobs if not job.cancel()])


@pytest.fixture(scope="session")
def pool():
    with closing(WorkerPool(2, nice=0)) as pool:
        yield pool


@pytest.fixture(scope="module", autouse=True)
def _shared_workers(pool):
    with pytest.MonkeyPatch.context() as patch:
        for module in ("live.adviser", "live.models", "server.running"):
            patch.setattr(f"shieldcast.{module}.WorkerPool", lambda *_: Lease(pool))
        yield


@pytest.fixture(scope="module")
def browser():
    off = ("background-networking", "component-update", "sync", "gpu", "software-rasterizer")
    quiet = [f"--disable-{feature}" for feature in off]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        yield chromium
        chromium.close()
