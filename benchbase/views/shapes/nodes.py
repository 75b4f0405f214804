"""The JSON of `nodes`."""

from typing import Any

from benchbase.analysis.fleet.verdicts import Judged
from benchbase.views.node_reasons import drain_command


def nodes_shape(judged: Judged) -> dict[str, Any]:
    references = [
        {
            "benchmark": column.benchmark,
            "metric": column.metric,
            "units": column.units,
            "better": column.better,
            "hardware": column.hardware,
            "reference": standard.reference,
            "samples": len(column.samples),
        }
        for column, standard in judged.standards
    ]
    return {
        "sources": judged.fleet.sources,
        "counts": judged.counts,
        "nodes": judged.nodes,
        "links": judged.links,
        "references": references,
        "drain": drain_command(judged),
        "warnings": judged.warnings,
        "gate": judged.gate,
    }
