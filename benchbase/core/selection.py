"""--select and --exclude, for whatever has names."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from benchbase.core.errors import BenchError, suggest


def _pieces(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


class Names:
    def __init__(self, other_words: Mapping[str, Iterable[str]], where: str) -> None:
        """Take each name with the groups and tags that also choose it, and what to call them."""
        self._names = list(other_words)
        self._where = where
        self._by_word: dict[str, set[str]] = defaultdict(set)
        for name, words in other_words.items():
            for word in (name, *words):
                self._by_word[word].add(name)

    def patterns(self, texts: Iterable[str]) -> list[str]:
        """Split at commas, except those that are part of a name."""
        pieces = _pieces(",".join(texts))
        patterns = []
        with_commas = {_pieces(word): word for word in self._by_word if "," in word}
        while pieces:
            fitting = [key for key in with_commas if pieces[: len(key)] == key]
            longest = max(fitting, key=len, default=())
            patterns.append(with_commas.get(longest, pieces[0]))
            pieces = pieces[len(longest) or 1 :]
        return patterns

    def matching(self, pattern: str) -> set[str]:
        if pattern in self._by_word:
            return self._by_word[pattern]
        words = [word for word in self._by_word if fnmatchcase(word, pattern)]
        return {name for word in words for name in self._by_word[word]}

    def chosen(self, select: Sequence[str], exclude: Sequence[str] = ()) -> list[str]:
        kept = self._matched("--select", select) if select else set(self._names)
        kept -= self._matched("--exclude", exclude)
        return [name for name in self._names if name in kept]

    def narrowed(self, select: Sequence[str], exclude: Sequence[str]) -> set[str]:
        """Apply a selection that was made for other names, so that a pattern may match none."""

        def matched(texts: Sequence[str]) -> set[str]:
            return {name for pattern in self.patterns(texts) for name in self.matching(pattern)}

        return (matched(select) if select else set(self._names)) - matched(exclude)

    def _matched(self, option: str, texts: Sequence[str]) -> set[str]:
        names: set[str] = set()
        for pattern in self.patterns(texts):
            if not (matched := self.matching(pattern)):
                hint = suggest(pattern, self._by_word)
                raise BenchError(f"{option} {pattern} matches no {self._where}.{hint}")
            names |= matched
        return names
