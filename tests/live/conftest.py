import shutil
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from serve import begun
from serving import as_samples, until

import shieldcast
from shieldcast.live import adviser, models
from shieldcast.settings import document


class Site:
    """A server in this process, as its users reach it."""

    def __init__(self, served):
        # Plain HTTP needs no certificates, which are slow to load.
        self.http = httpx.Client(base_url=served.url, timeout=60, trust_env=False, verify=False)
        self.monitor = served.monitor

    def send(self, log):
        return self.http.post("/api/samples", json=as_samples(log)).raise_for_status()

    def state(self, condition=lambda _: True):
        """Return the state, once every sample is dealt with and a condition holds."""

        fetched = None

        def settled():
            nonlocal fetched
            published, newest = self.monitor.state, self.monitor.journal.newest
            if published is fetched or not published.outlook or published.sample != newest:
                return None
            fetched, state = published, self.http.get("/api/state").json()
            return state["outlook"] and state["sample"] == newest and condition(state) and state

        return until(settled)

    def advice(self, condition):
        """Return the advice, once there is some and a condition holds."""
        advice = None

        def holds(_state):
            nonlocal advice
            advice = self.http.get("/api/advice").json()
            return advice and condition(advice)

        self.state(holds)
        return advice

    def events(self, kind):
        return self.http.get("/api/journal", params={"kind": kind}).json()[::-1]


@pytest.fixture(scope="session")
def site(lease):
    @contextmanager
    def serving(folder, **sections):
        if sections:
            path = folder / "drive.toml"
            toml = path.read_text("utf-8") if path.exists() else document.template()
            for section, values in sections.items():
                toml = document.with_values(toml, section, values)
            path.write_text(toml, "utf-8")
        with ExitStack() as stack:
            with pytest.MonkeyPatch.context() as patch:
                for module in (adviser, models):
                    patch.setattr(module, "WorkerPool", lease)
                found = Site(stack.enter_context(shieldcast.serve(folder, port=0)))
            stack.enter_context(found.http)
            yield found

    return serving


@pytest.fixture(scope="session")
def narrow_log(sample_log):
    """The fewer channels a log has, the quicker it is forecast. These place and time each row."""
    return sample_log.select(
        "time", "ring", "chainage", "advance_speed", "head_vertical", "^jack_stroke_.*$"
    )


@pytest.fixture(scope="session")
def sixty_rings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sixty rings")
    rest = begun(folder, 62, imported=60)
    shieldcast.fit_attitude(folder)
    return folder, rest


@pytest.fixture
def rest(sixty_rings, tmp_path):
    """Put a fitted drive of 60 simulated rings in `tmp_path`, and return its next two rings."""
    folder, rest = sixty_rings
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    return rest
