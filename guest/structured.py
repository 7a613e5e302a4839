"""The data behind a table or a chart, for a snippet that asks for `structured` output."""

import json
import math
import re
import sys
from typing import Any

Json = dict[str, Any]

_CELLS_MAX = 100_000  # of a table, or points of a chart; more could use up the snippet's `output`
_UNIT = re.compile(r"\s[(\[]([^()\[\]]+)[)\]]\s*$")


def table(frame: Any) -> Json | None:
    """A DataFrame's values, by column."""
    if frame.size > _CELLS_MAX:
        return None
    text = frame.to_json(orient="values", date_format="iso", double_precision=15, default_handler=str)
    rows = json.loads(text)
    return {str(name): [row[at] for row in rows] for at, name in enumerate(frame.columns)}


def chart(figure: Any) -> Json | None:
    """A matplotlib figure's title, axes and data. One with several plots is a "superchart" of them."""
    plots = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    points = sum(len(line.get_xydata()) for axes in plots for line in axes.lines)
    points += sum(len(group.get_offsets()) for axes in plots for group in axes.collections)
    if not plots or points > _CELLS_MAX:
        return None
    title = figure._suptitle.get_text() if figure._suptitle else None
    if len(plots) > 1:
        return {"type": "superchart", "title": title, "elements": [_plot(axes, None) for axes in plots]}
    return _plot(plots[0], title)


def _plot(axes: Any, figure_title: str | None) -> Json:
    found: Json = {"type": "unknown", "title": axes.get_title() or figure_title, "elements": []}
    readers = {"pie": _slices, "box_and_whisker": _boxes, "bar": _bars, "line": _lines, "scatter": _dots}
    for kind, read in readers.items() if axes.name == "rectilinear" else ():
        if elements := read(axes):
            found.update(type=kind, elements=elements)
            if kind != "pie":
                found.update(**_axis("x", axes.xaxis), **_axis("y", axes.yaxis))
            break
    return found


def _is_a(thing: object, module: str, name: str) -> bool:
    return isinstance(thing, getattr(sys.modules[f"matplotlib.{module}"], name))


def _scale(axis: Any) -> str:
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    kind = type(converter).__name__
    return "datetime" if "Date" in kind else "categorical" if "Category" in kind else str(axis.get_scale())


def _values(axis: Any, positions: Any) -> list[float | str | None]:
    """Positions on an axis, as the numbers, times or categories that they stand for."""
    numbers = [float(each) if math.isfinite(each) else None for each in positions]
    if _scale(axis) == "datetime":
        to_date = sys.modules["matplotlib.dates"].num2date
        return [each if each is None else to_date(each).isoformat() for each in numbers]
    names = _tick_names(axis) if _scale(axis) == "categorical" else {}
    return [names.get(each, each) for each in numbers]


def _tick_names(axis: Any) -> dict[float | None, str]:
    ticks = axis.get_majorticklocs()
    return dict(zip(map(float, ticks), axis.get_major_formatter().format_ticks(ticks), strict=True))


def _axis(name: str, axis: Any) -> Json:
    label, ticks = axis.get_label_text(), _tick_names(axis)
    unit = _UNIT.search(label)
    return {
        f"{name}_label": label or None,
        f"{name}_unit": unit[1] if unit else None,
        f"{name}_scale": _scale(axis),
        f"{name}_ticks": _values(axis, ticks) if _scale(axis) == "datetime" else list(ticks),
        f"{name}_tick_labels": list(ticks.values()),
    }


def _label(artist: Any, fallback: str) -> str:
    """Matplotlib's own labels start with an underscore."""
    label = str(artist.get_label() or "_")
    return fallback if label.startswith("_") else label


def _series(axes: Any, label: str, points: Any) -> Json:
    pairs = zip(_values(axes.xaxis, points[:, 0]), _values(axes.yaxis, points[:, 1]), strict=True)
    return {"label": label, "points": list(pairs)}


def _lines(axes: Any) -> list[Json]:
    """It leaves out reference lines, such as those of `axhline`, whose coordinates are not data."""
    lines = [line for line in axes.lines if line.get_transform() == axes.transData and len(line.get_xydata())]
    return [_series(axes, _label(line, f"Line {at}"), line.get_xydata()) for at, line in enumerate(lines)]


def _dots(axes: Any) -> list[Json]:
    groups = [each for each in axes.collections if _is_a(each, "collections", "PathCollection")]
    to_array = sys.modules["numpy"].ma.filled
    return [
        _series(axes, _label(group, f"Group {at}"), to_array(group.get_offsets(), math.nan))
        for at, group in enumerate(groups)
    ]


def _slices(axes: Any) -> list[Json]:
    return [
        {"label": _label(each, ""), "angle": float(abs(each.theta2 - each.theta1)), "radius": float(each.r)}
        for each in axes.patches
        if _is_a(each, "patches", "Wedge")
    ]


def _name_at(axis: Any, position: float) -> str:
    """The tick that a bar or a box belongs to. On a plain number line, its own position."""
    names = _tick_names(axis)
    if _scale(axis) == "datetime":
        return str(_values(axis, [position])[0])
    if not names or _is_a(axis.get_major_formatter(), "ticker", "ScalarFormatter"):
        return f"{position:g}"
    return names[min(names, key=lambda tick: abs((tick or 0) - position))]


def _bars(axes: Any) -> list[Json]:
    found = []
    for at, bars in enumerate(each for each in axes.containers if _is_a(each, "container", "BarContainer")):
        is_upright = bars.orientation != "horizontal"
        axis, side = (axes.xaxis, 0) if is_upright else (axes.yaxis, 1)
        for bar in bars:
            size = float(bar.get_width()), float(bar.get_height())
            label = _name_at(axis, bar.get_xy()[side] + size[side] / 2)
            value = size[1 - side] if math.isfinite(size[1 - side]) else None
            found.append({"label": label, "group": _label(bars, f"Group {at}"), "value": value})
    return found


def _boxes(axes: Any) -> list[Json]:
    """A box plot is only lines: for each box two whiskers, two caps, the median and the outliers."""
    lines = [line for line in axes.lines if line.get_marker() in ("None", "") or _is_unjoined(line)]
    lines = [line.get_xydata() for line in lines if _is_unjoined(line) or len(line.get_xydata()) == 2]
    if not lines or len(lines) % 6:
        return []
    found = []
    for low, high, low_cap, high_cap, median, outliers in zip(*[iter(lines)] * 6, strict=True):
        if any(len(each) != 2 for each in (low, high, low_cap, high_cap, median)):
            return []
        across = int(low[0, 0] != high[0, 0] or median[0, 1] != median[1, 1])
        along = 1 - across
        if (low_cap[:, along] != low[1, along]).any() or (high_cap[:, along] != high[1, along]).any():
            return []
        names = ("min", "first_quartile", "median", "third_quartile", "max")
        numbers = (float(end[along]) for end in (low[1], low[0], median[0], high[0], high[1]))
        found.append(
            {
                "label": _name_at((axes.xaxis, axes.yaxis)[across], low[0, across]),
                **dict(zip(names, numbers, strict=True)),
                "outliers": outliers[:, along].tolist(),
            }
        )
    return found


def _is_unjoined(line: Any) -> bool:
    return bool(line.get_linestyle() == "None")
