import numpy as np
import polars as pl
import pytest

import shieldcast

SIZES = {"diameter": 6.5, "ring_width": 1.5, "face_to_tail": 9.0}
BEARINGS = np.radians(np.arange(6) * 60)


@pytest.fixture(scope="session")
def steered():
    """Makes a ring log of a plain shield, whose operator reacts a ring late to a drifting ground.

    Head less tail changes by `gain` mm a ring for each radius that the thrust is off centre.
    """

    def make(rings=250, gain=-50.0, seed=0, restless=0.02, reacts=1.0):
        rng = np.random.default_rng(seed)
        tail, lead, ground, rows = np.zeros(2), np.zeros(2), np.zeros(2), []
        for ring in range(1, rings + 1):
            centre = reacts * (0.002 * tail + 0.012 * lead) + rng.normal(0, restless, 2)
            ground = 0.97 * ground + rng.normal(0, 0.5, 2)
            turn = gain * centre + ground + rng.normal(0, 0.4, 2)
            tail, lead = tail + (lead + turn / 2) / 6 + rng.normal(0, 0.3, 2), lead + turn
            jacks = 150 * (1 + 2 * (centre[0] * np.sin(BEARINGS) + centre[1] * np.cos(BEARINGS)))
            rows.append((ring, *(tail + lead), *tail, *jacks))
        names = [
            f"{end}_{plane}" for end in ("head", "tail") for plane in ("horizontal", "vertical")
        ]
        jacks = [f"jack_pressure_{group}" for group in range(1, 7)]
        return pl.DataFrame(rows, ["ring", *names, *jacks], orient="row")

    return make


@pytest.fixture(scope="session")
def confirmed():
    """Makes a drive that is sized and confirmed, with more of drive.toml as keywords."""

    def make(*frames, machine=None, steering=None, **sections):
        sections["machine"] = {key: each for key, each in (SIZES | (machine or {})).items() if each}
        sections["steering"] = {"confirmed": True} | (steering or {})
        return shieldcast.from_frames(*frames, settings=sections)

    return make
