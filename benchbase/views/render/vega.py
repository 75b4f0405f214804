"""Charts as Vega-Lite draws them: in a page, or into a PNG or SVG file."""

import math
import shlex
import sys
from collections.abc import Sequence
from datetime import datetime, timezone
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchbase.core.errors import BenchError
from benchbase.core.text import number, printable, shorten
from benchbase.views.pictures import GREY, Chart, Trace, shown_range

# After Okabe and Ito's, which the colour-blind can tell apart; these also show on a dark page.
COLOURS = ["#2b7bd6", "#e69f00", "#d9480f", "#009e73", "#cc79a7", "#56b4e9", "#808893", "#a89a00"]
_POINT = {"type": "point", "filled": True, "opacity": 0.9, "size": 45}
_CROSS = _POINT | {"shape": "cross", "angle": 45, "size": 110}
_MARKS: dict[str, tuple[str, dict[str, Any]]] = {
    "lines": ("━", {"type": "line", "strokeWidth": 1.5}),
    "dashes": ("╍", {"type": "line", "strokeWidth": 1.5, "strokeDash": [5, 4]}),
    "markers": ("●", _POINT),
    "rings": ("○", _POINT | {"filled": False}),
    "crosses": ("✕", _CROSS),
    "gaps": ("✕", _CROSS),  # along the bottom, since they have no value
    "diamonds": ("◆", _POINT | {"shape": "diamond", "size": 220, "opacity": 1}),
    "bars": ("■", {"type": "bar"}),
}
_DOTTED = {"type": "rule", "color": COLOURS[GREY], "strokeDash": [2, 3]}
_DAY_S = 86400
_VL_CONVERT = "vl-convert-python>=1.8,<2"


def _text(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.7g}")
    return shorten(printable(value), 60) if isinstance(value, str) else value


def _x(chart: Chart, value: Any) -> Any:
    """A time stays that of the writer's clock, as in the page's text, wherever it is read."""
    if chart.dated and value is not None:
        return round(1000 * datetime.fromtimestamp(value).replace(tzinfo=timezone.utc).timestamp())
    return _text(value)


def _drawn(chart: Chart) -> list[tuple[Trace, str]]:
    """Return each trace that has points, with its colour."""
    drawn = []
    for position, trace in enumerate(chart.traces):
        colour = position if trace.colour is None else trace.colour
        if len(trace.x):
            drawn.append((trace, COLOURS[colour % len(COLOURS)]))
    return drawn


def legend(chart: Chart) -> list[tuple[str, str, str]]:
    """Return the name, colour and glyph of each entry. A single entry needs no legend."""
    entries = [
        (trace.name, colour, _MARKS[trace.style][0])
        for trace, colour in _drawn(chart)
        if trace.name
    ]
    if chart.level[1] is not None:
        entries.append((chart.level[0], COLOURS[GREY], "┈"))
    return list(dict.fromkeys(entries)) if len(entries) > 1 else []


def _layer(chart: Chart, trace: Trace, colour: dict[str, Any]) -> dict[str, Any]:
    columns = {"x": [_x(chart, x) for x in trace.x], "y": list(map(_text, trace.y))}
    is_line = trace.style in ("lines", "dashes")
    mark = _POINT if is_line and len(trace.x) == 1 else _MARKS[trace.style][1]
    encoding: dict[str, Any] = {"color": colour, "tooltip": {"value": _text(trace.name)}}
    if not is_line:
        labels = trace.labels or [x if isinstance(x, str) else trace.name for x in trace.x]
        columns["tip"] = [
            f"{_text(label)}: {trace.name if y is None else f'{number(y)} {chart.units}'}"
            for label, y in zip(labels, trace.y, strict=True)
        ]
        encoding["tooltip"] = {"field": "tip"}
    if trace.links:
        columns["link"], mark = list(trace.links), mark | {"cursor": "pointer"}
    if trace.style == "gaps":
        encoding["y"] = {"value": {"expr": "height - 7"}}
    if not is_line and len(trace.x) > 120:
        mark = mark | {"size": 22}
    layers = [{"mark": mark, "encoding": encoding}]
    if trace.intervals:
        ends = zip(*(interval or (None, None) for interval in trace.intervals), strict=True)
        columns["low"], columns["high"] = map(list, ends)
        whisker = {"y": {"field": "low"}, "y2": {"field": "high"}, "color": colour}
        layers.append({"mark": {"type": "rule", "strokeWidth": 2}, "encoding": whisker})
    data = {"data": {"values": [columns]}, "transform": [{"flatten": list(columns)}]}
    return data | {"layer": layers}


def _axis(name: str, title: str, is_log: bool) -> dict[str, Any]:
    scale = {"type": "log", "nice": False} if is_log else {"zero": False}
    axis = {"tickCount": 6, "labelOverlap": True, "labelSeparation": 8, "title": title or None}
    return {"field": name, "type": "quantitative", "scale": scale | {"padding": 12}, "axis": axis}


