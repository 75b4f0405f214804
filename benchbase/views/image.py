"""Charts as a PNG or SVG file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchbase.core.text import printable
from benchbase.views.charts import COLOURS, Chart

_STYLES = {"lines": "-", "markers": ".", "crosses": "x", "bars": "s"}


def save_image(charts: Sequence[Chart], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False}):  # a $ in a name stays text
        rows = (len(charts) + 1) // 2
        figure = Figure(figsize=(11, 4 * rows), layout="constrained")
        for position, chart in enumerate(charts, start=1):
            axes: Any = figure.add_subplot(rows, 2, position)
            for number, trace in enumerate(chart.traces):
                colour = COLOURS[(number if trace.colour is None else trace.colour) % len(COLOURS)]
                axes.plot(
                    trace.x,
                    trace.y,
                    _STYLES[trace.style],
                    color=colour,
                    label=printable(trace.name),
                )
            if chart.level is not None:
                axes.axhline(chart.level, color="grey", linestyle=":")
            axes.set(
                title=printable(chart.title),
                xlabel=printable(chart.x_title),
                ylabel=printable(chart.y_title),
            )
            for axis, is_log, scale in (
                (axes.xaxis, chart.log_x, axes.set_xscale),
                (axes.yaxis, chart.log_y, axes.set_yscale),
            ):
                if is_log:
                    scale("log")
                    axis.set_major_formatter(matplotlib.ticker.FormatStrFormatter("%g"))
                    axis.set_minor_formatter(matplotlib.ticker.NullFormatter())
                    low, high = axis.get_data_interval()
                    if high < 100 * low:
                        axis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
            axes.grid(alpha=0.3)
            axes.legend(fontsize=8)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110)
