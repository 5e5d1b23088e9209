"""Finds the values in later files that must not replace the earlier ones."""

from collections.abc import Callable, Iterator

import polars as pl

from shieldcast.drive.settings import SurveySettings
from shieldcast.drive.slips import TINY

SAME = ("ring", "clock", "moment", "survey")
"""Rows that agree in these are versions of one reading."""

LEAST_MIRRORED = 10.0
"""mm. Readings that only change sign are in doubt if they had risen by this much between them."""

STAYS = "The earlier value stays in use."
SCALED = f"left out, as it looks off by a factor of 1,000 from an earlier file. {STAYS}"
SCALED_FILE = "left out, as most of the file is off by a factor of 1,000. Correct its unit."
SPOILING = (
    f"left out, as it would put an uplift that is not believed in place of a sound one. {STAYS}"
)
MIRRORED = f"left out, as it is an earlier file's reading with down counted as positive. {STAYS}"

ring, order, figure, was = map(pl.col, ("ring", "order", "figure", "was"))
built, was_built = pl.col("built_elevation"), pl.col("was_built")

Measure = Callable[[pl.DataFrame], pl.DataFrame]
"""Gives the readings that some rows would leave in use."""


def suspect(
    rows: pl.DataFrame, measure: Measure, settings: SurveySettings
) -> Iterator[tuple[pl.Series, str]]:
    """Yield the `id` of each set of rows to leave out, with the cause.

    The files are taken in order. One with a drastic change is tried with it and without it.
    """
    rows = _with_earlier(rows)
    changed = (figure != was).fill_null(False)
    if rows.filter(changed | (built != was_built)).is_empty():
        return
    last = changed & (order == order.max().over(SAME))
    failed = rows.filter(last).join(measure(rows), on=SAME, how="anti", nulls_equal=True)["id"]
    in_mm = pl.when(pl.col("uplift").is_null()).then(1000).otherwise(1)
    drastic = pl.any_horizontal(
        _scaled(),
        _mirrored() & (not settings.rings_sink),
        pl.col("id").is_in(failed.implode()),
        in_mm * (figure - was).abs() > settings.largest,
        1000 * (built - was_built).abs() > settings.largest,
    ).fill_null(False) & ~pl.col("accepted")

    done = -1
    while (left := rows.filter(drastic, order > done)).height:
        done = left["order"].sort()[0]
        known, changes = rows.filter(order <= done), left.filter(order=done)
        for ids, finding in _judged(known, changes, measure, settings):
            # A sheet that grows repeats its slips, and each need not be tried again.
            version = [*SAME, "figure", "built_elevation"]
            refused = rows.filter(pl.col("id").is_in(ids.implode()))
            again = rows.filter(order > done, ~pl.col("accepted")).join(
                refused.filter(changed), on=version, how="semi", nulls_equal=True
            )
            if len(ids := pl.concat([refused["id"], again["id"]])):
                yield ids, finding
                rows = _with_earlier(rows.remove(pl.col("id").is_in(ids.implode())))


def _with_earlier(rows: pl.DataFrame) -> pl.DataFrame:
    """Add what the files before each row's own gave as its figure, and as its ring's as-built."""

    def earlier(value: pl.Expr, *keys: str | pl.Expr) -> pl.Expr:
        return value.forward_fill().shift().over(*keys)

    rows = rows.sort("order", maintain_order=True).with_columns(
        was=earlier(figure, *SAME), was_built=earlier(built, ring, pl.col("survey").is_null())
    )
    return rows.with_columns(
        was.first().over(*SAME, order), was_built.first().over(ring, "survey", order)
    )


def _scaled() -> pl.Expr:
    pairs = ((figure / was).log10().abs(), (built / was_built).log10().abs())
    return pl.any_horizontal(each.is_between(2.7, 3.3) for each in pairs).fill_null(False)


def _mirrored() -> pl.Expr:
    return (pl.col("uplift") + was).abs() < 0.1 * was.abs()


def _judged(
    known: pl.DataFrame, changes: pl.DataFrame, measure: Measure, settings: SurveySettings
) -> Iterator[tuple[pl.Series, str]]:
    """Judge the drastic `changes` of the last of the files `known`, by the readings they cost."""
    without = known.join(changes, on="id", how="anti")
    counts = [
        measure(rows).remove("datum").select("ring", gain=pl.lit(sign))
        for rows, sign in ((known, 1), (without, -1))
    ]
    gains = pl.concat(counts).group_by("ring").agg(pl.sum("gain"))
    gain, total = pl.col("gain").fill_null(0), gains["gain"].sum()
    changes = changes.join(gains, on="ring", how="left")

    # No survey in millimetres is finer than a tenth, so such a figure was in metres.
    from_metres = pl.col("uplift").is_not_null() & (was.abs() < TINY) & (was != was.round(1))
    mends = (gain > 0) | ((gain == 0) & ((total > 0) | (from_metres & (total == 0))))
    scaled = changes.filter(_scaled() & ~mends.fill_null(False))
    yield scaled["id"], SCALED
    file = known.filter(order == order.max())
    compared = file.filter((was != 0) | was_built.is_not_null())
    if scaled.height > max(1, compared.height / 2):
        yield file["id"], SCALED_FILE
    yield changes.filter(gain < 0)["id"], SPOILING
    mirrored = changes.filter(_mirrored())
    if not settings.rings_sink and mirrored.height > 1 and mirrored["was"].sum() > LEAST_MIRRORED:
        yield mirrored["id"], MIRRORED
