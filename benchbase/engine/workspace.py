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

Answer = TypeVar("Answer")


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
        """Return the variables that the benchmark inherits.

        Those of a git hook are left out, or its own git would change the user's repository.
        """
        variables = self._once("inherited", lambda: outside_any_repository(os.environ))
        return as_restored(variables, benchmark)

    def _once(self, key: Hashable, work_out: Callable[[], Answer]) -> Answer:
        if key not in self._remembered:
            self._remembered[key] = work_out()
        answer: Answer = self._remembered[key]
        return answer

    def sources(self, benchmark: Benchmark) -> dict[str, Path]:
        """Return its readable files by name.

        There are none if they cannot be listed, which is reported if the benchmark is selected.
        """

        def find() -> dict[str, Path]:
            with suppress(BenchError, OSError):
                code = self._code_in(dirs_of(benchmark, self.base.root).code, benchmark)
                files = code.sources() if code else {}
                return {name: path for name, path in files.items() if os.access(path, os.R_OK)}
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
        unbuilt = Launch(
            benchmark,
            dirs,
            self.hardware.machine,
            guest=Path(),
            caller_env={},
            own_environment=True,
            has_python=self.has_python(benchmark),
        )
        return replace(dirs, code=build_folder(unbuilt, self.build_scripts(benchmark)))

    @cached_property
    def data_folders(self) -> set[Path]:
        benchmarks = self.suite.benchmarks.values()
        return {dirs_of(benchmark, self.base.root).data for benchmark in benchmarks}

    def load_modules(self, benchmark: Benchmark) -> None:
        """Load the benchmark's modules, so that its `launch` has their variables from now on."""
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
        """Return the environments in which any benchmark needs Python.

        The other benchmarks of such an environment may use what it installs.
        """
        paths = set()
        for benchmark in self.suite.benchmarks.values():
            if not benchmark.definition:
                continue
            if not benchmark.command or needs_python(benchmark, self.sources(benchmark)):
                paths.add(dirs_of(benchmark, self.base.root).venv)
        return paths

    def launch(
        self, benchmark: Benchmark, port: int | None = None, folder: Path | None = None
    ) -> Launch:
        """Return how the benchmark's commands are started here.

        `folder` is a job's own copy of the code, which then stands for the installed one.
        """
        dirs = self.dirs(benchmark)
        if folder:
            dirs = replace(dirs, code=folder)
        loaded = self._remembered.get(("modules", benchmark.modules))
        python_path: tuple[str, ...] = ()
        if loaded and loaded.python_path and not benchmark.container:
            # The pinned packages come first, since they are those that the run records.
            pinned = map(str, dirs.venv.glob("lib/python*/site-packages"))
            python_path = (*pinned, *loaded.python_path)
        uses_current_env = bool(benchmark.definition and self.current_env)
        has_a_peer = benchmark.in_pairs and self.hardware.machine.nodes > 1
        return Launch(
            benchmark,
            dirs,
            self.hardware.machine,
            guest=guest_path(self.base.root),
            caller_env=loaded.variables if loaded else self._inherited(benchmark),
            own_environment=self.current_env is None,
            has_python=uses_current_env or self.has_python(benchmark),
            port=port,
            python_path=python_path,
            peer=allocation.address(1) if has_a_peer else None,
        )

    def benchfile(self, benchmark: Benchmark) -> Benchfile | None:
        return Benchfile(self.launch(benchmark)) if has_benchfile(benchmark) else None

    def arguments(self, benchmark: Benchmark) -> list[str]:
        """Return the arguments as its program gets them, and raise if one has no value."""
        benchfile = None if benchmark.command else self.benchfile(benchmark)
        try:
            return (benchfile or self.launch(benchmark)).arguments()
        except BenchError as error:
            raise self.suite.place(benchmark.name, "argv").error(str(error)) from None

    def describe(self, members: Sequence[Benchmark], path: Path) -> Environment:
        """Return the environment that these benchmarks would share at `path`."""
        files = {}
        extras: list[Path] = []
        by_folder = {member.definition: member for member in members if has_benchfile(member)}
        for member in by_folder.values():
            assert member.definition
            with suppress(BenchError):  # which is reported if it is selected
                files[member.definition] = Benchfile(self.launch(member)).requirements
            if benchmate := benchmate_of(member.definition):
                extras.append(benchmate)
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
        return InstalledCode(
            path,
            benchmark.definition,
            benchmark.libraries,
            self.base.root,
            is_built=bool(benchmark.build),
            groups=self._groups,
        )

    @cached_property
    def _groups(self) -> set[str]:
        return {benchmark.group for benchmark in self.suite.benchmarks.values()}

    def check_code_folders(self) -> None:
        """Raise if two definitions would be copied into one folder."""
        owners: dict[Path, Benchmark] = {}
        for benchmark in self.suite.benchmarks.values():
            if not benchmark.definition:
                continue
            owner = owners.setdefault(self.dirs(benchmark).code, benchmark)
            if owner.definition != benchmark.definition:
                raise self.suite.place(benchmark.name, "dirs", "code").error(
                    f"{owner.name} and {benchmark.name} would overwrite each other's code. "
                    "Put {name} in dirs.code."
                )

    @cached_property
    def sharing(self) -> dict[Path, list[Benchmark]]:
        """Return the benchmarks of each environment.

        Unselected ones count, so that --select never changes an environment. But milabench puts
        everything in one group, which few machines can install whole. There a folder joins when it
        is first selected, and stays.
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
                wanted = {
                    str(member.definition) for member in members if member.name in self.selected
                }
                wanted |= set(stamped_folders(path))
                groups[path] = [
                    member
                    for member in members
                    if str(member.definition) in wanted or not has_benchfile(member)
                ]
        return groups

    def environment(self, benchmark: Benchmark) -> Environment | None:
        """Return the benchmark's environment, if it has one.

        It is read once, so what is edited while a command runs does not change it.
        """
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
        """Point the environment at its wheels, if the base was set up from a bundle that has them."""
        needs = {member.fingerprint for member in environment.members}
        names = {member.name for member in environment.members}
        for bundled in bundled_environments(self.base.root):
            if bundled.name != environment.name or names.isdisjoint(bundled.benchmarks):
                continue
            local_packages = set(map(sources_digest, environment.direct)) - {0}
            is_exact = (
                needs <= set(bundled.needs)
                and local_packages <= set(bundled.local_packages)
                and bundled.variant == environment.variant
            )
            lines = tuple(bundled.requirements) if is_exact else ()
            return replace(environment, bundle=self.base.root / bundled.folder, bundled=lines)
        return environment


class Candidate(NamedTuple):
    """Something to measure. Those of an experiment differ in their environments and code."""

    workspace: Workspace
    benchmark: Benchmark
