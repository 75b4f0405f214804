"""Stored JSON files: checked against their types as they open, and masked both ways.

What an earlier release stored may hold secrets that it did not know for such.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from benchbase.core.errors import BenchError
from benchbase.core.files import read_bytes, replace_file
from benchbase.core.records import asdict
from benchbase.core.secrets import Secrets

FORMAT = 1
MANIFEST = "manifest.json"
Stored = TypeVar("Stored")
_LARGEST_BYTES = 2**28
# In format 1 these keys are absent, not null, until they have a value.
_OPTIONAL = {"slurm", "machines", "ended", "environment", "code", "modified", "cut_off_by"}
_OPTIONAL |= {"job_id", "verdict", "missing_since", "diagnosis", "hosts", "imported"}
_OPTIONAL |= {"ssh", "peer", "round", "partition", "nodes", "retests", "profile", "followed"}


class Damaged(BenchError):
    pass


def load(path: Path, shape: type[Stored], remedy: str) -> Stored:
    record: Stored = load_any(path, {FORMAT: shape}, remedy)
    return record


def load_any(path: Path, shapes: Mapping[int, type], remedy: str) -> Any:
    """Open a file that may have one of several formats. `shapes` has the record of each."""
    try:
        stored = read_bytes(path, _LARGEST_BYTES)
        content = json.loads(stored)
        if not isinstance(content, dict) or type(content.get("format")) is not int:
            raise ValueError("it has no format")
        if content["format"] <= max(shapes):
            record: Any = msgspec.convert(content, shapes[max(content["format"], min(shapes))])
            secrets = _secrets_in([stored, _manifest_beside(path)])
            return secrets.hide(record) if secrets else record
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise Damaged(f"{path} is damaged ({error}). {remedy}") from None
    raise BenchError(
        f"{path} has format {content['format']}, and this benchbase reads up to {max(shapes)}. "
        "Upgrade benchbase."
    )


def save(path: Path, value: Any, secrets: Secrets | None = None, format: int = FORMAT) -> None:
    """Mask the value and store it. Without `secrets`, only those that it shows itself are known."""
    if secrets is None:
        secrets = _secrets_in([json.dumps(value, default=_fields).encode()])
    content = {"format": format, **_fields(secrets.hide(value) if secrets else value)}
    replace_file(path, json.dumps(content, indent=1, default=_fields) + "\n")


def _manifest_beside(path: Path) -> bytes:
    """Return the manifest of the run that a file belongs to, if there is one.

    A run's other files may quote a log, with a secret that only its settings give away.
    """
    if path.name != MANIFEST:
        with suppress(BenchError):
            return read_bytes(path.with_name(MANIFEST), _LARGEST_BYTES)
    return b""


def _secrets_in(documents: list[bytes]) -> Secrets | None:
    """Return the secrets that the documents show. None, as is usual, spares a walk through them."""
    secrets = Secrets()
    telling = [document for document in documents if secrets.occur_in(document)]
    for document in telling:
        with suppress(ValueError):
            secrets.learn({"document": json.loads(document)})
    return secrets.without_words() if telling else None


def _fields(record: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in asdict(record).items()
        if value is not None or name not in _OPTIONAL
    }
