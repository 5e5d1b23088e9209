import os
import pickle
import shutil
from concurrent.futures import wait
from contextlib import closing
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import Phase, settings
from playwright.sync_api import sync_playwright

import shieldcast
from shieldcast.attitude.networks.serving import RECIPES
from shieldcast.settings.document import with_values
from shieldcast.simulator import simulate
from shieldcast.tasks import WorkerPool

PHASES = (Phase.explicit, Phase.generate)  # Shrinking a whole drive takes minutes.
settings.register_profile(
    "seeded", phases=PHASES, derandomize=True, deadline=None, max_examples=25, database=None
)
settings.load_profile("seeded")

SMALL = {"channels": 16, "layers": 1, "feed_forward": 32}


@pytest.fixture(scope="session")
def real_drives():
    """The folder of public logs, which may not be redistributed with this project."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SHIELDCAST_DATA", beside)) / "drives"
    if not folder.is_dir():
        pytest.skip(f"the public logs are not in {folder}; set SHIELDCAST_DATA")
    return folder


@pytest.fixture(scope="session")
def sample_log():
    """Twelve simulated rings, by sample, with all 44 channels and stoppages."""
    return simulate(rings=12, seed=1).log


@pytest.fixture(scope="session")
def ring_log():
    """The last advancing sample of each of 250 simulated rings, with no times."""
    log = simulate(rings=250, seed=2, faults=False).log
    by_ring = log.filter(log["advance_speed"] >= 1).unique("ring", keep="last").sort("ring")
    return by_ring.select("ring", "^(head|tail)_.*$", "^jack_pressure_.*$")


@pytest.fixture(scope="session")
def configure():
    """Return a function that sets keys in one section of a drive's drive.toml.

    A short `horizon` is the usual way to save time, since each step ahead has its own regressions.
    """

    def configure(drive, section, **values):
        toml = Path(drive, "drive.toml")
        toml.write_text(with_values(toml.read_text("utf-8"), section, values), "utf-8")

    return configure


@pytest.fixture
def small():
    """The settings of a network with a tenth of the work, for tests that do not need its skill."""
    return dict(SMALL)


@pytest.fixture
def few_forecasts(monkeypatch):
    """Explain four forecasts instead of thirty, since each takes as long as a short backtest."""
    monkeypatch.setattr("shieldcast.attitude.explanation.FORECASTS", 4)


@pytest.fixture
def short_replay(monkeypatch):
    """Replay a report's steering over 32 rings instead of 100, where its figures do not matter."""
    monkeypatch.setattr("shieldcast.analysis.answers.REPLAYED_RINGS", 32)


@pytest.fixture(scope="session")
def study(tmp_path_factory, running_worker, configure):
    """The least study of a simulated drive that still has a spread. It explains two forecasts.

    Under pytest-xdist, the first process to need it makes it for them all.
    """
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    drive, saved = shared / "studied", shared / "study.pickle"
    with FileLock(shared / "study.lock"), pytest.MonkeyPatch.context() as patch:
        if not saved.exists():
            patch.setattr("shieldcast.tasks.WorkerPool", running_worker)
            patch.setattr("shieldcast.attitude.explanation.FORECASTS", 2)
            patch.setattr("shieldcast.research.attitude_study.TIMED_BATCHES", 1)
            shieldcast.simulate(drive, rings=8, seed=1)
            configure(drive, "forecast", horizon=2)
            configure(drive, "networks", **dict.fromkeys(RECIPES, SMALL))
            made = shieldcast.study_attitude(drive, seeds=2, epochs=1, windows=150, workers=1)
            saved.write_bytes(pickle.dumps(made))
        return pickle.loads(saved.read_bytes())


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
def lease():
    with closing(WorkerPool(2, nice=0)) as pool:
        yield lambda *_: Lease(pool)


@pytest.fixture(scope="module")
def browser():
    off = ("background-networking", "component-update", "sync", "gpu", "software-rasterizer")
    quiet = [f"--disable-{feature}" for feature in off]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        yield chromium
        chromium.close()


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def contents():
    def contents(folder):
        files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
        return {path: path.read_bytes() for path in files}

    return contents
