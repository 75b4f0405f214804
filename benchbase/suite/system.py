"""The system file of milabench, and its MILABENCH_* options.

What is set is copied into each entry's `system`.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from benchbase.core.errors import BenchError, suggest
from benchbase.core.files import read_text
from benchbase.suite.fields import Keyword, Settings, Word
from benchbase.suite.scaling import mebibytes
from benchbase.suite.tree import Parser, Place, Plain, Tree, is_null

_REFUSED = {
    ("multirun",): "multirun. Use a sweep and `bench tune`, or one run for each setting",
    ("system", "docker", "image"): "docker. Give the entries a `container`",
    ("system", "options", "sizer", "save"): "sizer.save. `bench model batch` measures and stores",
}
# Nothing is lost without these.
_IGNORED = {
    ("docker",): "it names no image",
    ("options", "report"): "every row is shown",
    ("options", "torchrun"): "each job gets a free port",
}


def _memory(text: str) -> str:
    if text.lower() != "all":
        mebibytes(text)
    return text


_Memory = Annotated[Word, AfterValidator(_memory)]


class CpuOptions(Settings):
    enabled: bool = False
    total_count: int | None = Field(default=None, ge=1)
    min: int = Field(default=2, ge=0)
    max: int = Field(default=16, ge=0)
    reserved_cores: int = Field(default=0, ge=0)
    n_workers: int | None = Field(default=None, ge=0)


class SizerOptions(Settings):
    auto: bool = False
    mult: float | None = Field(default=None, gt=0)
    add: int | None = None
    batch_size: int | None = Field(default=None, ge=1)
    optimized: bool = False
    multiple: int = Field(default=8, ge=0)
    power: int | None = Field(default=None, ge=2)
    capacity: _Memory | None = None
    config: Word | None = None


class ExecutorOptions(Settings):
    timeout: float | None = Field(default=None, gt=0)


class PipOptions(Settings):
    args: Word = ""


class Roots(Settings):
    venv: Word | None = None
    data: Word | None = None
    runs: Word | None = None
    extra: Word | None = None
    cache: Word | None = None


class Options(Settings):
    cpu: CpuOptions = Field(default_factory=CpuOptions)
    sizer: SizerOptions = Field(default_factory=SizerOptions)
    executor: ExecutorOptions = Field(default_factory=ExecutorOptions)
    pip: PipOptions = Field(default_factory=PipOptions)
    dirs: Roots = Field(default_factory=Roots)
    use_uv: bool = True


class Node(Settings):
    model_config = ConfigDict(extra="allow")

    name: Word
    ip: Word | None = None
    main: bool = False
    user: Word | None = None
    sshport: int | None = Field(default=None, ge=1, le=65535)
    key: Word | None = None

    @property
    def on_slurm(self) -> str:
        """Its name on Slurm. `name` may be an alias, but Slurm knows no node by its address."""
        is_address = not self.ip or re.fullmatch(r"[\d.]+|.*:.*|localhost", self.ip)
        return self.name if is_address else str(self.ip).partition(".")[0]


class Gpu(Settings):
    count: int | None = Field(default=None, ge=0)
    capacity: _Memory | None = None


class System(Settings):
    """Any other key is a placeholder."""

    model_config = ConfigDict(extra="allow")

    arch: Annotated[Literal["cpu", "cuda", "rocm"], Keyword] | None = None
    base: Word | None = None
    dirs: Roots = Field(default_factory=Roots)
    nodes: tuple[Node, ...] = ()
    sshkey: Word | None = Field(default=None, exclude=True)  # no entry has a use for it
    gpu: Gpu = Field(default_factory=Gpu)
    options: Options = Field(default_factory=Options)

    def roots(self) -> dict[str, str]:
        """Return the folders that are set. Those under `options` win."""
        stated = self.dirs.model_dump(exclude_none=True)
        return stated | self.options.dirs.model_dump(exclude_none=True)

    def first_nodes(self, count: int) -> list[Node]:
        return sorted(self.nodes, key=lambda node: not node.main)[:count]


def _variables() -> dict[str, tuple[str, ...]]:
    """Return the path of the setting that each MILABENCH_* variable stands for."""
    paths: list[tuple[str, ...]] = []
    for group, field in Options.model_fields.items():
        kind = field.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            paths += [(group, key) for key in kind.model_fields]
        else:
            paths.append((group,))
    named = {"_".join(("MILABENCH", *path)).upper(): ("options", *path) for path in paths}
    return {**named, "MILABENCH_GPU_ARCH": ("arch",)}


def _plain(value: Any) -> Any:
    """Return a parsed value with YAML's types, without nulls, and with dotted keys nested."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if not isinstance(value, dict):
        return value.typed() if isinstance(value, Plain) else value
    plain: dict[str, Any] = {}
    for key, item in value.items():
        if is_null(item):
            continue
        head, dot, rest = key.partition(".")  # options may be written sizer.auto: 1
        inner = _plain({rest: item} if dot else item)
        plain[head] = {**plain.get(head, {}), **inner} if isinstance(inner, dict) else inner
    return plain


