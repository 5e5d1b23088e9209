"""Dates and times as loggers and spreadsheets write them."""

import re
from datetime import datetime

import polars as pl

from shieldcast.errors import InputError
from shieldcast.readers.units import DATE_ORDERS

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? *)?"
    r"(?<a>\d{1,4}|[a-z]{3})[a-z]*[-/.年 ]+(?<b>\d{1,2}|[a-z]{3})[a-z]*[-/.月, ]+(?<c>\d{1,4})"
    r"(?:[日.,t_ -]+(?<rest>.*))?$"
)
CLOCK = (
    r"^(?<before>[上下]午)? ?(?<h>\d{1,2})[:.时h](?<m>\d{1,2})分?(?:[:.]?(?<s>\d{1,2})秒?"
    r"(?:[.,:](?<part>\d+))?)? ?(?<after>[ap])?(?:\.?m\.?)?"
    r" ?(?<zone>z|utc|gmt)?(?<offset>[-+]\d\d?(?::?\d\d)?)?$"
)
PACKED = r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:[t _]?(\d\d):?(\d\d):?(\d\d)?|$)"
"""This matches 20240312 or 20240312T083000."""

FIXED_WIDTH = (
    r"^(?:[0-9]{4}(?P<ymd>[-/.])[0-9]{2}[-/.][0-9]{2}|[0-9]{2}(?P<other>[-/.])[0-9]{2}[-/.][0-9]{4})"
    r"(?P<between>[ T])[0-9]{2}:[0-9]{2}:[0-5][0-9](?P<part>\.[0-9]{1,6})?$"
)
"""Most loggers write this form, which is far quicker to read than the rest."""

FIRST_YEAR = 1980
"""Anything earlier is a clock that was reset, or a time of day that Excel gave a dummy date."""

CHANGE_MONTHS, CHANGE_HOURS = (3, 4, 10, 11), (23, 0, 1, 2, 3)
"""Clocks go back on an autumn night, in either hemisphere, and one of these hours comes twice."""

NUMBERINGS = (
    (20_000, 80_000, datetime(1899, 12, 30), 86_400_000),  # Excel's days
    (3e8, 5e9, datetime(1970, 1, 1), 1000),  # Unix seconds
    (3e11, 4e12, datetime(1970, 1, 1), 1),  # Unix milliseconds
)
"""Each way of counting time has its range in our era, its zero, and its milliseconds per count."""


def date_order(dates: pl.Series) -> str | None:
    """Return the order of day, month and year, or None where it makes no difference."""
    if dates.dtype != pl.String or dates.str.contains(r"^[0-9]{4}[-/.]").all():
        return None
    orders = _orders(_date_parts(_text(dates)))
    return orders[0] if len(orders) == 1 else None


def as_time(dates: pl.Series, clock: pl.Series | None, order: str | None) -> pl.Series:
    """Return times, from one column or from dates and times of day, or null if unreadable.

    They are as written or, if they state their offsets, in UTC.
    """
    if clock is not None and isinstance(clock.dtype, pl.Datetime) and clock.dtype.time_zone:
        dates, clock = clock, None
    if isinstance(dates.dtype, pl.Datetime) and clock is None:
        times = dates.dt.cast_time_unit("us")
        times = times.dt.convert_time_zone("UTC") if dates.dtype.time_zone else times
    elif (fixed := _fixed_width(dates, clock, order)) is not None:
        times = fixed
    else:
        text = _text(dates if clock is None else dates.forward_fill())  # Written once for each day.
        parts = _date_parts(text)
        days = _days(parts, order or next(iter(_orders(parts)), "ymd")).cast(pl.Datetime("us"))
        counted = _counted(text.cast(pl.Float64, strict=False))
        if clock is None:
            rest = parts["rest"].replace("", None).fill_null("0:00")
            times = _at(days, rest)
            times = times if times.dtype != counted.dtype else times.fill_null(counted)
        else:
            times = _at(days.fill_null(counted.dt.truncate("1d")), _clock_text(clock))
    return times.set((times.dt.year() < FIRST_YEAR).fill_null(False), None)


def localised(times: pl.Series, zone: str | None) -> pl.Series:
    """Put times in the logger's zone. An hour that comes twice is told by the order of the rows."""
    if isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone:
        return times.dt.convert_time_zone(zone or "UTC")
    if runs_backwards(times):
        return localised(times.reverse(), zone).reverse()
    if zone is None:
        _refuse_a_repeated_hour(times.drop_nulls())
        return times
    time = pl.col("time")
    first, second = (
        time.dt.replace_time_zone(zone, ambiguous=pl.lit(which), non_existent="null")
        for which in ("earliest", "latest")
    )
    set_back = (time < time.forward_fill().shift()) & (first != second)
    again = set_back.fill_null(False).cum_max().over(time.dt.date())
    return times.to_frame("time").select(pl.when(again).then(second).otherwise(first)).to_series()


def runs_backwards(keys: pl.Series) -> bool:
    """Tell whether times or rings are listed newest first."""
    return keys.drop_nulls().to_physical().diff().sign().sum() < 0


def clock_goes_back(moment: datetime) -> str:
    """Return why times with no zone are refused."""
    return (
        f"the clock goes back an hour at {moment}, so two hours would be mixed up. "
        "Give the logger's time zone, as in --time-zone Europe/Berlin."
    )


