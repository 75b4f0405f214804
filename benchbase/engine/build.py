"""The build: always in a fresh copy of the code, so that nothing of an earlier one is measured."""

import mmap
import os
import re
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from benchbase.core import ownership
from benchbase.core.caches import once_a_command
from benchbase.core.errors import PhaseError
from benchbase.core.files import digest, is_compiled
from benchbase.engine.containers import contained
from benchbase.engine.prepare import own_causes
from benchbase.engine.steps import Step, StepError
from benchbase.engine.workspace import Workspace
from benchbase.envs import build_inputs, toolchain, tracing
from benchbase.envs.code import BUILD_STAMP
from benchbase.envs.file_versions import content_version
from benchbase.envs.images import image_digest
from benchbase.envs.stamps import file_digest, read_stamp, write_stamp
from benchbase.planning.variables import to_store
from benchbase.suite.model import Benchmark

_LONG_AGO_NS = 10**9


class _FailedUnderTheTracer(Exception):
    """The tracer may be why a build failed, so it is worth another try without it."""


@once_a_command
def _first_look() -> float:
    """Return the time at which this command first looked at any build."""
    return time.time()


class Build:
    """One benchmark's build.

    What it is made from is read once, so an edit during a run waits for the next run.
    """

    def __init__(
        self, workspace: Workspace, benchmark: Benchmark, packages: dict[str, str]
    ) -> None:
        code = workspace.code(benchmark)
        assert code
        self._workspace = workspace
        self._benchmark = benchmark
        self._code = code
        self._launch = workspace.launch(benchmark)
        self._stamp = code.path / BUILD_STAMP
        scripts = workspace.build_scripts(benchmark)
        # Entries that differ only in other variables share the build, so it must not see those.
        set_by_entry = toolchain.entry_variables(scripts, benchmark.env)
        variables = self._launch.build_environment(set_by_entry)
        self._variables = variables
        read = toolchain.build_variables(scripts, variables)
        self._inherited = {
            f"${name}": to_store(name, value)
            for name, value in read.items()
            if name not in set_by_entry
        }
        module_files = [Path(file) for file in variables.get("_LMFILES_", "").split(":") if file]
        image = None
        if benchmark.container:
            image = image_digest(benchmark.container, workspace.base.cache)
        self._inputs = {
            "sources": digest(code.source_digests()),
            "variables": digest(read),
            "modules": digest(
                [variables.get("LOADEDMODULES") or None, *map(file_digest, module_files)]
            ),
            "packages": digest(packages),
            "image": digest(image),
        }
        compilers = {} if benchmark.container else toolchain.compilers(scripts, variables)
        self._compilers = {name: list(tool) for name, tool in compilers.items()}
        self._environment = digest(toolchain.lasting_variables(variables))
        self._first_look = _first_look()
        self._accepted: float | None = None  # the time of the build that this command may use

    def outdated_because(self) -> str | None:
        """Return why it has to be built again, or None if the build can be used."""
        stamp = read_stamp(self._stamp)
        if not stamp:
            return "it is not built"
        if changed := self._changed_parts(stamp):
            return f"its {' and '.join(changed)} changed"
        began = stamp.get("began", 0)
        if began != self._accepted and (reason := self._changed_outside(stamp)):
            return reason
        self._accepted = began
        return None

    def _changed_parts(self, stamp: dict[str, Any]) -> list[str]:
        changed = [
            name for name, value in self._inputs.items() if stamp["inputs"].get(name) != value
        ]
        # A compute node may lack the compiler, and can still run what was built for it.
        compilers_then = stamp["compilers"]
        if any(compilers_then.get(name, tool) != tool for name, tool in self._compilers.items()):
            changed.append("compiler")
        products = stamp["products"].items()
        if any(_version(self._code.path / name) != version for name, version in products):
            changed.append("products")
        return changed

    def _changed_outside(self, stamp: dict[str, Any]) -> str | None:
        """A build is kept only if all that it could have read is known to be unchanged."""
        began = stamp.get("began", 0)
        trusted_since = self._workspace.builds_trusted_since
        if trusted_since is not None and began >= trusted_since:
            return None
        is_same_host = stamp.get("host") == self._workspace.hardware.machine.host
        if not is_same_host and stamp["compilers"].keys() - self._compilers.keys():
            return None  # it cannot be made here
        if stamp.get("environment", self._environment) != self._environment:
            return "the variables that it inherits changed"
        if stamp.get("read") is None:
            is_new = self._first_look <= began <= time.time()
            return None if is_new else "strace could not show what it reads"
        path = build_inputs.first_changed(stamp["read"], is_same_host)
        return f"{path} changed" if path else None

    def outside_files(self) -> dict[str, str]:
        """Return the digests of the files outside its folder that it read, if it was traced."""
        read = read_stamp(self._stamp).get("read") or {}
        return build_inputs.to_record(read, self._workspace.base.root)

    def made(self) -> dict[str, str]:
        """Return a digest of its programs, under a name that only builds of like sources share."""
        return dict(read_stamp(self._stamp).get("made", {}))

    def versions(self) -> dict[str, str]:
        """Return the versions of its compilers, and the values of the variables it inherited."""
        compilers = read_stamp(self._stamp)["compilers"].items()
        return {name: tool[0] for name, tool in compilers} | self._inherited

    def other_compilers(self, versions: dict[str, str]) -> list[str]:
        """Return the names of the compilers whose version now differs from the given one."""
        return [
            name
            for name, (version, *_) in self._compilers.items()
            if versions.get(name, version) != version
        ]

    def fingerprint(self) -> str:
        """Return a digest of all that it was built from."""
        stamp = read_stamp(self._stamp)
        return digest([self._benchmark.build, stamp["inputs"], stamp["compilers"]])

    def run(self) -> None:
        """Build from nothing, and stamp the result."""
        workspace = self._workspace
        if self._stamp.exists() and (reason := self.outdated_because()):
            workspace.progress.note(f"Building {self._benchmark.name} again: {reason}")
        ownership.remove(self._stamp)
        began = time.time()
        files_read = None
        sources, by_hand = self._copy_afresh()
        if not self._is_traceable():
            self._run_the_command()
        else:
            try:
                files_read = self._run_traced()
            except _FailedUnderTheTracer:
                sources, by_hand = self._copy_afresh()
                self._run_the_command()
        products = self._products()
        self._refuse_a_program_built_by_hand(products, by_hand)
        stamp = {
            "inputs": self._inputs,
            "compilers": self._compilers,
            "products": products,
            "by_hand": min(by_hand, default=None),
            "began": began,
            "host": workspace.hardware.machine.host,
            "environment": self._environment,
            "read": files_read,
            "made": self._digest_of_programs(sources),
        }
        write_stamp(self._stamp, stamp)
        self._accepted = began

    def _products(self) -> dict[str, list[int] | None]:
        """Return the size and time of each compiled file in its folder."""
        folder = self._code.path
        return {
            str(path.relative_to(folder)): _version(path)
            for path in folder.rglob("*")
            if path.is_file() and is_compiled(path)
        }

    def _refuse_a_program_built_by_hand(
        self, products: dict[str, list[int] | None], by_hand: set[str]
    ) -> None:
        benchmark = self._benchmark
        if not benchmark.command:
            return
        program = os.path.normpath(benchmark.command[0])
        compiled_nothing = all(
            version and version[1] == _LONG_AGO_NS for version in products.values()
        )
        if program in by_hand and program in products and compiled_nothing:
            raise PhaseError(
                f"The build of {benchmark.name} compiled nothing, so the {benchmark.command[0]} "
                f"in {benchmark.definition} would be measured. Remove it, and check the build."
            )

    def _copy_afresh(self) -> tuple[dict[str, Path], set[str]]:
        """Return the sources, and the names of those that someone compiled by hand."""
        folder = self._code.path
        ownership.empty(folder)
        self._code.update()
        self._inputs["sources"] = digest(self._code.digests())
        sources = self._code.sources()
        by_hand = {name for name, source in sources.items() if is_compiled(source)}
        for name, source in sources.items():
            # What someone compiled by hand must not look up to date to make.
            changed_ns = _LONG_AGO_NS if name in by_hand else source.stat().st_mtime_ns
            os.utime(folder / name, ns=(changed_ns, changed_ns))
        return sources, by_hand

    def _is_traceable(self) -> bool:
        """A command that cannot start is left to fail with the usual message."""
        program = self._launch.build_command()[0]
        if "/" in program:
            program = str(self._code.path / program)
        can_start = shutil.which(program, path=self._variables.get("PATH"))
        return bool(can_start) and not self._benchmark.container and tracing.can_trace()

    def _run_the_command(self, trace_log: Path | None = None) -> None:
        workspace, benchmark = self._workspace, self._benchmark
        argv = self._launch.build_command()
        if trace_log:
            argv = tracing.traced(argv, trace_log)
        with Step(workspace, "build", benchmark.name) as step:
            job = step.job(argv, self._variables, self._code.path)
            step.run(contained(workspace, benchmark, job), own_causes(benchmark))

    def _run_traced(self) -> build_inputs.Inputs | None:
        """Return what it used outside its folder, or None if the trace does not show it all."""
        folder = self._code.path
        with tempfile.TemporaryDirectory() as work:
            log = Path(work, "trace")
            began_ns = time.time_ns()
            try:
                self._run_the_command(log)
            except StepError as error:
                # A sanitizer or a debugger says that it does not work under ptrace.
                if (
                    re.search("[sp]trace", error.output)
                    or tracing.read_trace(log, folder).needed_rights
                ):
                    raise _FailedUnderTheTracer from None
                raise
            return build_inputs.inputs_of(tracing.read_trace(log, folder), folder, began_ns)

    def _digest_of_programs(self, sources: dict[str, Path]) -> dict[str, str]:
        folder = self._code.path
        programs = build_inputs.made_programs(folder, sources)
        # A program with debugging information differs with the folder that it was built in.
        is_tied = any(_mentions(program, folder) for program in programs)
        origin = digest([self._benchmark.build, self._inputs["sources"], is_tied and str(folder)])
        return {f"from {origin[:8]}": digest(list(map(content_version, programs)))}

    def doubts(self) -> list[str]:
        """Return the notes that a run should carry about this build."""
        if not (example := read_stamp(self._stamp).get("by_hand")):
            return []
        return [
            f"its folder holds compiled files, such as {example}. If a build by hand left them, "
            "clean the folder, since what that build made may be used in place of this one's"
        ]


def _mentions(program: Path, folder: Path) -> bool:
    if not os.access(program, os.R_OK) or not program.stat().st_size:
        return False
    with program.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return content.find(os.fsencode(folder.resolve())) >= 0


def _version(path: Path) -> list[int] | None:
    if not path.exists():
        return None
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
