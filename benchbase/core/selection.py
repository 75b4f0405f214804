"""--select and --exclude, for whatever has names."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from benchbase.core.errors import BenchError, suggest


def _pieces(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


class Names:
    def __init__(self, other_words: Mapping[str, Iterable[str]], where: str) -> None:
        """`other_words` has each name, with the groups and tags that also choose it."""
        self._names, self._where = list(other_words), where
        self._by_word: dict[str, set[str]] = defaultdict(set)
        for name, words in other_words.items():
            for word in (name, *words):
                self._by_word[word].add(name)

    def patterns(self, texts: Iterable[str]) -> list[str]:
        """Split at commas, except those that are part of a name."""
        pieces, found = _pieces(",".join(texts)), []
        with_commas = {_pieces(word): word for word in self._by_word if "," in word}
        while pieces:
            whole = max(
                (key for key in with_commas if pieces[: len(key)] == key), key=len, default=()
            )
            found.append(with_commas.get(whole, pieces[0]))
            pieces = pieces[len(whole) or 1 :]
        return found

    def matching(self, pattern: str) -> set[str]:
        if pattern in self._by_word:
            return self._by_word[pattern]
        return {n for word, own in self._by_word.items() if fnmatchcase(word, pattern) for n in own}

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
            if not (found := self.matching(pattern)):
                hint = suggest(pattern, self._by_word)
                raise BenchError(f"{option} {pattern} matches no {self._where}.{hint}")
            names |= found
        return names
