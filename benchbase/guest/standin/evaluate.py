"""Evaluates a benchfile.py against the stand-in beside this file, in a process of its own.

The request is JSON in BENCHBASE_BENCHFILE. `describe` answers with JSON; `install` and `prepare`
run those hooks.
"""

from __future__ import annotations

import json
import os
import runpy
import subprocess
import sys
import traceback
from typing import Any

from milabench import NotCarriedOver
from milabench.commands import Command, VoidCommand
from milabench.pack import Package

_HOOKS = ("install", "prepare")
_NEVER_CALLED = ("argv", "_argv", "commands", "execute")
_PER_NODE = ("make_new_node_executor", "make_new_node_pack", "single_node")


def _plan(pack: Package, phase: Any, notes: list[str]) -> dict[str, Any] | None:
    pack.phase = phase
    command = getattr(pack, f"build_{phase}_plan")()
    if not isinstance(command, Command):
        raise NotCarriedOver(f"a build_{phase}_plan that returns no command")
    for part in command.chain():
        kind = type(part).__name__
        for name in _NEVER_CALLED:
            if hasattr(part, name):
                raise NotCarriedOver(f"{kind}.{name}, a command's own words")
        for name in _PER_NODE:
            if hasattr(part, name):
                notes.append(f"{kind}.{name} is not used: srun starts every node alike")
    env = {**pack.make_env(), **(command.options.get("env") or {})}
    plan = {
        "layers": [part.layer() for part in command.chain()],
        "cwd": command.options.get("cwd") or pack.working_directory,
        "env": {name.strip(): str(value) for name, value in env.items()},
        "stdout": bool(command.options.get("use_stdout")),
    }
    return None if isinstance(command, VoidCommand) else plan


def _describe(pack: Package) -> dict[str, Any]:
    kind = type(pack)
    wanted = pack.base_requirements
    if hasattr(kind, "run"):
        raise NotCarriedOver("its own run(); build the command in build_run_plan()")
    notes = ["its pin() is not used"] if hasattr(kind, "pin") else []
    return {
        "requirements": [wanted] if isinstance(wanted, str) else list(wanted),
        "hooks": [hook for hook in _HOOKS if getattr(kind, hook) is not getattr(Package, hook)],
        "argv": pack.argv,
        "run": _plan(pack, "run", notes),
        "prepare": _plan(pack, "prepare", notes),
        "notes": notes,
    }


def _run_hook(pack: Package, request: dict[str, Any]) -> None:
    import asyncio

    def run_prepare_command() -> None:
        if request["argv"] and (code := subprocess.call(request["argv"], cwd=request["cwd"])):
            sys.exit(code)

    pack.phase = request["action"]
    pack.run_prepare_command = run_prepare_command
    asyncio.run(getattr(pack, request["action"])())


def main() -> None:
    request = json.loads(os.environ.pop("BENCHBASE_BENCHFILE"))
    path = request["path"]
    answer = os.fdopen(os.dup(1), "w")
    if request["action"] == "describe":
        os.dup2(2, 1)  # whatever the benchfile prints is not the answer
    try:
        kind = runpy.run_path(path).get("__pack__")
        if not (isinstance(kind, type) and issubclass(kind, Package)):
            sys.exit(f"{path}: It must bind __pack__ to a subclass of milabench.pack.Package.")
        pack = kind(request["config"])
        if request["action"] == "describe":
            json.dump(_describe(pack), answer, default=str)
        else:
            _run_hook(pack, request)
    except Exception as error:
        sys.exit(_explained(error, path))
    answer.close()


def _explained(error: Exception, path: str) -> str:
    """Return one line on an error, with its place in the benchfile."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == path]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    place = f"{path}:{line}" if line else path
    lacks_a_module = isinstance(error, ImportError) and "milabench" in str(error.name)
    heading = type(error).__name__
    if lacks_a_module or isinstance(error, NotCarriedOver):
        heading = "It needs what benchbase does not carry over"
    message = str(error).partition(" (/")[0]  # without the path of the stand-in
    return f"{place}: {heading}: {message.rstrip('.')}."


if __name__ == "__main__":
    main()
