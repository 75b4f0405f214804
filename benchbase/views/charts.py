"""Charts as values, and as Plotly figures."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from benchbase.core.text import printable, shorten

# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = ["#0072b2", "#e69f00", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#555555", "#b8a800"]


@dataclass(frozen=True)
class Trace:
    name: str
    x: Sequence[float | str | None]
    y: Sequence[float | None]
    style: Literal["lines", "markers", "crosses", "bars"]
    labels: Sequence[str] = ()
    intervals: Sequence[tuple[float, float] | None] = ()
    colour: int | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    y_title: str
    traces: Sequence[Trace]
    level: float | None = None  # a horizontal line
    marks: Sequence[float] = ()  # vertical lines
    wide: bool = False
    from_zero: bool = True
    log_x: bool = False
    log_y: bool = False


def _text(value: Any) -> Any:
    """Plotly reads tags in its labels."""
    return (
        html.escape(shorten(printable(value), 60), quote=False) if isinstance(value, str) else value
    )


def _trace(trace: Trace, position: int) -> dict[str, Any]:
    colour = COLOURS[(position if trace.colour is None else trace.colour) % len(COLOURS)]
    is_line = trace.style == "lines" and len(trace.x) > 1
    figure: dict[str, Any] = {
        "type": "bar" if trace.style == "bars" else "scatter",
        "mode": "lines" if is_line else "markers",
        "name": _text(trace.name),
        "x": [_text(x) for x in trace.x],
        "y": list(trace.y),
        "hovertext": [_text(label) for label in trace.labels],
        "marker": {"color": colour, "size": 6}
        | ({"symbol": "x", "size": 10} if trace.style == "crosses" else {}),
        "line": {"color": colour, "width": 1.5},
    }
    if trace.intervals:
        pairs = list(zip(trace.y, trace.intervals, strict=True))
        figure["error_y"] = {
            "array": [ci[1] - y if ci and y is not None else 0 for y, ci in pairs],
            "arrayminus": [y - ci[0] if ci and y is not None else 0 for y, ci in pairs],
            "thickness": 1,
        }
    return figure


def as_figure(chart: Chart) -> dict[str, Any]:
    traces = [
        _trace(trace, position) for position, trace in enumerate(chart.traces) if len(trace.x)
    ]
    by_name = any(isinstance(x, str) for trace in chart.traces for x in trace.x)
    dotted = {"type": "line", "line": {"color": "#888", "width": 1, "dash": "dot"}}
    shapes = [{**dotted, "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1} for x in chart.marks]
    if chart.level is not None:
        shapes.append(
            {**dotted, "y0": chart.level, "y1": chart.level, "xref": "paper", "x0": 0, "x1": 1}
        )
    axis = {
        "automargin": True,
        "zeroline": False,
        "exponentformat": "SI",
        "minorloglabels": "complete",
    }
    layout = {
        "title": {"text": _text(chart.title), "font": {"size": 14}, "x": 0.02},
        "xaxis": {
            **axis,
            "title": {"text": _text(chart.x_title)},
            "type": "category" if by_name else "log" if chart.log_x else "linear",
        },
        "yaxis": {
            **axis,
            "title": {"text": _text(chart.y_title)},
            "minorloglabels": "complete",
            "type": "log" if chart.log_y else "linear",
            "rangemode": "tozero" if chart.from_zero else "normal",
        },
        "shapes": shapes,
        "showlegend": 1 < len(traces) <= 12,
        "margin": {"l": 60, "r": 15, "t": 40 if chart.title else 15, "b": 45},
        "font": {"family": "system-ui, sans-serif", "size": 12},
    }
    return {"data": traces, "layout": layout}
