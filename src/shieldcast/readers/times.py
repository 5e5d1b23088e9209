"""Dates and times as loggers and spreadsheets write them."""

from datetime import datetime, timedelta

import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers.columns import DATE_ORDERS

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
DATE = r"(?<a>\d{1,4}|[a-z]{3})[a-z]*[-/.年 ]+(?<b>\d{1,2}|[a-z]{3})[a-z]*[-/.月, ]+(?<c>\d{1,4})"
WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? *"
CLOCK = r"(?<h>\d{1,2})[:时](?<m>\d{1,2})(?:[:分](?<s>\d{1,2}(?:[.,]\d+)?))?"
OFFSET = r":\d\d(?:[.,]\d+)? ?(?:z|utc|(?<sign>[-+])(?<h>\d\d):?(?<m>\d\d)?)$"

NUMBERINGS = (
    (20_000, 80_000, datetime(1899, 12, 30), 86_400_000),  # Excel's days
    (3e8, 5e9, datetime(1970, 1, 1), 1000),  # Unix seconds
    (3e11, 5e12, datetime(1970, 1, 1), 1),  # Unix milliseconds
)
"""The range in which each falls in our times, its zero, and its milliseconds per count."""


def date_order(dates: pl.Series) -> str | None:
    """Return the order of day, month and year, or None where the dates state it themselves.

    A log covers one stretch of time. Read in the wrong order, its days lie months or years apart.
    """
    if dates.dtype != pl.String:
        return None
    short = pl.col("a", "b").str.contains(r"^\d\d?$")
    unclear = _date_parts(dates).unique().filter(pl.all_horizontal(short))
    if unclear.is_empty():
        return None
    days = {order: _days(unclear, order).drop_nulls() for order in DATE_ORDERS}
    most = max(map(len, days.values()))
    spans = sorted(
        (int(found.cast(pl.Int32).sort().diff().sum()), order)
        for order, found in days.items()
        if len(found) == most
    )
    rivals = [
        order
        for span, order in spans[1:]
        if span <= 5 * spans[0][0] and not days[order].equals(days[spans[0][1]])
    ]
    if rivals:
        orders = " or ".join(order for order in DATE_ORDERS if order in (spans[0][1], *rivals))
        raise InputError(
            f'the order of day, month and year in "{dates.drop_nulls()[0]}" could be {orders}.'
        )
    return spans[0][1]


def as_time(
    dates: pl.Series, clock: pl.Series | None, order: str | None, zone: str | None
) -> pl.Series:
    """Return times, from one column or from dates and times of day. Null where unreadable.

    With a `zone` the result is in it. Without one it is as written, or in UTC if offsets are given.
    """
    times = _read(dates, order)
    if clock is not None:
        times = times.dt.truncate("1d") + _time_of_day(clock)
    if isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone:
        times = times.dt.convert_time_zone(zone or "UTC")
        return times if zone else times.dt.replace_time_zone(None)
    return _localised(times, zone)


def _read(cells: pl.Series, order: str | None) -> pl.Series:
    if isinstance(cells.dtype, pl.Datetime):
        return cells.dt.cast_time_unit("us")
    if cells.dtype.is_numeric():
        return _numbered(cells.cast(pl.Float64))
    text = cells.cast(pl.String).str.to_lowercase()
    days = _days(_date_parts(text), order or date_order(text) or "ymd").cast(pl.Datetime("us"))
    times = days + _time_of_day(text).fill_null(timedelta())
    zoned = text.str.contains(OFFSET)
    if zoned.any():
        offset = (
            text.str.extract_groups(OFFSET)
            .struct.unnest()
            .select(
                pl.duration(
                    hours=pl.col("h").cast(pl.Int64).fill_null(0),
                    minutes=pl.col("m").cast(pl.Int64).fill_null(0),
                )
                * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
            )
        )
        return (times - offset.to_series()).dt.replace_time_zone("UTC")
    return times


