"""What shapes a preparation's data, without the comments and settings that cannot."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from benchbase.core.credential_files import is_credential
from benchbase.core.files import digest, read_head
from benchbase.suite.words import fill

_SCRIPTS = (".py", ".sh")
_SETTINGS = (".yaml", ".yml", ".toml", ".cfg", ".ini")
_COMMENT_LINE = re.compile(r"(?m)^\s*(#.*)?\n")
_WITH_DOCSTRINGS = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORT = re.compile(r"(?m)^\s*(?:from|import) .*")


class DataRecipe(NamedTuple):
    code: str  # a digest of the scripts, and of the files that they name
    settings: str  # a digest of the arguments and variables that they name
    paths: list[Path]  # which those arguments give


def files_it_uses(
    scripts: Iterable[str], sources: Mapping[str, Path], digests: Mapping[str, str]
) -> dict[str, str]:
    """Return the text of these scripts and of the files that they name, or else their digests."""
    used: dict[str, str] = {}
    waiting = [name for name in scripts if name in digests]
    while waiting:
        name = waiting.pop()
        if name in used:
            continue
        if name.endswith(_SCRIPTS + _SETTINGS) and name in sources:
            used[name] = _without_comments(sources[name])
        else:
            used[name] = digests[name]
        if name.endswith(_SCRIPTS):
            waiting += _files_named_in(used[name], digests)
    return used


def data_recipe(
    used: Mapping[str, str],
    arguments: Sequence[str],
    settings: Mapping[str, str | None],
    placeholders: Mapping[str, str],
) -> DataRecipe:
    """Describe a preparation by the files that it uses, and the arguments that those name."""
    named = named_arguments(arguments, "\n".join(used.values()))
    words = [fill(argument.rpartition("=")[2], placeholders) for argument in named]
    paths = [Path(word) for word in words if word.startswith("/")]
    return DataRecipe(digest(used), digest([named, settings]), paths)


def imported_modules(script: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(_IMPORT.findall(script))))


def _without_comments(path: Path) -> str:
    text = read_head(path, path.stat().st_size)
    if path.suffix != ".py":
        return _COMMENT_LINE.sub("", text + "\n")
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):  # it may be for a newer Python
        return _COMMENT_LINE.sub("", text + "\n")
    for node in ast.walk(tree):
        if isinstance(node, _WITH_DOCSTRINGS) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree)


def _files_named_in(script: str, names: Iterable[str]) -> list[str]:
    """Return the files that a script imports, names, or whose folder it names."""
    imported = imported_modules(script)
    words = set(re.findall(r"[\w.-]+", script))
    quoted = set(re.findall(r"""["'/]([\w.-]+)(?=["'/])""", script))
    named = []
    for name in names:
        path = PurePath(name)
        module = path.parent.name if path.stem == "__init__" else path.stem
        if path.suffix == ".py":
            is_named = module in imported or path.name in words
        elif path.suffix:
            is_named = path.name in words or path.parts[0] in quoted
        else:
            is_named = path.parts[0] in quoted
        if is_named and not is_credential(name):
            named.append(name)
    return named


def named_arguments(arguments: Sequence[str], text: str) -> list[str]:
    """Return the options that the code names, with their values, and any leading operands."""
    words = set(re.findall(r"\w+", text.replace("-", "_")))
    words = {word.lstrip("_") for word in words}
    if re.search(r"\bargv\b|\$[1-9@*]", text):  # it may read any of them by its position
        return list(arguments)
    named = []
    counts = "parse_" in text
    for argument in arguments:
        if option := re.match(r"--?([A-Za-z][\w-]*)", argument):
            counts = option[1].replace("-", "_") in words
        if counts:
            named.append(argument)
    return named
