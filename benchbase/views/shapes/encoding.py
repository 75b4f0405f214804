"""Public JSON: one document with a format, which holds only the fields that `fields.py` lists."""

import json
import math
from enum import Enum
from typing import Any

from benchbase.core.records import Struct
from benchbase.views.shapes.fields import PUBLIC_FIELDS

FORMAT = 1


class Shape(Struct, frozen=True):
    """A record that is made for the public. All its fields without an underscore are shown."""


class TopShape(Shape, frozen=True):
    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints with --format json."""
        return {"format": FORMAT, **plain(self)}


def as_json(shape: Any) -> str:
    return json.dumps({"format": FORMAT, **plain(shape)}, indent=2, default=str) + "\n"


def plain(value: Any) -> Any:
    """Return a value as JSON holds it, which is without NaN."""
    if isinstance(value, Struct):
        return {name: plain(getattr(value, name)) for name in _public_fields(value)}
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.value if isinstance(value, Enum) else value


def _public_fields(record: Struct) -> list[str]:
    if isinstance(record, Shape):
        return [name for name in record.__struct_fields__ if not name.startswith("_")]
    kind = type(record)
    return PUBLIC_FIELDS[f"{kind.__module__.removeprefix('benchbase.')}:{kind.__name__}"].split()


def one_or_many(shapes: list[Any]) -> Any:
    """A command that may take several runs gives a single one's shape as it is."""
    return shapes[0] if len(shapes) == 1 else {"runs": shapes}
