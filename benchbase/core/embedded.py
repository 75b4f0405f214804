"""Where the shipped suites, benchmarks and constraints are: in the wheel, or in the checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
IN_WHEEL = (PACKAGE / "embedded").is_dir()
ROOT = PACKAGE / "embedded" if IN_WHEEL else PACKAGE.parent


def suites() -> dict[str, Path]:
    return {file.stem: file for file in (ROOT / "config").glob("*.yaml")}
