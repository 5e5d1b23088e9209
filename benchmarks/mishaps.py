"""The mishaps of an ordinary site, each as a change to some rows of a sound log."""

from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

DEVIATIONS = pl.col("^(head|articulation|tail)_(horizontal|vertical)$")
VERTICAL = pl.col("^(head|articulation|tail)_vertical$")
PRESSURES = pl.col("^jack_pressure_.*$")


class Scene(NamedTuple):
    rows: pl.DataFrame
    """Those that the mishap lasts for."""
    before: dict
    """The last advancing row before them."""
    other: pl.DataFrame
    """As many rows of another tunnel."""
    rng: np.random.Generator

    def one_of(self, channels):
        return pl.col(self.rng.choice(self.rows.select(channels).columns))

    def frozen(self, channels):
        names = self.rows.select(channels).columns
        return self.rows.with_columns(
            pl.lit(self.before[name], pl.Float64).alias(name) for name in names
        )

    def filled(self, channels, value):
        return self.rows.with_columns(channels * 0 + pl.lit(value, pl.Float64))


class Mishap(NamedTuple):
    spoil: Callable[[Scene], pl.DataFrame]
    needs: tuple[str, ...] = ()
    """The channels without which it cannot happen, or cannot be seen."""
    brief: bool = False
    """Whether it lasts for one row."""


def swapped_words(scene):
    def swapped(column):
        words = column.to_numpy().astype(">f4").view(">u2").reshape(-1, 2)[:, ::-1]
        with np.errstate(invalid="ignore"):
            floats = words.copy().view(">f4").ravel().astype(float)
        return pl.Series(
            column.name, np.where(np.isfinite(floats), floats, np.nan), nan_to_null=True
        )

    return scene.rows.with_columns(map(swapped, scene.rows.select(DEVIATIONS)))


def unsigned(scene):
    return scene.rows.with_columns(DEVIATIONS.round() % 65536)


def renumbered(rows, first):
    return rows.with_columns(pl.col("ring") - pl.col("ring").first() + first)


def another_tunnel(scene):
    other = renumbered(scene.other, 1)
    return other.with_columns(scene.rows.select(pl.col("^time$")))


def retimed(by):
    return lambda scene: scene.rows.with_columns(pl.col("time") + by)


MISHAPS = {
    "all deviations frozen": Mishap(lambda s: s.frozen(DEVIATIONS)),
    "vertical pair frozen": Mishap(lambda s: s.frozen(VERTICAL)),
    "head frozen": Mishap(lambda s: s.frozen(pl.col("^head_.*$"))),
    "one deviation frozen": Mishap(lambda s: s.frozen(s.one_of(pl.col("^(head|tail)_[hv].*$")))),
    "one pressure frozen": Mishap(lambda s: s.frozen(s.one_of(PRESSURES))),
    "whole logger frozen": Mishap(lambda s: s.frozen(pl.exclude("time", "ring"))),
    "deviations null": Mishap(lambda s: s.filled(DEVIATIONS, None)),
    "deviations zero": Mishap(lambda s: s.filled(DEVIATIONS, 0)),
    "one deviation -9999": Mishap(lambda s: s.filled(s.one_of(DEVIATIONS), -9999)),
    "one pressure zero": Mishap(lambda s: s.filled(s.one_of(PRESSURES), 0)),
    "spike of 412 mm": Mishap(lambda s: s.filled(s.one_of(DEVIATIONS), 412), brief=True),
    "head's prism knocked": Mishap(
        lambda s: s.rows.with_columns(pl.col("head_vertical") + s.rng.choice([-45, 45])),
        needs=("front_pitch",),
    ),
    "deviations in m": Mishap(lambda s: s.rows.with_columns(DEVIATIONS / 1000)),
    "one deviation in m": Mishap(lambda s: s.rows.with_columns(s.one_of(DEVIATIONS) / 1000)),
    "deviations in cm": Mishap(lambda s: s.rows.with_columns(DEVIATIONS / 10)),
    "pressures in MPa": Mishap(lambda s: s.rows.with_columns(PRESSURES / 10)),
    "words swapped": Mishap(swapped_words),
    "negatives unsigned": Mishap(unsigned),
    "counter reset": Mishap(lambda s: renumbered(s.rows, 1)),
    "counter 100 on, once": Mishap(lambda s: s.rows.with_columns(pl.col("ring") + 100), brief=True),
    "counter 100 on": Mishap(lambda s: s.rows.with_columns(pl.col("ring") + 100)),
    "counter stuck": Mishap(lambda s: s.rows.with_columns(ring=pl.lit(s.before["ring"], pl.Int64))),
    "another tunnel": Mishap(another_tunnel),
    "speed stuck at zero": Mishap(lambda s: s.filled(pl.col("advance_speed"), 0), needs=("time",)),
    "chainage frozen": Mishap(lambda s: s.frozen(pl.col("chainage")), needs=("time",)),
    "dated a year on, once": Mishap(retimed(timedelta(days=365)), needs=("time",), brief=True),
}
