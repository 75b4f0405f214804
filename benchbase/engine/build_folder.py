"""Where a benchmark is built. Entries that are built alike come to the same folder."""

from pathlib import Path

from benchbase.core.files import digest
from benchbase.envs import toolchain
from benchbase.planning.launch import Launch
from benchbase.suite.words import fill


def build_folder(unbuilt: Launch, scripts: str) -> Path:
    """Return the folder of a build. It is always under the base, since a build empties it."""
    benchmark, dirs = unbuilt.benchmark, unbuilt.dirs
    assert benchmark.definition
    recipe = str([benchmark.build, toolchain.entry_variables(scripts, benchmark.env)])
    placeholders = {
        name: value for name, value in unbuilt.placeholders().items() if value != str(dirs.code)
    }
    is_for_this_cpu = toolchain.is_for_this_cpu(scripts) or toolchain.is_for_this_cpu(recipe)
    key = [
        fill(toolchain.without_job_count(recipe), placeholders),
        str([benchmark.definition, benchmark.libraries, benchmark.modules, benchmark.container]),
        str(dirs.venv) if unbuilt.has_python else None,
        unbuilt.machine.cpu if is_for_this_cpu else None,
    ]
    parent = dirs.code.parent if dirs.base in dirs.code.parents else dirs.base / "code"
    return parent / f"{benchmark.definition.name}.{digest(key)}"
