"""--select and --exclude."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from benchbase.core.errors import BenchError, suggest
from benchbase.suite.model import Benchmark, Suite


def select(suite: Suite, wanted: Sequence[str], unwanted: Sequence[str]) -> list[Benchmark]:
    by_word: dict[str, set[str]] = {name: set() for name in suite.disabled}
    for name, benchmark in suite.benchmarks.items():
        folder = [benchmark.definition.name] if benchmark.definition else []
        for word in (name, benchmark.group, benchmark.install_group, *benchmark.tags, *folder):
            by_word.setdefault(word, set()).add(name)

    def matched(option: str, patterns: Sequence[str]) -> set[str]:
        names: set[str] = set()
        for pattern in patterns:
            words = (
                [pattern] if pattern in by_word else [w for w in by_word if fnmatchcase(w, pattern)]
            )
            if not words:
                raise BenchError(
                    f"{option} {pattern} matches no name, group or tag in {suite.path}."
                    f"{suggest(pattern, by_word)}"
                )
            found = set().union(*(by_word[word] for word in words))
            if not found and option == "--select":
                raise BenchError(
                    f"{words[0]} is disabled. Enable it with --override {words[0]}.enabled=true."
                )
            names |= found
        return names

    names = matched("--select", wanted) if wanted else set(suite.benchmarks)
    names -= matched("--exclude", unwanted)
    return [benchmark for name, benchmark in suite.benchmarks.items() if name in names]
