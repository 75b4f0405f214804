"""The files that a benchmark names, in its entry or in its code."""

import json
import re
from pathlib import PurePath

from benchbase.core.credential_files import is_text
from benchbase.core.files import read_head
from benchbase.engine.workspace import Workspace
from benchbase.suite.model import Benchmark

# These would name what other benchmarks use.
_NOT_CODE = re.compile(r"(?i)(readme|licen[cs]e|changelog).*|.*\.(md|rst)|\.\w*ignore")
# Hugging Face keeps `org/name` in a folder such as models--org--name or org___name.
_OF_THE_HUB = re.compile(r"(?:models|datasets|spaces)--(.+)|(.+___.+)")


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))


class Mentions:
    def __init__(self, workspace: Workspace, benchmark: Benchmark, by_jobs: bool = False) -> None:
        """Read the entry and the code. `by_jobs` leaves out prepare.py and the names in `env`."""
        code = workspace.code(benchmark)
        entry = {**benchmark.as_stored(), "definition": None, "libraries": None}
        if by_jobs:
            entry["env"] = list(benchmark.env.values())
        texts = [json.dumps(entry, ensure_ascii=False)]
        texts += workspace.arguments(benchmark)
        for path in code.sources().values() if code else ():
            if path.resolve() == workspace.suite.path.resolve() or _NOT_CODE.fullmatch(path.name):
                continue
            if by_jobs and path.name == "prepare.py":
                continue
            if is_text(read_head(path, 8192).encode()):
                texts.append(read_head(path))
        self.text = "\n".join(texts)
        self._words = _words(self.text)

    def has(self, name: str) -> bool:
        """Tell whether this very name of a file or folder is there."""
        if hub := _OF_THE_HUB.fullmatch(name):
            name = re.sub(r"--|___", "/", hub[1] or hub[2])
        if name not in self.text:
            return False
        return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-]|\.\w)", self.text))

    def could_spell(self, name: str) -> bool:
        """Tell whether every word of a name is there, as for one that is put together."""
        words = _words(PurePath(name).stem)
        return bool(words) and words <= self._words


def is_of_the_hub(name: str) -> bool:
    return bool(_OF_THE_HUB.fullmatch(name))
