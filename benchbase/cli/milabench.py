"""milabench's command line, reworded as ours."""

import os
import sys
from collections.abc import Sequence

from benchbase.core.errors import BenchError

_NESTED = {
    ("tools", "pin"): ["pin"],
    ("analysis", "compare"): ["compare"],
    ("analysis", "summary"): ["report", "--format=json"],
    ("summary",): ["report", "--format=json"],
}
# By command ("" is any): options to drop, with whether each takes a value.
_NEEDLESS = {
    "": {"--capabilities": True},
    "run": {"--dash": True, "--noterm": False, "--fulltrace": False, "--report": False},
    "report": {"--filter-failures": False, "--config": True},
}
_RENAMED = {"report": {"--out": ["--output"], "--html": ["--format=html", "--output"]}}
_REFUSED = {
    "run": {
        "--plugin": "Follow the run's .data files, or read `bench report --format json`",
        "--publish": "Send `bench report --format json` yourself",
    },
    "report": {
        "--consolidate": "Runs are never merged or deleted; `bench report --runs` reads them all",
        "--compare": "Use `bench compare BASE NEW`",
        "--compare-gpus": "Every report names a GPU that lags its peers",
    },
}


def reworded(words: Sequence[str]) -> list[str]:
    """Return the words with milabench's commands and flags turned into ours, or dropped."""
    for old, new in _NESTED.items():
        if tuple(words[: len(old)]) == old:
            words = [*new, *words[len(old) :]]
    command = words[0]
    rest = iter(words[1:])
    needless = _NEEDLESS[""] | _NEEDLESS.get(command, {})
    result = [command]
    for word in rest:
        option, equals, value = word.partition("=")
        option = option.replace("_", "-")
        if remedy := _REFUSED.get(command, {}).get(option):
            raise BenchError(f"milabench's {option} is not supported. {remedy}.")
        if option in needless:
            if needless[option] and not equals:
                value = next(rest, "")
            if option == "--noterm" or (option, value) == ("--dash", "no"):
                os.environ["MILABENCH_NOTERM"] = "1"
        elif option in _RENAMED.get(command, {}):
            result += _RENAMED[command][option]
            if equals:
                result.append(value)
        else:
            result.append(word)
    if command == "run" and os.environ.get("MILABENCH_PUBLISH_KEY"):
        print("warning: MILABENCH_PUBLISH_KEY is set, but nothing is published.", file=sys.stderr)
    return result
