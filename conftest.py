"""The setting in which the examples in docstrings run."""

import shutil

import numpy as np
import polars as pl
import pytest

import shieldcast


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
        scratch = request.getfixturevalue("tmp_path")
        shutil.copytree(request.getfixturevalue("fitted_drive"), scratch / "east")
        request.getfixturevalue("monkeypatch").chdir(scratch)
        request.getfixturevalue("doctest_namespace").update(shieldcast=shieldcast, pl=pl, np=np)
