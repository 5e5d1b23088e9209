from concurrent.futures import Future
from itertools import product
from types import SimpleNamespace

import pytest

import shieldcast
from shieldcast.drive.journal import Journal
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.live import models
from shieldcast.live.models import ModelRegistry
from shieldcast.settings.schema import DriveSettings


def versions(*numbers):
    line = [{"number": number, "model": "online"} for number in numbers]
    return {"versions": {"set": "online", "line": line, "made": 3}}


class Bench:
    """`ModelRegistry`, with a worker that ends each job only when it is told to."""

    def __init__(self, folder, *line):
        journal = SimpleNamespace(mark=lambda name, _: versions(*line)[name])
        self.models, self.jobs = ModelRegistry(folder, journal, DriveSettings(), lambda: None), []
        self.models.worker = self
        self.settle()

    def submit(self, _job, _folder, version, *_):
        self.jobs.append((version, job := Future()))
        return job

    def poll(self):
        self.models.poll(0, 0)

    def finish(self, error=None):
        for version, job in self.jobs:
            job.set_exception(error) if error else job.set_result(version)
        self.jobs = []

    def settle(self):
        while self.models.record().fitting:
            self.finish()
            self.poll()

    def press(self, button):
        try:
            getattr(self.models, button)()
        except InputError:
            return False
        return True

    @property
    def outcomes(self):
        return [event.body["outcome"] for event in self.models.events]


@pytest.fixture
def bench(tmp_path, monkeypatch):
    def running(version):
        layout = SimpleNamespace(cadence="ring")
        return SimpleNamespace(
            version=version, cursor=0, scored=0, layout=layout, reset_score=lambda: None
        )

    monkeypatch.setattr(models, "RunningModel", running)
    monkeypatch.setattr(models, "WorkerPool", lambda: None)
    return lambda *line: Bench(tmp_path, *line)


STEPS = {
    "poll": Bench.poll,
    "finish": Bench.finish,
    "import": lambda bench: bench.models.adopt(DriveSettings()),
    "roll back": lambda bench: bench.press("roll_back"),
    "refit": lambda bench: bench.press("refit"),
}


@pytest.mark.parametrize("line", [(1, 2), (1, 2, 3)])
@pytest.mark.parametrize("before", [(), ("refit",), ("refit", "poll"), ("import", "poll")])
def test_a_roll_back_goes_back_once_whatever_comes_after_it(bench, line, before):
    for after in product(["poll", "finish", "import", "roll back"], repeat=4):
        site = bench(*line)
        for step in (*before, "roll back", *after):
            STEPS[step](site)
        site.settle()
        record = site.models.record()
        assert (record.in_use, record.on_trial) == (f"online v{line[-2]}", None), after
        assert site.outcomes == ["rolled back"], after
        assert site.models.marks()["versions"]["line"][-1]["number"] == line[-2]


def test_a_refit_is_made_once_however_often_it_is_asked(bench):
    for after in product(["poll", "finish", "refit"], repeat=4):
        site = bench(1)
        for step in ("refit", *after):
            STEPS[step](site)
        site.settle()
        assert site.models.record().on_trial == "online v4", after


def test_a_change_of_model_during_a_roll_back_prevails(bench):
    site = bench(1, 2)
    site.press("roll_back")
    site.poll()
    site.models.adopt(DriveSettings().overridden("forecast", model="persistence"))
    site.settle()
    assert site.models.record().in_use == "persistence v1"
    assert site.models.marks()["versions"]["line"] == [{"number": 1, "model": "persistence"}]


def test_a_roll_back_that_fails_changes_nothing_and_can_be_asked_again(bench):
    site = bench(1, 2)
    site.press("roll_back")
    site.poll()
    site.finish(NotEnoughDataError("Too few rows."))
    site.settle()
    assert site.models.record().in_use == "online v2"
    site.press("roll_back")
    site.settle()
    assert site.outcomes == ["failed", "rolled back"]


@pytest.mark.parametrize("line", [(), (1, 2)])
def test_a_drive_serves_after_two_roll_backs_or_with_no_model_listed(
    site, tmp_path, ring_log, line
):
    shieldcast.import_files(tmp_path, ring_log.head(60))
    with Journal(tmp_path, create=True) as journal:
        journal.write(marks=versions(*line))
    with site(tmp_path) as live:
        for _ in range(2):
            live.http.post("/api/models/roll-back")
        live.state(lambda state: state["model"]["in_use"] == "online v1")
    with Journal(tmp_path) as journal:
        assert journal.mark("versions") == versions(1)["versions"]
