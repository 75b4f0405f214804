"""Performance models as charts: their fits and their residuals."""

import re

import numpy as np

from benchbase.core.records import replace
from benchbase.models.predictions import Fitted
from benchbase.views.pictures import GREEN, ORANGE, Chart, Trace

_MOST_POINTS = 3000
_POINTS_OF_A_LINE = 60


def shown_units(fitted: Fitted) -> str:
    return re.sub(r"1 / \((.+)/s\)", r"s per \1", fitted.rows.units)


def model_charts(fitted: Fitted) -> list[Chart]:
    """Where models have several sizes, the prediction stands in for the size on the x axis."""
    target, units = fitted.rows.subject, shown_units(fitted)
    size_names = {tuple(model.data.names) for model in fitted.models.values()}
    is_by_size = len(size_names) == 1 and all(len(names) == 1 for names in size_names)
    is_alone = len(fitted.models) == 1
    fits, residuals = [], []
    for colour, (label, model) in enumerate(fitted.models.items()):
        sample = slice(None, None, 1 + len(model.data.values) // _MOST_POINTS)
        sizes, values = model.data.sizes[sample], model.data.values[sample]
        predicted = (
            model.fit(sizes) if model.fit else model.table.typical[model.table.of_row[sample]]
        )
        x = sizes[:, 0] if is_by_size else predicted
        points = Trace(label or "measured", x.tolist(), values.tolist(), "markers", colour=colour)
        fits.append(points)
        residuals.append(replace(points, y=(values / predicted).tolist()))
        prediction = fitted.predictions.get(label)
        asked_x = [prediction.point[0] if is_by_size else prediction.value] if prediction else []
        if model.fit:
            ends = [x.min(), x.max(), *asked_x]
            line_x = np.geomspace(min(ends), max(ends), _POINTS_OF_A_LINE)
            line_y = model.fit(line_x[:, None]) if is_by_size else line_x
            line = Trace(f"{label} model".strip(), line_x.tolist(), line_y.tolist(), "lines")
            fits.append(replace(line, colour=ORANGE if is_alone else colour))
        if prediction:
            mark = Trace(
                f"{label} prediction".strip(),
                asked_x,
                [prediction.value],
                "diamonds",
                intervals=[prediction.interval],
                colour=GREEN if is_alone else colour,
            )
            fits.append(mark)
    x_title = ", ".join(filter(None, [f"predicted {target}", units]))
    if is_by_size:
        [(x_title,)] = size_names
    return [
        Chart(
            title="Measurements and fits",
            x_title=x_title,
            y_title=target,
            traces=fits,
            log_x=True,
            log_y=True,
            units=units,
        ),
        Chart(
            title="Residuals",
            x_title=x_title,
            y_title="measured / predicted",
            traces=residuals,
            level=("no error", 1),
            log_x=True,
            from_zero=False,
        ),
    ]
