"""How a benchmark scales with its ranks."""

from functools import partial

from benchbase.analysis.scaling import ScalingResult
from benchbase.views.cells import number_cell
from benchbase.views.document import Block, OnPage, Section, Table
from benchbase.views.pictures import BLUE, GREY, Chart, Charts, Trace

_HEADER = [
    "benchmark",
    "nodes",
    "ranks",
    "value",
    "units",
    "speed-up",
    "95% interval",
    "efficiency",
]


def scaling_section(name: str, scaling: ScalingResult) -> Section:
    rows = [
        [
            step.benchmark,
            str(step.nodes),
            str(step.ranks),
            number_cell(step.value),
            scaling.units,
            "-" if step.speedup is None else f"{step.speedup:.2f}",
            f"{step.ci[0]:.2f} to {step.ci[1]:.2f}" if step.ci else "-",
            "-" if step.efficiency is None else f"{step.efficiency:.0%}",
        ]
        for step in scaling.steps
    ]
    blocks: list[Block] = [Table(_HEADER, rows, f"Scaling of {name}")]
    if not scaling.same_arguments:
        blocks.append(
            "Their arguments differ. If the value is a time and the work grows with the ranks, "
            "read the speed-up as the efficiency."
        )
    return Section("", [*blocks, OnPage(partial(_charts, scaling))])


def _charts(scaling: ScalingResult) -> list[Charts]:
    steps = [step for step in scaling.steps if step.speedup]
    if not steps:
        return []
    ranks = [step.ranks for step in steps]
    names = [step.benchmark for step in steps]
    ideal = Trace("ideal", ranks, [count / ranks[0] for count in ranks], "dashes", colour=GREY)
    measured = Trace(
        "measured",
        ranks,
        [step.speedup for step in steps],
        "markers",
        labels=names,
        intervals=[step.ci for step in steps],
        colour=BLUE,
    )
    percents = [100 * (step.efficiency or 0) for step in steps]
    speedup = Chart(
        title="Speed-up",
        x_title="ranks",
        y_title=f"times {names[0]}",
        traces=[ideal, measured],
        x_ticks=ranks,
    )
    efficiency = Chart(
        title="Efficiency",
        x_title="ranks",
        y_title="of ideal",
        traces=[Trace("measured", ranks, percents, "markers", labels=names)],
        level=("ideal", 100),
        x_ticks=ranks,
        units="%",
    )
    return [Charts([speedup, efficiency])]
