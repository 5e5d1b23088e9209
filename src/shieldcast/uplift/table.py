"""The fused table, as `export DRIVE rings` writes it."""

import numpy as np
import polars as pl

from shieldcast.sensing.record import JudgedTunnel
from shieldcast.uplift.features import AGES, CANDIDATES, FEATURES, RECENT
from shieldcast.uplift.fusion import Fused
from shieldcast.uplift.local_level import AVERAGES
from shieldcast.uplift.readings import Readings


def ring_table(tunnel: JudgedTunnel) -> pl.DataFrame:
    """Return one row for each logged ring, with null for whatever the drive lacks.

    Nothing is filled in, but for the age of a ring with no stable reading, which is the one
    expected when it was built.
    """
    fused = Fused.of(tunnel)
    readings = Readings(tunnel.survey, fused, tunnel.settings.uplift, {})
    rows = fused.logged
    recent, age = np.full((len(rows), len(AVERAGES)), np.nan), np.full((len(rows), 2), np.nan)
    for at, row in enumerate(rows):
        if len((known := readings.as_of(int(row))).stable):
            recent[at], age[at] = [known.recent(count) for count in AVERAGES], known.usual_age
    stable = readings.as_of(int(rows[-1]), all_taken=True).stable
    stable = stable[np.isin(stable.row, rows)]
    uplift, read = np.full(len(rows), np.nan), np.searchsorted(rows, stable.row)
    uplift[read], age[read] = stable.uplift, stable.age

    found = {name: values[rows] for name, values in fused.measured(raw=True).items()}
    found |= dict(zip(AGES, age.T, strict=True))
    names = dict.fromkeys((*CANDIDATES, *(name for name in FEATURES if name != RECENT), *found))
    columns = {name: found.get(name, np.full(len(rows), np.nan)) for name in names}
    columns |= {f"recent_uplift_{n}": mean for n, mean in zip(AVERAGES, recent.T, strict=True)}
    figures = pl.DataFrame(columns | {"uplift": uplift}, nan_to_null=True)
    return fused.table[rows].select("ring", "time", "chainage").hstack(figures)