def _fixed_width(dates: pl.Series, clock: pl.Series | None, order: str | None) -> pl.Series | None:
    """Return the times, if every one is written in the same `FIXED_WIDTH` way."""
    if dates.dtype != pl.String or not (clock is None or clock.dtype == pl.String):
        return None
    text = dates if clock is None else dates.forward_fill() + " " + clock
    first = re.match(FIXED_WIDTH, next(iter(text.drop_nulls().head(1)), ""))
    order = "ymd" if first and first["ymd"] else None if order == "ymd" else order
    if not (first and order and text.str.contains(FIXED_WIDTH).all()):
        return None
    day = (first["ymd"] or first["other"]).join(f"%{part}" for part in order.replace("y", "Y"))
    form = f"{day}{first['between']}%H:%M:%S{'%.f' * bool(first['part'])}"
    times = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    return times if times.count() == text.count() else None


def _refuse_a_repeated_hour(times: pl.Series) -> None:
    """Refuse a step back on an autumn night, of an hour less the usual time between rows."""
    if times.is_sorted():
        return
    step = pl.first().diff().dt.total_seconds()
    set_back = times.to_frame().filter(
        step.is_between(-3600, (2 * step.median() - 3600).clip(-1800, -1))
        & pl.first().dt.hour().is_in(CHANGE_HOURS)
        & pl.first().dt.month().is_in(CHANGE_MONTHS)
        & ((step < 0).sum() <= 3)  # In a file that is in no order, a step back means nothing.
    )
    if set_back.height:
        raise InputError(clock_goes_back(set_back[0, 0]))


def _text(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String).str.normalize("NFKC").str.to_lowercase()
    if cells.dtype.is_float():
        text = text.str.strip_suffix(".0")
    packed = text.str.extract_groups(PACKED + "(.*)$").struct.unnest()
    clock = pl.format("{}:{}:{}{}", "4", "5", pl.col("6").fill_null("00"), "7").fill_null("")
    spelled = packed.select(pl.format("{}-{}-{} {}", "1", "2", "3", clock)).to_series()
    return spelled.fill_null(text)


def _date_parts(text: pl.Series) -> pl.DataFrame:
    return text.str.extract_groups(DATE).struct.unnest()


def _orders(parts: pl.DataFrame) -> list[str]:
    """Return the orders that fit, which all give the same days. Refuse a real doubt.

    A log covers one stretch of time. Read in the wrong order, its days lie months or years apart.
    """
    short = pl.all_horizontal(pl.col("a", "b").str.contains(r"^\d\d?$"))
    unclear = parts.drop("rest").unique(maintain_order=True).filter(short)
    days = {order: _days(unclear, order).drop_nulls() for order in DATE_ORDERS}
    most = max(map(len, days.values()))
    spans = {
        order: found.cast(pl.Int32).sort().diff().sum()
        for order, found in days.items()
        if len(found) == most > 0
    }
    orders = [order for order, span in spans.items() if span <= 5 * min(spans.values())]
    if any(not days[order].equals(days[orders[0]]) for order in orders):
        raise InputError(
            f"the order of day, month and year in {'/'.join(unclear.row(0))} "
            f"could be {' or '.join(orders)}."
        )
    return orders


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


def _counted(counts: pl.Series) -> pl.Series:
    count = pl.first()
    times = [
        zero
        + pl.duration(
            milliseconds=(pl.when(count.is_between(low, high)).then(count) * size).round(),
            time_unit="us",
        )
        for low, high, zero, size in NUMBERINGS
    ]
    return counts.to_frame().select(pl.coalesce(times)).to_series()


def _clock_text(clock: pl.Series) -> pl.Series:
    """Return times of day, from text with or without a date, or Excel's fractions of a day."""
    text = _text(clock).str.strip_prefix("0 days ")
    days = text.cast(pl.Float64, strict=False)
    fractions = _counted(days.set((days >= 1).fill_null(False), None) + 40_000)
    if (days % 1 != 0).any():
        fractions = fractions.fill_null(_counted(days))
    dated = _date_parts(text)["rest"].set(text.str.contains(CLOCK).fill_null(False), None)
    return fractions.dt.to_string("%T%.f").fill_null(dated).fill_null(text.set(days >= 1, None))


def _at(days: pl.Series, clock: pl.Series) -> pl.Series:
    parts = clock.str.extract_groups(CLOCK).struct.unnest().with_columns(day=days)
    hour, minute, second = (pl.col(part).cast(pl.Int64) for part in "hms")
    half = pl.coalesce("before", "after").replace_strict(
        {"a": 0, "上午": 0, "p": 12, "下午": 12}, default=None
    )
    time: pl.Expr = pl.when((hour <= 24) & (minute < 60) & (second.fill_null(0) <= 60)).then(
        pl.col("day")
        + pl.duration(
            hours=(hour % 12 + half).fill_null(hour),
            minutes=minute,
            seconds=second.fill_null(0),
            microseconds=pl.col("part").str.pad_end(6, "0").str.head(6).cast(int).fill_null(0),
        )
    )
    if parts["zone"].count() or parts["offset"].count():
        stated = pl.col("offset").str.replace(":", "").cast(pl.Int64)
        size = stated.abs()
        minutes = pl.when(size < 15).then(60 * size).otherwise(size // 100 * 60 + size % 100)
        ahead = (stated.sign() * minutes).fill_null(pl.when(pl.col("zone").is_not_null()).then(0))
        time = (time - pl.duration(minutes=ahead)).dt.replace_time_zone("UTC")
    return parts.select(time).to_series()
