"""Where the shipped suites, benchmarks and constraints are: in the wheel, or in the checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
IN_WHEEL = (PACKAGE / "embedded").is_dir()
ROOT = PACKAGE / "embedded" if IN_WHEEL else PACKAGE.parent
# Where the suite of a bundle lies, under the base that it was installed in.
BUNDLED_SUITE = "bundle/suite/suite.yaml"


def suites() -> dict[str, Path]:
    """Return the file of each shipped suite, by its name."""
    return {file.stem: file for file in (ROOT / "config").glob("*.yaml")}