def _x_axis(chart: Chart) -> dict[str, Any]:
    x = _axis("x", _text(chart.x_title), chart.log_x)
    x["scale"]["nice"] = x["axis"]["grid"] = False
    x["axis"] |= {"values": list(chart.x_ticks), "format": "d"} if chart.x_ticks else {}
    if chart.dated:
        times = [v for trace in chart.traces for v in trace.x if isinstance(v, int | float)]
        span_s = max(times) - min(times)
        clock = "" if span_s > 6 * _DAY_S else " %H:%M" if span_s > 600 else " %H:%M:%S"
        x |= {"type": "temporal", "scale": {"type": "utc", "padding": 12}}
        x["axis"]["format"] = f"%Y-%m-%d{clock}"
        # A label that is pushed in from the edge would run into its neighbour.
        x["axis"] |= {"labelFlush": False, "labelOverlap": "greedy", "labelSeparation": 14}
    elif names := [v for trace in chart.traces for v in trace.x if isinstance(v, str)]:
        x |= {"type": "nominal", "scale": {"domain": list(dict.fromkeys(map(_text, names)))}}
        is_crowded = sum(map(len, set(names))) > 36
        x["axis"] |= {
            "labelAngle": -35 if is_crowded else 0,
            "labelSeparation": 0,
            "labelLimit": 110,
        }
    return x


def _log_ticks(low: float, high: float) -> dict[str, Any]:
    """Vega draws nine lines a decade, and labels few. A short range does with its own."""
    if not 0 < 5 * low < high:
        return {}
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    steps = (1, 2, 5) if high < 300 * low else (1,)
    return {"values": [step * 10.0**power for power in powers for step in steps], "tickCount": 99}


def _y_axis(chart: Chart) -> dict[str, Any]:
    title = [_text(", ".join(filter(None, [chart.y_title, chart.units])))]
    title += [f"better ({chart.better}) →"] if chart.better else []
    y = _axis("y", "", chart.log_y)
    y["axis"] |= {"title": title, "tickCount": 5}
    y["scale"]["reverse"] = chart.better == "lower"
    values = [v for trace in chart.traces for v in trace.y if v is not None]
    values += [end for trace in chart.traces for ends in trace.intervals for end in ends or ()]
    values += [] if chart.level[1] is None else [chart.level[1]]
    if values and chart.log_y:
        y["axis"] |= _log_ticks(min(values), max(values))
    elif values:
        low, high = shown_range(values)
        is_grounded = chart.from_zero and low >= 0
        y["scale"] |= (
            {"domain": [0, high], "padding": 0} if is_grounded else {"domain": [low, high]}
        )
        y["scale"]["nice"] = is_grounded
        y["axis"] |= {"format": "~s"} if high >= 1e7 else {}
    return y


def as_specification(chart: Chart, for_page: bool = False) -> dict[str, Any]:
    """A page writes the title and the legend itself, so that they wrap."""
    drawn = _drawn(chart)
    colours = {_text(trace.name): colour for trace, colour in drawn}
    key = {"title": None, "orient": "bottom", "columns": 4} if 1 < len(colours) <= 12 else None
    named = {"scale": {"domain": list(colours), "range": list(colours.values())}, "legend": key}
    layers = [
        _layer(
            chart, trace, {"value": colour} if for_page else {"datum": _text(trace.name), **named}
        )
        for trace, colour in drawn
    ]
    axes = {"x": _x_axis(chart), "y": _y_axis(chart)}
    rules = {"x": [_x(chart, mark) for mark in chart.marks], "y": {chart.level[1]} - {None}}
    whole: list[dict[str, Any]] = [
        {
            "data": {"values": [{name: at} for at in places]},
            "mark": _DOTTED,
            "encoding": {name: axes[name]},
        }
        for name, places in rules.items()
        if places
    ]
    whole.append({"encoding": axes, "layer": layers})
    if not for_page:
        return {"title": {"text": _text(chart.title), "anchor": "start"}, "layer": whole}
    axis = {"labelFontSize": 11, "titleFontWeight": 400}
    config = {"background": None, "aria": False, "view": {"stroke": None}, "axis": axis}
    return {"layer": whole, "config": config}


def require_image_support() -> None:
    """Raise an error with the command that installs vl-convert, unless it is installed."""
    if find_spec("vl_convert") is None:
        # It does not name the extra, since `benchbase` on PyPI is another project.
        install = shlex.join([sys.executable, "-m", "pip", "install", _VL_CONVERT])
        raise BenchError(
            f"PNG and SVG files need vl-convert. Install it with `{install}`, "
            "or get the plots as a page with --output FILE.html."
        )


def save_image(charts: Sequence[Chart], path: Path) -> None:
    """Draw the charts into one PNG or SVG file. This needs the extra `image`."""
    import vl_convert

    panels = [{**as_specification(chart), "width": 440, "height": 300} for chart in charts]
    sheet = {"concat": panels, "columns": 2, "resolve": {"scale": {"color": "independent"}}}
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".svg":
        path.write_text(vl_convert.vegalite_to_svg(sheet), encoding="utf-8")
    else:
        path.write_bytes(vl_convert.vegalite_to_png(sheet, scale=1.5))
