"""A fleet's verdicts for schedulers, and its figures for the next delivery."""

import yaml

from benchbase.analysis.fleet.references import accepted_figures
from benchbase.analysis.fleet.verdicts import Judged
from benchbase.core.hostlists import fold
from benchbase.core.machine import UNKNOWN_HARDWARE
from benchbase.core.text import counted, printable
from benchbase.core.verdicts import Health


def nodes_hostlist(judged: Judged) -> str:
    bad = fold(judged.having(Health.BAD))
    return printable(f"{bad}\n") if bad else ""


def nodes_expect(judged: Judged) -> str:
    accepted = accepted_figures(judged)
    kinds = sorted({judged.nodes[name].hardware for name in judged.faultless})
    about = [f"The figures of {counted(len(judged.faultless), 'good node')}."]
    about += [kind for kind in kinds if kind != UNKNOWN_HARDWARE]
    if accepted.loose:
        about.append(
            f"These vary so much that their limits check little: {', '.join(accepted.loose)}"
        )
    comments = "".join(f"# {' '.join(printable(line).split())}\n" for line in about)
    return comments + yaml.safe_dump(
        accepted.entries, sort_keys=False, default_flow_style=None, width=200
    )
