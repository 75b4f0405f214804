"""The build: always in a fresh copy of the code, so that nothing of an earlier one is measured."""

import os
from pathlib import Path

from benchbase.core import ownership
from benchbase.core.errors import PhaseError
from benchbase.core.files import digest, is_compiled
from benchbase.engine.containers import contained
from benchbase.engine.prepare import own_causes
from benchbase.engine.steps import Step
from benchbase.engine.workspace import Workspace
from benchbase.envs import toolchain
from benchbase.envs.code import BUILD_STAMP
from benchbase.envs.images import image_digest
from benchbase.envs.stamps import file_digest, read_stamp, write_stamp
from benchbase.planning.variables import to_store
from benchbase.suite.model import Benchmark

_LONG_AGO_NS = 10**9


class Build:
    """What it is made from is read once: an edit during a run waits for the next run."""

    def __init__(
        self, workspace: Workspace, benchmark: Benchmark, packages: dict[str, str]
    ) -> None:
        code = workspace.code(benchmark)
        assert code
        self._workspace, self._benchmark, self._code = workspace, benchmark, code
        self._launch = workspace.launch(benchmark)
        self._stamp, scripts = code.path / BUILD_STAMP, workspace.build_scripts(benchmark)
        # Entries that differ only in other variables share the build, so it must not see those.
        own = toolchain.entry_variables(scripts, benchmark.env)
        self._variables = variables = self._launch.build_environment(own)
        read = toolchain.build_variables(scripts, variables)
        self._inherited = {f"${n}": to_store(n, value) for n, value in read.items() if n not in own}
        module_files = map(Path, filter(None, variables.get("_LMFILES_", "").split(":")))
        self._inputs = {
            "sources": digest(code.source_digests()),
            "variables": digest(read),
            "modules": digest(
                [variables.get("LOADEDMODULES") or None, *map(file_digest, module_files)]
            ),
            "packages": digest(packages),
            "image": digest(
                benchmark.container and image_digest(benchmark.container, workspace.base.cache)
            ),
        }
        found = {} if benchmark.container else toolchain.compilers(scripts, variables)
        self._compilers = {name: list(tool) for name, tool in found.items()}

    def outdated_because(self) -> str | None:
        if not (stamp := read_stamp(self._stamp)):
            return "it is not built"
        changed = [
            name for name, value in self._inputs.items() if stamp["inputs"].get(name) != value
        ]
        # A compute node may lack the compiler, and can still run what was built for it.
        if any(
            stamp["compilers"].get(name, tool) != tool for name, tool in self._compilers.items()
        ):
            changed.append("compiler")
        if any(_version(self._code.path / name) != was for name, was in stamp["products"].items()):
            changed.append("products")
        return f"its {' and '.join(changed)} changed" if changed else None

    def versions(self) -> dict[str, str]:
        """Of the compilers that it was built with, and the values of what it inherited."""
        compilers = read_stamp(self._stamp)["compilers"].items()
        return {name: tool[0] for name, tool in compilers} | self._inherited

    def other_compilers(self, versions: dict[str, str]) -> list[str]:
        """Those that have another version now."""
        found = self._compilers.items()
        return [name for name, tool in found if versions.get(name, tool[0]) != tool[0]]

    def fingerprint(self) -> str:
        stamp = read_stamp(self._stamp)
        return digest([self._benchmark.build, stamp["inputs"], stamp["compilers"]])

    def run(self) -> None:
        workspace, benchmark, folder = self._workspace, self._benchmark, self._code.path
        if self._stamp.exists() and (reason := self.outdated_because()):
            workspace.progress.note(f"Building {benchmark.name} again: {reason}")
        ownership.remove(self._stamp)
        ownership.empty(folder)
        self._code.update()
        self._inputs["sources"] = digest(self._code.digests())
        sources = self._code.sources()
        by_hand = {name for name, source in sources.items() if is_compiled(source)}
        for name, source in sources.items():
            # What someone compiled by hand must not look up to date to make.
            changed_ns = _LONG_AGO_NS if name in by_hand else source.stat().st_mtime_ns
            os.utime(folder / name, ns=(changed_ns, changed_ns))
        with Step(workspace, "build", benchmark.name) as step:
            job = step.job(self._launch.build_command(), self._variables, folder)
            step.run(contained(workspace, benchmark, job), own_causes(benchmark))
        programs = (path for path in folder.rglob("*") if path.is_file() and is_compiled(path))
        products = {str(path.relative_to(folder)): _version(path) for path in programs}
        runs_one = os.path.normpath("".join(benchmark.command[:1])) in by_hand & products.keys()
        if runs_one and all(one and one[1] == _LONG_AGO_NS for one in products.values()):
            raise PhaseError(
                f"The build of {benchmark.name} compiled nothing, so the {benchmark.command[0]} "
                f"in {benchmark.definition} would be measured. Remove it, and check the build."
            )
        made = {"inputs": self._inputs, "compilers": self._compilers, "products": products}
        write_stamp(self._stamp, made | {"by_hand": min(by_hand, default=None)})

    def doubts(self) -> list[str]:
        if not (example := read_stamp(self._stamp).get("by_hand")):
            return []
        return [
            f"its folder holds compiled files, such as {example}. If a build by hand left them, "
            "clean the folder, since what that build made may be used in place of this one's"
        ]


def _version(path: Path) -> list[int] | None:
    return [(status := path.stat()).st_size, status.st_mtime_ns] if path.exists() else None
