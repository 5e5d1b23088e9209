from contextlib import contextmanager

import httpx
import pytest
from serving import as_samples, until

import shieldcast
from shieldcast.settings import document


class Site:
    """A server in this process, as its users reach it."""

    def __init__(self, served):
        self.http = httpx.Client(base_url=served.url, timeout=60, trust_env=False)
        self.monitor = served.monitor

    def send(self, log):
        return self.http.post("/api/samples", json=as_samples(log)).raise_for_status()

    def state(self, condition=lambda state: True):
        """Return the state, once every sample is dealt with and a condition holds."""

        def settled():
            state = self.http.get("/api/state").json()
            done = state["outlook"] and state["sample"] == self.monitor.journal.newest
            return done and condition(state) and state

        return until(settled)

    def events(self, kind):
        return self.http.get("/api/journal", params={"kind": kind}).json()[::-1]


@pytest.fixture(scope="session")
def site():
    @contextmanager
    def serving(folder, **sections):
        if sections:
            path = folder / "drive.toml"
            toml = path.read_text("utf-8") if path.exists() else document.template()
            for section, values in sections.items():
                toml = document.with_values(toml, section, values)
            path.write_text(toml, "utf-8")
        with shieldcast.serve(folder, port=0) as served, (found := Site(served)).http:
            yield found

    return serving
