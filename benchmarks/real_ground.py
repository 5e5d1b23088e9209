"""Steering replayed on the public drives' own ground, with the advice asked for at every ring.

This replay shares no code with `steer --backtest`. The adviser gets the altered log as a frame, and
cleans it and learns from it afresh each time. Where it gives no pressures, the crews' own are used.
Settings were chosen on ZJ before ring 2500, and on TSJY.
"""

import argparse
from collections import Counter
from functools import partial
from typing import NamedTuple

import drives
import numpy as np
import polars as pl
from scipy.optimize import least_squares, minimize

import shieldcast

MACHINE = {"diameter": 14.0, "ring_width": 2.0, "face_to_tail": 14.0}  # These are guesses.
RINGS, SETTLING, LEAK, CHANGE = 100, 15, 0.07, 20.0
STRETCHES = {"zj_rings.csv": (2601, 2791, 2981), "tsjy_uplift_rings.csv": (280, 400, 560)}
SEARCHED = range(401, 2402, 100)
BEARINGS = np.radians(60 * np.arange(6))
LEVERS = np.column_stack((np.sin(BEARINGS), np.cos(BEARINGS)))

LAW = (0.113, 0.033, 0.337, 0.265, -0.094, -0.099, 0.362, -0.037, 0.101)
"""By `search`: the least RMS on ZJ's rings 401 to 2500, within the crews' movement."""


class Log(NamedTuple):
    ring: np.ndarray
    head: np.ndarray
    tail: np.ndarray
    pressures: np.ndarray

    @classmethod
    def read(cls, name):
        return cls(*np.split(drives.steered(name).to_numpy().astype(float), [1, 3, 5], axis=1))

    @property
    def centre(self):
        return self.pressures @ LEVERS / self.pressures.sum(axis=-1, keepdims=True)

    def rows(self, span):
        return Log(*(part[span] for part in self))


def slow(values):
    return pl.DataFrame(values).select(pl.all().ewm_mean(alpha=1 / 25)).to_numpy()


def gain(log):
    """Regress the turn on the thrust, with four lags and a slow mean of lead, head and thrust."""
    found = []
    for plane in (0, 1):
        levels = np.column_stack(
            [each[:, plane] for each in (log.head - log.tail, log.head, log.centre)]
        )
        past = [levels[4 - lag : -lag] for lag in range(1, 5)]
        inputs = np.column_stack(
            (levels[4:, 2], *past, slow(levels)[3:-1], np.ones(len(levels) - 4))
        )
        turn = np.diff(levels[3:, 0])
        fit = least_squares(
            lambda b, x=inputs, y=turn: x @ b - y,
            np.linalg.lstsq(inputs, turn)[0],
            loss="huber",
            f_scale=3.0,
        )
        found.append(fit.x[0])
    return np.array(found)


def replay(log, first, gain, helm, spring_back=0.0, swing=0.0, rings=RINGS, settling=SETTLING):
    """Return the scored rings as `helm` would have steered them. It is given the log so far."""
    start = int(np.searchsorted(log.ring[:, 0], first))
    altered, recorded = Log(*(part.copy() for part in log)), log.centre
    lead = tail = before = np.zeros(2)
    for row in range(start, start + rings):
        if (chosen := helm(altered.rows(slice(row)), gain)) is not None:
            altered.pressures[row] = chosen * log.pressures[row].sum() / chosen.sum()
        difference = altered.rows(row).centre - recorded[row]
        turn = gain * (difference - spring_back * before) - LEAK * lead
        tail = tail + lead * MACHINE["ring_width"] / MACHINE["face_to_tail"] + swing * turn
        lead, before = lead + turn, difference
        altered.head[row] += tail + lead
        altered.tail[row] += tail
    return altered.rows(slice(start + settling, start + rings))


def crews(_log, _gain):
    return None


def turned(log, gain, turn):
    """Return the pressures for so many more mm of turn a ring. Only the change is limited."""
    now = log.pressures[-1]
    return np.maximum(now + np.clip(2 * now.mean() * LEVERS @ (turn / gain), -CHANGE, CHANGE), 0)


def rule_of_thumb(log, gain):
    wanted = -np.clip(0.15 * log.head[-1], -4, 4)
    return turned(log, gain, 0.5 * (wanted - (log.head[-1] - log.head[-2])))


def searched_law(log, gain, weights=LAW):
    log = log.rows(slice(-100, None))
    head, tail, pushed = log.head, log.tail, gain * log.centre
    recent = (1 - 1 / 25) ** np.arange(len(head))[::-1]
    changes = [*np.diff(head[-3:], axis=0)[::-1], *np.diff(tail[-3:], axis=0)[::-1]]
    means = [np.average(each, axis=0, weights=recent) for each in (head, pushed[-1] - pushed)]
    terms = [head[-1], tail[-1], *changes, pushed[-1] - pushed[-2], *means]
    return turned(log, gain, -np.dot(weights, terms))


class Advice:
    def __init__(self, **limits):
        self.settings = {"machine": MACHINE, "steering": {"confirmed": True} | limits}
        self.answers = Counter()

    def __call__(self, log, _gain):
        frame = pl.DataFrame(np.hstack(log), ["ring", *drives.SLURRY_SHIELD.values()], orient="row")
        advice = shieldcast.steer(shieldcast.from_frames(frame, settings=self.settings))
        self.answers[advice.answer] += 1
        return np.array([each.advised for each in advice.groups]) if advice.groups else None


def scores(log, firsts, gain, helm, **plant):
    """Return each stretch's RMS in mm, and the movement of the thrust's centre over the crews'."""
    ours, theirs = (
        [replay(log, first, gain, who, **plant) for first in firsts] for who in (helm, crews)
    )
    moved = [
        sum(np.abs(np.diff(each.centre, axis=0)).sum() for each in who) for who in (ours, theirs)
    ]
    rms = [np.sqrt(np.mean(np.hstack((each.head, each.tail)) ** 2)) for each in ours]
    return np.array(rms), moved[0] / moved[1]


def search():
    log = Log.read("zj_rings.csv")
    gains = gain(log.rows(slice(2500)))

    def cost(weights):
        rms, movement = scores(log, SEARCHED, gains, partial(searched_law, weights=weights))
        return rms.mean() + 100 * max(movement - 1, 0)

    print(minimize(cost, LAW, method="Nelder-Mead", options={"maxfev": 500}).x.round(3).tolist())


def compare(name, **plant):
    log = Log.read(name)
    gains = gain(log)
    print(f"{name}, with a gain of {gains.round(1)} mm a ring for each radius {plant or ''}")
    helms = {"crews": crews, "rule of thumb": rule_of_thumb, "searched law": searched_law}
    helms["advice"] = Advice()
    if not plant:
        helms["advice with no floor"] = Advice(pressure=[0, 400], eccentricity=0.9)
    for who, helm in helms.items():
        rms, movement = scores(log, STRETCHES[name], gains, helm, **plant)
        answers = dict(getattr(helm, "answers", {})) or ""
        print(
            f"  {who:22}{rms.mean():5.1f} mm {rms.round(1)}, movement {movement:.2f} {answers}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--search", action="store_true", help="search the law's weights again")
    if parser.parse_args().search:
        search()
    else:
        for name in STRETCHES:
            compare(name)
            compare(name, spring_back=0.45, swing=-0.3)
