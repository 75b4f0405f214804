"""What a bundle says of itself, and where its parts lie once it is unpacked under a base."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from benchbase.core import embedded
from benchbase.core.errors import BenchError
from benchbase.core.records import Struct
from benchbase.store import documents
from benchbase.store.base import Context
from benchbase.store.locks import Lock
from benchbase.store.upgrade import PlacedNames, with_unknown_checksums

FOLDER = "bundle"
HEADER = f"{FOLDER}/bundle.json"
SUITE = embedded.BUNDLED_SUITE
PLACED = f"{FOLDER}/placed.json"
OWN_WHEELS = f"{FOLDER}/benchbase"


class BundledEnvironment(Struct, frozen=True):
    name: str
    variant: str
    benchmarks: list[str]
    needs: list[str]  # the fingerprint of each benchmark folder's requirements and pins
    local_packages: list[str | int]  # a digest of each one's sources
    python: str | None  # its minor version, where that has to be benchbase's own
    folder: str
    wheels: list[str]
    requirements: list[str]
    needed_pythons: dict[str, str] = {}  # by package


class Header(Struct, frozen=True):
    benchbase: str
    platform: str  # such as linux-x86_64
    environments: list[BundledEnvironment]


class _Placed(Struct, frozen=True):
    files: dict[str, str | None]  # a SHA-256 or a link's target, by the path under the base


def load_header(path: Path) -> Header:
    return documents.load(path, Header, "Run `bench install --from` again.")


def placed_files(base: Path) -> dict[Path, str | None]:
    """Return the files that the last bundle brought, each with what it held if that is known."""
    if not (base / PLACED).exists():
        return {}
    try:
        listed = msgspec.json.decode((base / PLACED).read_bytes(), type=_Placed | PlacedNames)
    except msgspec.DecodeError:
        raise BenchError(
            f"{base / PLACED} is damaged, or is not benchbase's. Move it away, or choose another "
            "--base."
        ) from None
    files = listed.files if isinstance(listed, _Placed) else with_unknown_checksums(listed)
    return {base / name: fingerprint for name, fingerprint in files.items()}


def save_placed_files(base: Path, files: dict[str, str | None]) -> None:
    documents.save(base / PLACED, _Placed(files))


@contextmanager
def kept_in_place(context: Context) -> Iterator[None]:
    """Keep `install --from` from changing the base's code and data during the block."""
    with Lock(context.base.bundle_lock, context.progress) as lock:
        lock.take("the base's bundle", fcntl.LOCK_SH)
        yield


def bundled_environments(base: Path) -> list[BundledEnvironment]:
    return load_header(base / HEADER).environments if (base / HEADER).exists() else []
