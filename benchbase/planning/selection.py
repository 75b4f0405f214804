"""--select and --exclude."""

from collections.abc import Sequence

from benchbase.core.errors import BenchError
from benchbase.core.selection import Names
from benchbase.suite.model import Benchmark, Suite


def select(suite: Suite, wanted: Sequence[str], unwanted: Sequence[str]) -> list[Benchmark]:
    """Return the enabled benchmarks that are wanted and not unwanted, in the suite's order."""
    words: dict[str, list[str]] = {name: [] for name in suite.disabled}
    for name, benchmark in suite.benchmarks.items():
        folder = [benchmark.definition.name] if benchmark.definition else []
        words[name] = [benchmark.group, benchmark.install_group, *benchmark.tags, *folder]
    names = Names(words, f"name, group or tag in {suite.path}")
    for matched in map(names.matching, names.patterns(wanted)):
        if matched and matched.isdisjoint(suite.benchmarks):
            name = min(matched)
            raise BenchError(f"{name} is disabled. Enable it with --override {name}.enabled=true.")
    chosen = names.chosen(wanted, unwanted)
    return [suite.benchmarks[name] for name in chosen if name in suite.benchmarks]