def _holder(tree: Any, path: tuple[str, ...]) -> dict[str, Any]:
    """Return the mapping that holds the last key of `path`, or an empty one if there is none."""
    for key in path[:-1]:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree if isinstance(tree, dict) and path[-1] in tree else {}


def _read(path: Path, warn: Callable[[str], None]) -> tuple[Tree, dict[str, Any]]:
    """Return a system file as it was written, and the settings in it."""
    origin = Place(str(path), 1, path.parent)
    written = Parser().parse(read_text(path), origin)
    if not isinstance(written, Tree) or not isinstance(written.get("system"), Tree):
        raise origin.error("A system file holds one mapping, such as 'system: {arch: cuda}'.")
    document = _plain(written)
    for keys, what in _REFUSED.items():
        if _holder(document, keys):
            raise written.place_of(*keys).error(f"benchbase does not support {what}.")
    for key in written.keys() - {"system", "multirun"}:
        raise written.places[key].error(f"Unknown key '{key}'.{suggest(key, ['system'])}")
    settings: dict[str, Any] = document["system"]
    for keys, why in _IGNORED.items():
        if _holder(settings, keys).pop(keys[-1], None) is not None:
            warn(f"{written.place_of('system', *keys)}: {'.'.join(keys)} is not used: {why}.")
    if "${" in str(settings):
        settings = _interpolated(document, origin)["system"]
    _make_paths_absolute(settings, path.parent)
    return written, settings


def _interpolated(document: dict[str, Any], origin: Place) -> Any:
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        return OmegaConf.to_container(OmegaConf.create(document), resolve=True)
    except OmegaConfBaseException as error:
        raise origin.error(f"{str(error).splitlines()[0]}.") from None


def _make_paths_absolute(settings: dict[str, Any], folder: Path) -> None:
    paths = [("base",), ("sshkey",), ("options", "sizer", "config")]
    for root in Roots.model_fields:
        paths += [("dirs", root), ("options", "dirs", root)]
    for keys in paths:
        if holder := _holder(settings, keys):
            holder[keys[-1]] = str(folder / os.path.expanduser(str(holder[keys[-1]])))


def load_system(path: str | None, warn: Callable[[str], None]) -> System | None:
    """Return what the file and the environment set, or None if they set nothing.

    The environment wins over the file, also where it says 0.
    """
    written, settings = _read(Path(path), warn) if path else (Tree(), {})
    if os.environ.get("MILABENCH_SIZER_SAVE"):
        refused = _REFUSED["system", "options", "sizer", "save"]
        raise BenchError(f"MILABENCH_SIZER_SAVE: benchbase does not support {refused}.")
    set_by = {}
    for variable, keys in _variables().items():
        if value := os.environ.get(variable):
            _apply_variable(settings, keys, value)
            set_by[keys] = variable
    try:
        return System.model_validate(settings) if settings else None
    except ValidationError as error:
        detail = error.errors()[0]
        keys = tuple(map(str, detail["loc"]))
        place = set_by.get(keys) or written.place_of("system", *detail["loc"])
        setting = ".".join(keys)
        raise BenchError(f"{place}: {setting}: {_problem(detail, setting)}") from None


def _apply_variable(settings: dict[str, Any], keys: tuple[str, ...], value: str) -> None:
    holder = settings
    for key in keys[:-1]:
        holder = holder.setdefault(key, {})
        if not isinstance(holder, dict):
            return  # the file has a mistake here, which is reported later
    is_path = "dirs" in keys or keys[-1] == "config"
    holder[keys[-1]] = os.path.abspath(os.path.expanduser(value)) if is_path else value


def _problem(detail: ErrorDetails, setting: str) -> str:
    problem = detail["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if detail["type"] == "extra_forbidden":
        options = [".".join(keys) for keys in _variables().values()]
        problem = f"benchbase has no such setting.{suggest(setting, options)}"
    elif isinstance(detail["input"], str):
        problem += f"; '{detail['input']}' is not supported"
    return problem if problem.endswith((".", "?")) else f"{problem}."
