"""Print the ring-to-ring changes of real drives beside those of simulated ones.

The sizes in `draw_conditions` are set by this table. ZJ is read only before ring 2500, since the
rest is kept for scoring. Both planes are pooled, and the simulated crews aim at the axis.
"""

import drives
import numpy as np
import polars as pl
from closed_loop import ADVANCING, DEVIATIONS, Trial

SEEDS, KEPT_FROM = range(12), 2500
JUMP = 8.0  # mm
LAGS = (1, 2, 5)


def real(name):
    table = pl.read_csv(drives.path(name), infer_schema_length=None).rename(drives.SLURRY_SHIELD)
    return table.filter(pl.col("ring") < KEPT_FROM)


def simulated(seed, *, real_like):
    made = Trial(seed, real_like=real_like).crews
    sound = made.log.filter(ADVANCING & made.truth["fault"].is_null())
    return sound.group_by("ring").agg(DEVIATIONS.mean())


def changes(logs):
    """Return the head's and the tail's changes end to end, with NaN across gaps and seams."""
    parts = []
    for log in logs:
        every = log.select(ring=pl.int_range(pl.min("ring"), pl.max("ring") + max(LAGS)))
        rings = every.join(log, on="ring", how="left").sort("ring")
        for plane in ("horizontal", "vertical"):
            parts.append(np.diff(rings.select(f"head_{plane}", f"tail_{plane}"), axis=0))
    return np.vstack(parts).T


def figures(change):
    """Return three percentiles of a change's size, and its autocorrelation without the extremes."""
    sizes = np.nanpercentile(np.abs(change), [50, 90, 99])
    kept = np.ma.masked_invalid(np.clip(change, -sizes[-1], sizes[-1]))
    correlations = (np.ma.corrcoef(kept[lag:], kept[:-lag])[0, 1] for lag in LAGS)
    return ", ".join(f"{x:.1f}" for x in sizes), ", ".join(f"{x:.2f}" for x in correlations)


if __name__ == "__main__":
    logs = {
        "ZJ": [real("zj_rings.csv")],
        "TSJY": [real("tsjy_uplift_rings.csv")],
        "real-like": [simulated(seed, real_like=True) for seed in SEEDS],
        "Fangbai": [simulated(seed, real_like=False) for seed in SEEDS],
    }
    print(f"Percentiles 50, 90 and 99 of the size in mm; autocorrelation at {LAGS} rings")
    for name, each in logs.items():
        head, tail = changes(each)
        print(name)
        for what, change in {"head": head, "tail": tail, "head less tail": head - tail}.items():
            print(f"  {what}:", "; ".join(figures(change)))
        jumps = (np.minimum(head, tail) > JUMP) | (np.maximum(head, tail) < -JUMP)
        print(f"  both over {JUMP:g} mm one way: {jumps[np.isfinite(head + tail)].mean():.1%}")
