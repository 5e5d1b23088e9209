"""The figures of steering: the path ahead, the response, the backtest and the heights so far."""

import polars as pl

from shieldcast.analysis.results import TailPath
from shieldcast.channels import PLANES, label
from shieldcast.phrases import Phrase
from shieldcast.steering.advice import LearnedResponse, SteeringAdvice
from shieldcast.steering.backtest import SteeringBacktest
from shieldcast.views import steering_tables, style
from shieldcast.views.style import Figure

PATH_TITLES = {
    "horizontal": Phrase("Tail, right positive"),
    "vertical": Phrase("Tail, up positive"),
}


def of_advice(advice: SteeringAdvice) -> dict[str, Figure]:
    """Draw the tail's path in each plane, if there are pressures that it follows from."""
    return style.grouped("path", {plane: _path(advice, plane) for plane in PLANES if advice.groups})


def _path(advice: SteeringAdvice, plane: str) -> Figure:
    tail = advice.frame().filter(channel=f"tail_{plane}").to_dict(as_series=False)
    metres, name = tail["metres"], steering_tables.path_name(advice)
    traces = [
        style.band(metres, tail["unchanged_lower"], tail["unchanged_upper"], style.FAINT),
        style.band(metres, tail["lower"], tail["upper"], style.GREEN),
        style.line(Phrase("target"), metres, tail["target"], style.PURPLE, dash="dot"),
        style.line(Phrase("unchanged"), metres, tail["unchanged"], style.FAINT, dash="dash"),
        style.line(name, metres, tail["advised"], style.GREEN, width=2.5),
    ]
    return style.figure(
        traces,
        title=PATH_TITLES[plane],
        simulated=advice.simulated,
        width=style.HALF_WIDTH,
        height=240,
        legend={"orientation": "h", "x": 0, "y": -0.3, "yanchor": "top", "font": {"size": 10}},
        xaxis=style.axis(Phrase("metres ahead")),
        yaxis=style.axis(Phrase("mm from the axis")),
    )


def of_response(response: LearnedResponse) -> dict[str, Figure]:
    """Draw each plane's response with its standard error, in grey if it is not pinned down."""
    planes = response.planes
    bars = style.bars(
        [label(each.plane) for each in planes],
        [each.per_ring for each in planes],
        [style.GREEN if each.pinned_down else style.FAINT for each in planes],
        error_y={"array": [abs(each.per_ring) * each.error for each in planes]},
    )
    drawn = style.figure(
        [bars],
        title=Phrase("Head less tail, with the thrust 0.1 radii to the right, or up"),
        simulated=response.simulated,
        height=240,
        xaxis=style.axis(""),
        yaxis=style.axis(Phrase("mm a ring")),
    )
    return {"response": drawn}


def of_backtest(backtest: SteeringBacktest) -> dict[str, Figure]:
    """Draw the deviation and the pressure movement of each way of steering, by response."""
    off, moved = Phrase("Replayed deviation"), Phrase("Replayed pressures")
    movement = steering_tables.movement_heading(backtest)
    drawn = {
        "rms": _by_case(backtest, "rms", 1.0, off, steering_tables.RMS),
        "movement": _by_case(backtest, "movement", backtest.panel.bar, moved, movement),
    }
    return style.grouped("backtest", drawn)


def _by_case(backtest: SteeringBacktest, score: str, unit: float, title: str, scale: str) -> Figure:
    """Draw one of the fields of `SteeringScore`, divided by `unit`."""
    cases = backtest.cases
    names = [*map(steering_tables.case_name, cases)]
    advice, rule, crews = (
        [getattr(each, score) / unit for each in scores]
        for scores in (
            [case.advice for case in cases],
            [case.rule_of_thumb for case in cases],
            [backtest.crews for _ in cases],
        )
    )
    traces = [
        style.bars(names, advice, style.GREEN, name=steering_tables.ADVICE),
        style.bars(names, rule, style.FAINT, name=steering_tables.RULE),
        style.line(steering_tables.CREWS, names, crews, style.INK, dash="dash"),
    ]
    return style.figure(
        traces,
        title=title,
        simulated=backtest.simulated,
        height=260,
        xaxis=style.axis(Phrase("response")),
        yaxis=style.axis(scale),
    )


def of_heights(heights: TailPath, simulated: bool) -> dict[str, Figure]:
    scale = Phrase("mm above the design axis")
    return {"heights": _so_far(heights, Phrase("Heights"), scale, simulated)}


def of_offsets(offsets: TailPath, simulated: bool) -> dict[str, Figure]:
    scale = Phrase("mm right of the design axis")
    return {"offsets": _so_far(offsets, Phrase("Offsets in plan"), scale, simulated)}


def _so_far(path: TailPath, title: str, scale: str, simulated: bool) -> Figure:
    """Draw the design axis, the target line, the tail's path and the built rings together."""
    table = path.table
    driven = table.filter(pl.col("tail").interpolate().is_not_null()).with_columns(axis=0.0)
    traces = [
        style.line(Phrase("design axis"), *_points(driven[[0, -1]], "axis"), style.INK, width=1.5),
        style.line(label("tail"), *_points(driven, "tail"), style.GREEN, width=1),
    ]
    if "target" in table:
        target = _points(table.drop_nulls("target"), "target")
        traces.append(style.line(Phrase("target line"), *target, style.PURPLE, dash="dot"))
    if "tail_plus_uplift" in table:
        risen = _points(table.drop_nulls("tail_plus_uplift"), "tail_plus_uplift")
        traces.append(style.markers(Phrase("tail plus uplift"), *risen, style.BLUE, size=3))
    if "built" in table:
        name, built = Phrase("built rings"), _points(table.drop_nulls("built"), "built")
        traces.append(style.markers(name, *built, style.INK, size=4, symbol="diamond"))
    return style.figure(
        traces,
        title=title,
        simulated=simulated,
        height=260,
        shapes=style.limit_lines(path.corridor),
        xaxis=style.axis(label("ring"), zeroline=False),
        yaxis=style.axis(scale),
    )


def _points(table: pl.DataFrame, column: str) -> tuple[list[int], list[float]]:
    return table["ring"].to_list(), table[column].round(1).to_list()
