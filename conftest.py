"""The setting in which the examples in docstrings run, and what they share with the tests."""

import shutil
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import shieldcast
from shieldcast import tasks


@pytest.fixture(scope="session")
def running_worker():
    """What takes the place of `WorkerPool`, to give every call's tasks to one lasting process."""
    with closing(tasks.WorkerPool(nice=0)) as pool:
        yield lambda *_, **_options: SimpleNamespace(submit=pool.submit, close=lambda: None)


@pytest.fixture(scope="module")
def one_worker(running_worker):
    """Start no new process for a module's tasks, since each would import the libraries again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks, "WorkerPool", running_worker)
        yield


@pytest.fixture(scope="session")
def fitted_drive(tmp_path_factory):
    """A small simulated drive, confirmed and fitted. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("fitted") / "east"
    shieldcast.simulate(folder, rings=40, seed=1)
    shieldcast.run(folder)
    return folder


@pytest.fixture(autouse=True)
def _examples(request):
    """Give each example a scratch folder, with a drive named "east" in it."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("one_worker")
        scratch = request.getfixturevalue("tmp_path")
        shutil.copytree(request.getfixturevalue("fitted_drive"), scratch / "east")
        request.getfixturevalue("monkeypatch").chdir(scratch)
        request.getfixturevalue("doctest_namespace").update(shieldcast=shieldcast, pl=pl, np=np)
