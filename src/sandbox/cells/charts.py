"""The data behind a matplotlib figure, in the form of E2B's `chart`.

interpreter.py loads this once a cell has imported matplotlib, and only with extras (extras.h).
A plot that is not plainly of one kind is "unknown", so that part of its data never passes for all.
"""

from __future__ import annotations

import functools
import math
import re
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    Chart = dict[str, Any]

MOST_POINTS = 100_000  # in one series; more would not fit in an output


def adapt_axes(module: Any) -> None:
    """A box plot leaves only lines behind, so its figures are kept on the line of each median."""
    draw = module.Axes.bxp

    @functools.wraps(draw)
    def draw_and_keep(axes: Any, bxpstats: Any, *args: object, **options: object) -> object:
        drawn = draw(axes, bxpstats, *args, **options)
        for index, median in enumerate(drawn["medians"]):
            median.box_statistics = bxpstats[index]
        return drawn

    module.Axes.bxp = draw_and_keep


def is_a(value: object, name: str) -> bool:
    """By the name of a class or of its bases, so that nothing is imported to ask."""
    return any(kind.__name__ == name for kind in type(value).__mro__)


def number(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def name_of(artist: Any, otherwise: str) -> str:
    label = str(artist.get_label() or "_")
    return otherwise if label.startswith("_") else label


def scale_of(axis: Any) -> tuple[str, Callable[[float], object]]:
    """The axis's scale, and what turns a place on it into the value that was plotted."""
    locator = axis.get_major_locator()
    if is_a(locator, "TimeSeries_DateLocator"):  # pandas counts periods
        period = functools.partial(sys.modules["pandas"].Period, freq=locator.freq)
        return "datetime", lambda at: period(ordinal=int(at)).to_timestamp().isoformat()
    if is_a(locator, "DateLocator"):
        return "datetime", lambda at: sys.modules["matplotlib.dates"].num2date(at).isoformat()
    if is_a(axis.units, "UnitData"):
        names = sys.modules["matplotlib.category"].StrCategoryFormatter(axis.units._mapping)
        known = dict(enumerate(names.format_ticks(range(len(axis.units._mapping)))))
        return "categorical", lambda at: known.get(round(at), "")
    return axis.get_scale(), float


def tick_labels(axis: Any) -> list[str]:
    return list(map(str, axis.get_major_formatter().format_ticks(axis.get_majorticklocs())))


def namer_of(axis: Any) -> Callable[[float], str]:
    """What names a bar or a box by its place: the nearest tick, where ticks are names."""
    locator, ticks = axis.get_major_locator(), axis.get_majorticklocs()
    if len(ticks) and (is_a(locator, "FixedLocator") or is_a(locator, "StrCategoryLocator")):
        labels = tick_labels(axis)
        return lambda at: labels[
            min(range(len(ticks)), key=lambda tick: math.fabs(ticks[tick] - at))
        ]
    scale, value_at = scale_of(axis)
    return lambda at: str(value_at(at)) if scale == "datetime" else f"{at:.12g}"


def captions(x_axis: Any, y_axis: Any) -> Chart:
    """Each axis's label, and the unit in it, as in "Time (s)" or "Time [s]"."""
    chart: Chart = {}
    for name, axis in ("x", x_axis), ("y", y_axis):
        label = axis.get_label_text()
        unit = re.search(r"(?<=\s\()[^()]+(?=\))|(?<=\[)[^][]+(?=\])", label)
        chart.update({f"{name}_label": label or None, f"{name}_unit": unit and unit[0]})
    return chart


def point_chart(axes: Any, kind: str, series: list[tuple[Any, Any]]) -> Chart:
    chart: Chart = {"type": kind, **captions(axes.xaxis, axes.yaxis), "elements": []}
    readers = []
    for name, axis in ("x", axes.xaxis), ("y", axes.yaxis):
        scale, value_at = scale_of(axis)
        readers.append(value_at)
        ticks = axis.get_majorticklocs()
        chart[f"{name}_scale"] = scale
        chart[f"{name}_ticks"] = [
            float(at) if scale == "categorical" else value_at(at) for at in ticks
        ]
        chart[f"{name}_tick_labels"] = tick_labels(axis)
    x_at, y_at = readers
    for index, (artist, places) in enumerate(series):
        if len(places) > MOST_POINTS:
            raise OverflowError
        drawn = sys.modules["numpy"].ma.filled(places, math.nan).tolist()
        points = [[x_at(x), y_at(y)] for x, y in drawn if math.isfinite(x) and math.isfinite(y)]
        label = name_of(artist, f"{kind.title()} {index}")
        chart["elements"].append({"label": label, "points": points})
    return chart


def bar_chart(axes: Any, groups: list[Any]) -> Chart:
    """E2B's x is the axis of the names, whichever way the bars lie."""
    lying = groups[0].orientation == "horizontal"
    names, values = (axes.yaxis, axes.xaxis) if lying else (axes.xaxis, axes.yaxis)
    name_at = namer_of(names)
    elements = [
        {
            "group": name_of(group, f"Group {index}"),
            "label": name_at(bar.get_bbox().get_points()[:, int(lying)].mean()),
            "value": number(bar.get_width() if lying else bar.get_height()),
        }
        for index, group in enumerate(groups)
        for bar in group
    ]
    return {"type": "bar", **captions(names, values), "elements": elements}


def box_chart(axes: Any, medians: list[Any]) -> Chart:
    lying = len(set(medians[0].get_xdata())) == 1
    names, values = (axes.yaxis, axes.xaxis) if lying else (axes.xaxis, axes.yaxis)
    name_at = namer_of(names)
    keys = {
        "min": "whislo",
        "first_quartile": "q1",
        "median": "med",
        "third_quartile": "q3",
        "max": "whishi",
    }
    elements: list[Chart] = [
        {
            "label": name_at(line.get_xydata()[:, int(lying)].mean()),
            **{name: number(line.box_statistics[key]) for name, key in keys.items()},
            "outliers": [number(value) for value in line.box_statistics.get("fliers", ())],
        }
        for line in medians
    ]
    return {"type": "box_and_whisker", **captions(names, values), "elements": elements}


def pie_chart(wedges: list[Any]) -> Chart:
    # Rounded, because matplotlib divides a pie in single precision.
    elements = [
        {
            "label": wedge.get_label(),
            "angle": round(abs(float(wedge.theta2 - wedge.theta1)), 4),
            "radius": float(wedge.r),
        }
        for wedge in wedges
    ]
    return {"type": "pie", "elements": elements}


def plotted(axes: Any) -> Chart | None:
    # Not a rule across the plot, such as axhline() draws, nor a legend's empty sample.
    lines = [
        line
        for line in axes.lines
        if line.get_transform() == axes.transData and len(line.get_xydata())
    ]
    dots = [each for each in axes.collections if is_a(each, "PathCollection")]
    bars = [each for each in axes.containers if is_a(each, "BarContainer") and len(each)]
    wedges = [each for each in axes.patches if is_a(each, "Wedge")]
    medians = [line for line in lines if hasattr(line, "box_statistics")]
    if axes.name != "rectilinear" or axes.images:
        return None
    if sum(map(bool, (lines, dots, bars, wedges))) != 1:
        return None
    if medians:
        return box_chart(axes, medians)
    if lines:
        return point_chart(axes, "line", [(line, line.get_xydata()) for line in lines])
    if dots:
        return point_chart(axes, "scatter", [(each, each.get_offsets()) for each in dots])
    return bar_chart(axes, bars) if bars else pie_chart(wedges)


def chart_of(figure: Any) -> Chart | None:
    charts = [
        {
            "title": axes.get_title() or None,
            **(plotted(axes) or {"type": "unknown", "elements": []}),
        }
        for axes in figure.axes
        if axes.get_label() != "<colorbar>" and axes.get_visible()
    ]
    if len(charts) < 2:
        return charts[0] if charts else None
    title = figure._suptitle  # get_suptitle() needs matplotlib 3.8
    return {"type": "superchart", "title": title and title.get_text(), "elements": charts}
