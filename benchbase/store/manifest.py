"""A run's manifest: its format version, and loading it."""

from pathlib import Path
from typing import Any

from pydantic_core import from_json

from benchbase.core.errors import BenchError

FORMAT = 1
MANIFEST = "manifest.json"
LOCK = ".lock"
_SECTIONS = ("machine", "request", "benchmarks", "environments", "jobs")


class DamagedManifest(BenchError):
    pass


def load_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = from_json(path.read_bytes())
        if manifest["format"] > FORMAT:
            raise BenchError(
                f"{path} has run format {manifest['format']}, and this benchbase reads up to "
                f"{FORMAT}. Upgrade benchbase."
            )
        if not all(isinstance(manifest[section], dict) for section in _SECTIONS):
            raise ValueError("a section is not an object")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DamagedManifest(f"{path} is damaged ({error}).") from None
    return manifest
