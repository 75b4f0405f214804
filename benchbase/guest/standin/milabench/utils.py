from __future__ import annotations

from typing import Any


def assemble_options(argv: Any) -> list[Any]:
    if not isinstance(argv, dict):
        return list(argv or ())
    given = {key: value for key, value in argv.items() if value is not None and value is not False}
    words = [key for key, value in given.items() if value is True and not key.startswith("-")]
    for key, value in given.items():
        values = value if isinstance(value, list) else [value]
        if key == "--":
            words += values
        elif value is not True:
            words += [key, ",".join(map(str, values))]
        elif key.startswith("-"):
            words.append(key)
    return words


def select_nodes(nodes: list[dict[str, Any]], n: int) -> list[dict[str, Any]]:
    return sorted(nodes, key=lambda node: not node.get("main"))[:n]
