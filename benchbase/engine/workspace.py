"""What every phase works with: a suite, a base and a machine."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from benchbase.compat.benchfile import Benchfile, benchmate_of, has_benchfile
from benchbase.core.errors import BenchError
from benchbase.core.records import replace
from benchbase.engine import allocation
from benchbase.engine.build_folder import build_folder
from benchbase.envs import toolchain
from benchbase.envs.code import InstalledCode, guest_path
from benchbase.envs.environment import EntryVariables, Environment, describe_environment
from benchbase.envs.git import outside_any_repository
from benchbase.envs.modules import with_modules
from benchbase.envs.projects import sources_digest
from benchbase.envs.python_use import needs_python, taken_from_voir
from benchbase.envs.venv import stamped_folders
from benchbase.hardware.inventory import Hardware
from benchbase.planning.launch import Launch
from benchbase.planning.variables import as_restored
from benchbase.store.base import Context
from benchbase.store.bundle import bundled_environments
from benchbase.suite.model import Benchmark, Suite
from benchbase.suite.words import Dirs, build_line, dirs_of, fill

Found = TypeVar("Found")


class Workspace(Context, dict=True):
    suite: Suite
    hardware: Hardware
    current_env: Path | None = None
    selected: Collection[str] | None = None
    # On a node, a build that began after this time is not held to the node's files and variables.
    builds_trusted_since: float | None = None

    @cached_property
    def _environments(self) -> dict[Path, Environment]:
        return {}

    @cached_property
    def _remembered(self) -> dict[Hashable, Any]:
        return {}

    def _inherited(self, benchmark: Benchmark) -> dict[str, str]:
        """Started from a git hook, a benchmark's own git would change the user's repository."""
        variables = self._once("inherited", lambda: outside_any_repository(os.environ))
        return as_restored(variables, benchmark)

    def _once(self, key: Hashable, find: Callable[[], Found]) -> Found:
        if key not in self._remembered:
            self._remembered[key] = find()
        found: Found = self._remembered[key]
        return found

    def sources(self, benchmark: Benchmark) -> dict[str, Path]:
        """Empty where they cannot be listed, which is reported if it is selected."""

        def find() -> dict[str, Path]:
            with suppress(BenchError, OSError):
                code = self._code_in(dirs_of(benchmark, self.base.root).code, benchmark)
                found = code.sources() if code else {}
                return {name: path for name, path in found.items() if os.access(path, os.R_OK)}
            return {}

        key = ("sources", benchmark.definition, benchmark.libraries, bool(benchmark.build))
        return self._once(key, find)

    def build_scripts(self, benchmark: Benchmark) -> str:
        line = build_line(benchmark)
        key = ("scripts", benchmark.definition, benchmark.libraries, line)
        return self._once(key, lambda: toolchain.build_scripts(line, self.sources(benchmark)))

    def dirs(self, benchmark: Benchmark) -> Dirs:
        dirs = dirs_of(benchmark, self.base.root, self.current_env)
        if not benchmark.build:
            return dirs
        machine, has_python = self.hardware.machine, self.has_python(benchmark)
        unbuilt = Launch(benchmark, dirs, machine, Path(), {}, True, has_python)
        return replace(dirs, code=build_folder(unbuilt, self.build_scripts(benchmark)))

    @cached_property
    def data_folders(self) -> set[Path]:
        benchmarks = self.suite.benchmarks.values()
        return {dirs_of(benchmark, self.base.root).data for benchmark in benchmarks}

    def load_modules(self, benchmark: Benchmark) -> None:
        """From now on its `launch` has their variables."""
        if benchmark.modules and (key := ("modules", benchmark.modules)) not in self._remembered:
            self._remembered[key] = with_modules(benchmark.modules, self._inherited(benchmark))
            self.secrets.learn(self._remembered[key].variables)

    def tool(self, name: str, variables: Mapping[str, str]) -> toolchain.Tool | None:
        key = ("tool", name, variables.get("PATH"))
        return self._once(key, lambda: toolchain.find_tool(name, variables))

    def has_python(self, benchmark: Benchmark) -> bool:
        if benchmark.definition is None:
            return False
        return dirs_of(benchmark, self.base.root).venv in self._python_environments

    @cached_property
    def _python_environments(self) -> set[Path]:
        """Those of which any benchmark needs Python. Its neighbours may use what it installs."""
        return {
            dirs_of(one, self.base.root).venv
            for one in self.suite.benchmarks.values()
            if one.definition and (not one.command or needs_python(one, self.sources(one)))
        }

    def launch(
        self, benchmark: Benchmark, port: int | None = None, folder: Path | None = None
    ) -> Launch:
        """`folder` is a job's own copy of the code, which then stands for the installed one."""
        dirs = self.dirs(benchmark)
        dirs = replace(dirs, code=folder) if folder else dirs
        loaded = self._remembered.get(("modules", benchmark.modules))
        python_path = () if not loaded or benchmark.container else loaded.python_path
        if python_path:  # behind the pinned packages, which are those that the run records
            python_path = (*map(str, dirs.venv.glob("lib/python*/site-packages")), *python_path)
        return Launch(
            benchmark,
            dirs,
            self.hardware.machine,
            guest_path(self.base.root),
            loaded.variables if loaded else self._inherited(benchmark),
            own_environment=self.current_env is None,
            has_python=bool(benchmark.definition and self.current_env)
            or self.has_python(benchmark),
            port=port,
            python_path=python_path,
            peer=allocation.address(1)
            if benchmark.in_pairs and self.hardware.machine.nodes > 1
            else None,
        )

    def benchfile(self, benchmark: Benchmark) -> Benchfile | None:
        return Benchfile(self.launch(benchmark)) if has_benchfile(benchmark) else None

    def arguments(self, benchmark: Benchmark) -> list[str]:
        """As its program gets them. Raises, with the place, for one that has no value."""
        benchfile = None if benchmark.command else self.benchfile(benchmark)
        try:
            return (benchfile or self.launch(benchmark)).arguments()
        except BenchError as error:
            raise self.suite.place(benchmark.name, "argv").error(str(error)) from None

    def describe(self, members: Sequence[Benchmark], path: Path) -> Environment:
        files = {}
        extras: list[Path] = []
        for member in {m.definition: m for m in members if has_benchfile(m)}.values():
            assert member.definition
            with suppress(BenchError):  # which is reported if it is selected
                files[member.definition] = Benchfile(self.launch(member)).requirements
            extras += filter(None, [benchmate_of(member.definition)])
        from_voir: dict[Path, frozenset[str]] = defaultdict(frozenset)
        for member in members:
            assert member.definition
            is_plain = member.command and not has_benchfile(member)
            taken = taken_from_voir(member, self.sources(member)) if is_plain else {"voir"}
            from_voir[member.definition] |= taken
        described = describe_environment(
            self.suite, members, path, files=files, projects=extras[:1], from_voir=from_voir
        )
        if not described.projects:
            return described
        return replace(described, entries=tuple(map(self.entry_variables, members)))

    def entry_variables(self, benchmark: Benchmark) -> EntryVariables:
        values = self.launch(benchmark).placeholders() if benchmark.env else {}
        filled = {name: value and fill(value, values) for name, value in benchmark.env.items()}
        return EntryVariables(benchmark.definition, self._inherited(benchmark), filled)

    def code(self, benchmark: Benchmark) -> InstalledCode | None:
        return self._code_in(self.dirs(benchmark).code, benchmark)

    def _code_in(self, path: Path, benchmark: Benchmark) -> InstalledCode | None:
        if benchmark.definition is None:
            return None
        folders = path, benchmark.definition, benchmark.libraries, self.base.root
        groups = self._once("groups", lambda: {b.group for b in self.suite.benchmarks.values()})
        return InstalledCode(*folders, is_built=bool(benchmark.build), groups=groups)

    def check_code_folders(self) -> None:
        owners: dict[Path, Benchmark] = {}
        for benchmark in filter(lambda b: b.definition, self.suite.benchmarks.values()):
            owner = owners.setdefault(self.dirs(benchmark).code, benchmark)
            if owner.definition != benchmark.definition:
                raise self.suite.place(benchmark.name, "dirs", "code").error(
                    f"{owner.name} and {benchmark.name} would overwrite each other's code. "
                    "Put {name} in dirs.code."
                )

    @cached_property
    def sharing(self) -> dict[Path, list[Benchmark]]:
        """The benchmarks of each environment. Unselected ones count, so --select never changes it.

        milabench puts everything in one group, which few machines can install whole. There a folder
        joins when it is first selected, and stays.
        """
        groups = defaultdict(list)
        for benchmark in self.suite.benchmarks.values():
            if (
                benchmark.definition
                and benchmark.definition.is_dir()
                and self.has_python(benchmark)
            ):
                groups[dirs_of(benchmark, self.base.root).venv].append(benchmark)
        for path, members in groups.items():
            if self.selected is not None and any(map(has_benchfile, members)):
                wanted = {str(m.definition) for m in members if m.name in self.selected}
                wanted |= set(stamped_folders(path))
                members[:] = [
                    m for m in members if str(m.definition) in wanted or not has_benchfile(m)
                ]
        return groups

    def environment(self, benchmark: Benchmark) -> Environment | None:
        """Read once: what is edited while a command runs does not change its environments."""
        if not self.has_python(benchmark):
            return None
        path = dirs_of(benchmark, self.base.root).venv
        if path not in self._environments:
            environment = self.describe(self.sharing[path], path)
            self.secrets.learn_words(environment.options)
            for member in environment.members:
                self.secrets.learn_words(member.requirements.direct)
                self.secrets.learn_words(member.pinned.content.direct if member.pinned else ())
            self._environments[path] = self._from_bundle(environment)
        return self._environments[path]

    def _from_bundle(self, environment: Environment) -> Environment:
        """On a base that was set up from one, and for the install groups that it holds."""
        needs = {member.fingerprint for member in environment.members}
        names = {member.name for member in environment.members}
        for one in bundled_environments(self.base.root):
            if one.name == environment.name and names & set(one.benchmarks):
                local = set(map(sources_digest, environment.direct)) - {0}
                is_exact = needs <= set(one.needs) and local <= set(one.local_packages)
                is_exact = is_exact and one.variant == environment.variant
                lines = tuple(one.requirements) if is_exact else ()
                return replace(environment, bundle=self.base.root / one.folder, bundled=lines)
        return environment


class Candidate(NamedTuple):
    """Something to measure. Those of an experiment differ in their environments and code."""

    workspace: Workspace
    benchmark: Benchmark
