"""The pins that a machine gets which cannot run CUDA 13."""

from collections import defaultdict

from benchbase.core.cuda import OLDER_VARIANT
from benchbase.suite.model import Benchmark, Suite


def use_cuda12(suite: Suite) -> None:
    """Use the older pins in each install group that has them and leaves its variant open."""
    groups = defaultdict(list)
    for benchmark in suite.benchmarks.values():
        groups[benchmark.install_group].append(benchmark)
    for members in groups.values():
        is_open = all(_has_the_detected_variant(member, suite) for member in members)
        if is_open and any(map(_has_older_pins, members)):
            for member in members:
                changed = member.model_copy(update={"install_variant": OLDER_VARIANT})
                suite.benchmarks[member.name] = changed


def _has_the_detected_variant(benchmark: Benchmark, suite: Suite) -> bool:
    stated = suite.written[benchmark.name].get("install_variant")
    return benchmark.install_variant == "cuda" and stated != "cuda"


def _has_older_pins(benchmark: Benchmark) -> bool:
    folder = benchmark.definition
    return folder is not None and any(folder.glob(f"*.{OLDER_VARIANT}.txt"))
