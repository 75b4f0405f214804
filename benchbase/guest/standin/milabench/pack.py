from __future__ import annotations

import os
from types import SimpleNamespace
from typing import Any, Callable

from milabench import NotCarriedOver, commands
from milabench.fs import XPath
from milabench.utils import assemble_options

_ABSENT = ("pip_install", "conda_install", "execute", "python", "voir", "send", "copy")


class BasePackage:
    run_prepare_command: Callable[[], None]  # set by evaluate.py

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        self.phase = None
        self.dirs = SimpleNamespace(**{key: XPath(path) for key, path in config["dirs"].items()})
        self.pack_path = self.dirs.code

    def __getattr__(self, name: str) -> Any:
        if name in _ABSENT:
            raise NotCarriedOver(f"Package.{name}")
        raise AttributeError(f"{type(self).__name__} has no attribute '{name}'")

    def source_of(self, path: Any) -> XPath:
        """Return the original of a path under `dirs.code`, a copy that may not exist yet."""
        return XPath(self.config["definition"], os.path.relpath(path, self.dirs.code))

    @property
    def argv(self) -> list[Any]:
        return assemble_options(self.config.get("argv"))

    @property
    def tag(self) -> str:
        return ".".join(self.config["tag"])

    def make_env(self) -> dict[str, str]:
        """Return the variables that a benchfile adds to. The dispatcher supplies milabench's own."""
        return {f"MILABENCH_DIR_{key.upper()}": path for key, path in self.config["dirs"].items()}

    async def message(self, *parts: Any) -> None:
        print(*parts)


class Package(BasePackage):
    main_script = "main.py"
    prepare_script: str | None = "prepare.py"
    base_requirements: str | list[str] = "requirements.in"

    @property
    def working_directory(self) -> Any:
        return self.dirs.code

    async def install(self) -> None:
        """The environment is built before this hook runs."""

    async def prepare(self) -> None:
        self.run_prepare_command()

    def build_prepare_plan(self) -> commands.Command:
        script = self.dirs.code / (self.prepare_script or "")
        if not self.source_of(script).is_file():
            return commands.VoidCommand(self)
        return commands.PackCommand(self, script, *self.argv, cwd=script.parent)

    def build_run_plan(self) -> commands.Command:
        script = commands.PackCommand(self, *self.argv, lazy=True)
        return commands.VoirCommand(script, cwd=(self.dirs.code / self.main_script).parent)
