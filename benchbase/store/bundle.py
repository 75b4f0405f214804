"""What a bundle says of itself, and where its parts lie once it is unpacked under a base."""

from pathlib import Path

from benchbase.core.records import Struct
from benchbase.store import documents

FOLDER = "bundle"
HEADER = f"{FOLDER}/bundle.json"
SUITE = f"{FOLDER}/suite/suite.yaml"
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


def load_header(path: Path) -> Header:
    return documents.load(path, Header, "Run `bench install --from` again.")


def bundled_environments(base: Path) -> list[BundledEnvironment]:
    return load_header(base / HEADER).environments if (base / HEADER).exists() else []