def _numbered(counts: pl.Series) -> pl.Series:
    typical = counts.to_frame().select(pl.first().median()).item() or 0
    for low, high, zero, milliseconds in NUMBERINGS:
        if low < typical < high:
            count = pl.when(pl.first().is_between(low, high)).then(pl.first())
            since = pl.duration(
                milliseconds=(count * milliseconds).round().cast(pl.Int64), time_unit="us"
            )
            return counts.to_frame().select(zero + since).to_series()
    digits = (
        counts.cast(pl.Int64, strict=False).cast(pl.String).str.extract(r"^((?:19|20)\d{6,12})$")
    )
    return digits.str.pad_end(14, "0").str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False)


def _date_parts(text: pl.Series) -> pl.DataFrame:
    return text.str.to_lowercase().str.replace(WEEKDAY, "").str.extract_groups(DATE).struct.unnest()


def _days(parts: pl.DataFrame, order: str) -> pl.Series:
    """Put each date in `order`, unless a full year or a month's name shows its own."""
    a, b = pl.col("a"), pl.col("b")

    def spelled(order: str) -> pl.Expr:
        year, month, day = (pl.col("abc"[order.index(part)]) for part in "ymd")
        century = pl.when(year.str.len_chars() == 2).then(pl.lit("20")).otherwise(pl.lit(""))
        month = month.replace(MONTHS, [str(n) for n in range(1, 13)])
        return pl.when(year.str.len_chars().is_in([2, 4])).then(
            century + year + "-" + month + "-" + day
        )

    iso = (
        pl.when(a.str.len_chars() == 4).then(spelled("ymd"))
        .when(a.is_in(MONTHS)).then(spelled("mdy"))
        .when(b.is_in(MONTHS)).then(spelled("dmy"))
        .otherwise(spelled(order))
    )  # fmt: skip
    return parts.select(iso.str.to_date("%Y-%m-%d", strict=False)).to_series()


def _time_of_day(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_numeric():  # Excel's fraction of a day
        return (
            (cells % 1 * 86_400_000)
            .round()
            .cast(pl.Int64)
            .cast(pl.Duration("ms"))
            .dt.cast_time_unit("us")
        )
    text = cells.cast(pl.String).str.to_lowercase()
    parts = text.str.extract_groups(CLOCK).struct.unnest().with_columns(text=text)
    hour = pl.col("h").cast(pl.Int64)
    hour = (
        pl.when(pl.col("text").str.contains(r"p\.?m|下午")).then(hour % 12 + 12)
        .when(pl.col("text").str.contains(r"a\.?m|上午")).then(hour % 12)
        .otherwise(hour)
    )  # fmt: skip
    second = pl.col("s").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    elapsed = pl.duration(
        hours=hour,
        minutes=pl.col("m").cast(pl.Int64),
        microseconds=(second * 1e6).round().cast(pl.Int64),
    )
    return parts.select(elapsed).to_series()


def _localised(times: pl.Series, zone: str | None) -> pl.Series:
    time = pl.col("time")
    frame = times.to_frame("time").with_columns(
        set_back=time.diff().is_between(timedelta(minutes=-60), timedelta(minutes=-30))
        & (time.dt.hour() <= 2)
        & time.dt.month().is_in([3, 4, 10, 11])
    )
    if zone:
        second_pass = pl.col("set_back").fill_null(False).cum_max().over(time.dt.date())
        which = pl.when(second_pass).then(pl.lit("latest")).otherwise(pl.lit("earliest"))
        return frame.select(
            time.dt.replace_time_zone(zone, ambiguous=which, non_existent="null")
        ).to_series()
    # In a file that is in no order, a step back means nothing.
    if frame["set_back"].any() and (times.diff() < timedelta()).sum() <= 3:
        raise InputError(
            f"the clock goes back an hour at {frame.filter('set_back')['time'][0]}, so two hours "
            "would be mixed up. Give the logger's time zone, as in --time-zone Europe/Berlin."
        )
    return times
