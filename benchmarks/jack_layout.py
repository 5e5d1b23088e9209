"""The check of the jack layout: false alarms on the right one, and what it makes of wrong ones.

The constants were chosen on ZJ's rings 1 to 1250 and simulator seeds below 100, which are left out.
Windows start every 10 rings on the real drives and every 40 on the simulated, so they overlap.
"""

from dataclasses import replace

import drives
import numpy as np
import polars as pl

from shieldcast import JackLayout
from shieldcast.geometry.cross_section import even_bearings, jack_levers, thrust_centre
from shieldcast.simulator import draw_machine, draw_strata, simulate

WINDOWS = (40, 60, 100, 200, 400)
COLUMNS = (
    "head_horizontal",
    "head_vertical",
    "tail_horizontal",
    "tail_vertical",
    "^jack_pressure_.*$",
)


def real(name, first, last):
    """Return the stations, and the true bearings, the areas, the spacing and the windows' step."""
    log = pl.read_csv(drives.path(name), infer_schema_length=None)
    log = log.filter(pl.col("ring").is_between(first, last)).select(*drives.SLURRY_SHIELD)
    return log.to_numpy().astype(float), np.array(even_bearings(6)), np.ones(6), 1.0, 10


def simulated(seed, groups):
    bearings, spacing = np.array(even_bearings(groups)), (0.5, 1.0)[seed % 2]
    areas = 1 - 0.25 * np.cos(np.radians(bearings))
    machine = replace(draw_machine(seed), jack_bearings=tuple(bearings), jack_areas=tuple(areas))
    log = simulate(440, seed, machine=machine, strata=draw_strata(seed)).log
    station = (pl.col("chainage") / machine.ring_width / spacing).floor()
    log = log.filter(pl.col("advance_speed") >= 1).group_by(station, maintain_order=True)
    means = log.agg(pl.mean(name) for name in COLUMNS).drop("chainage")
    return means.to_numpy(), bearings, areas, spacing, 40


def listings(true, rng):
    """Return what drive.toml might list, by name."""
    place = rng.choice([-360, 360]) / len(true)
    swapped, pair = true.copy(), rng.choice(len(true), 2, replace=False)
    swapped[pair] = true[pair[::-1]]
    return {
        "right": true,
        "half a place": true + place / 2,
        "one place": true + place,
        "two places": true + 2 * place,
        "anticlockwise": -true,
        "upside down": 180 - true,
        "two swapped": swapped,
    } | ({"top, bottom, left, right": true[[0, 2, 3, 1]]} if len(true) == 4 else {})


def looks_pinned_down(head, tail, centre):
    """Tell whether least squares finds both gains 3 standard errors on the right side of zero."""
    lead = head - tail
    past = np.hstack((lead, head, centre))
    table = np.hstack((np.diff(lead, axis=0)[1:], centre[2:], past[1:-1], past[:-2]))
    table = table[np.isfinite(table).all(axis=1)]
    if len(table) < 20:
        return False
    turn, inputs = np.split(table - table.mean(axis=0), [2], axis=1)
    for plane in (0, 1):
        solver = np.linalg.pinv(own := np.delete(inputs, 1 - plane, axis=1))
        gains = solver @ turn[:, plane]
        scale = np.std(turn[:, plane] - own @ gains, ddof=own.shape[1] + 1)
        if gains[0] > -3 * scale * np.linalg.norm(solver[0]):
            return False
    return True


def trials(stations, true, areas, spacing, step):
    rng = np.random.default_rng(0)
    for rings in WINDOWS:
        length = round(rings / spacing)
        for first in range(0, len(stations) - length + 1, round(step / spacing)):
            head, tail, pressures = np.split(stations[first : first + length], [2, 4], axis=1)
            for listing, bearings in listings(true, rng).items():
                found = JackLayout.learn(head, tail, pressures, bearings % 360, areas, spacing)
                centre = thrust_centre(pressures, areas, jack_levers(bearings))
                refuted = found.state == "disagrees"
                offered = found.clock and np.allclose(np.mod(found.clock, 12), true / 30, atol=0.01)
                advised = not refuted and looks_pinned_down(head, tail, centre)
                yield {
                    "listing": listing,
                    "rings": rings,
                    "disagrees": refuted,
                    "agrees": found.state == "agrees",
                    "in doubt": found.probability < 0.5,
                    "right offer": bool(offered) if refuted else None,
                    "advised": advised,
                    "advised and not in doubt": advised and found.probability >= 0.5,
                }


def report(name, cases):
    table = pl.DataFrame([row for case in cases for row in trials(*case)], infer_schema_length=None)
    shares = (pl.col(pl.Boolean).mean() * 100).round(1)
    summary = table.group_by("listing", "rings", maintain_order=True).agg(pl.len(), shares)
    print(f"{name}, in % of windows. A right offer is in % of those that disagree.")
    print(summary.sort("listing", "rings").write_csv())


if __name__ == "__main__":
    report("ZJ", [real("zj_rings.csv", 1251, 2499)])
    report("TSJY", [real("tsjy_uplift_rings.csv", 1, 700)])
    report("Simulated, 3 to 6 groups", map(simulated, range(100, 106), (3, 4, 4, 5, 6, 6)))
    report("Simulated, 8 to 16 groups", map(simulated, range(106, 109), (8, 12, 16)))
