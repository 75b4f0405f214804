"""Bring a benchmark's environment, code and data up to date, and hold them still while it runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchbase.core.credential_files import learn_from_credentials
from benchbase.core.errors import PhaseError
from benchbase.core.files import digest
from benchbase.core.machine import Software
from benchbase.engine.build import Build
from benchbase.engine.code_folder import claim_code_folder
from benchbase.engine.install import add_to_current_env, build_environment
from benchbase.engine.prepare import InstallHook, Preparation
from benchbase.engine.programs import program_versions
from benchbase.engine.strays import without_strays
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.envs import venv
from benchbase.envs.code import InstalledCode, install_guest
from benchbase.envs.environment import Environment
from benchbase.envs.images import image_digest
from benchbase.envs.modules import module_versions
from benchbase.envs.own_package import refuse_shadowed_package
from benchbase.envs.pins import LAUNCHER
from benchbase.envs.projects import local_path
from benchbase.envs.replacing import recover
from benchbase.planning.variables import to_store
from benchbase.store.bundle import kept_in_place
from benchbase.store.locks import Lock, built
from benchbase.store.manifest import Outside
from benchbase.store.sharing import share
from benchbase.suite.model import Benchmark


class Ready(NamedTuple):
    """What a benchmark is about to run with."""

    code: dict[str, str]  # each file's digest
    software: Software
    build: str | None = None  # a digest of all that it was built from
    doubts: Sequence[str] = ()
    outside: Outside | None = None


class Setup:
    """Installs, builds and prepares the benchmarks of one workspace, each only once.

    Locks are taken in the order bundle, environment, code, data, so no two commands deadlock.
    """

    def __init__(
        self,
        workspace: Workspace,
        redo_install: bool = False,
        redo_prepare: bool = False,
        failed: dict[str, str] | None = None,
    ) -> None:
        self.workspace = workspace
        self._redo_install = redo_install
        self._redo_prepare = redo_prepare
        self._settled: set[object] = set()  # what this command has made
        self._failures: dict[object, PhaseError] = {
            name: PhaseError(why) for name, why in (failed or {}).items()
        }
        self._code: dict[str, dict[str, str]] = {}
        self._builds: dict[Path, Build] = {}

    @contextmanager
    def ready(self, benchmark: Benchmark, prepare: bool = True) -> Iterator[Ready]:
        """Bring the benchmark up to date, and keep other commands from changing it in the block."""
        workspace = self.workspace
        if benchmark.label in self._failures:
            raise self._failures[benchmark.label]
        image = None
        if benchmark.container:
            image = image_digest(benchmark.container, workspace.base.cache)
        dirs = workspace.dirs(benchmark)
        environment = workspace.environment(benchmark)
        code = workspace.code(benchmark)
        workspace.load_modules(benchmark)
        software = Software(image=image)
        with ExitStack() as held:
            held.enter_context(kept_in_place(workspace))
            claim_code_folder(workspace, benchmark)
            for folder in (dirs.data, dirs.extra, dirs.cache):
                folder.mkdir(parents=True, exist_ok=True)
            if environment:
                install_guest(workspace.base.root)
                if environment.compiled_projects:
                    entry = workspace.entry_variables(benchmark)
                    environment.refuse_another_build(benchmark.label, entry)
                if workspace.current_env:
                    self._complete_current_env(benchmark, environment)
                else:
                    if environment.shared:
                        held.enter_context(self._environment(environment.without_projects))
                    held.enter_context(self._environment(environment))
                needs = environment.needs[benchmark.definition]
                refuse_shadowed_package(benchmark, needs, venv.packages_from_an_index(dirs.venv))
                packages = venv.installed_packages(dirs.venv)
                software = Software(venv.python_version(dirs.venv), packages, image)
            built_from, doubts = self._hold_code(held, benchmark, software)
            held.enter_context(without_strays(workspace, benchmark))
            self._add_site_software(benchmark, software)
            for name, value in environment.build_variables.items() if environment else ():
                if name not in benchmark.env:
                    software.tools[f"${name}"] = to_store(name, value)
            ready = Ready(code.digests() if code else {}, software, built_from, doubts)
            learn_from_credentials(workspace.secrets, dirs.code, ready.code)
            self._hold_install_hook(held, benchmark, ready)
            if prepare and code:
                held.enter_context(self._data(benchmark, ready))
            yield ready._replace(outside=self._outside(benchmark, software))

    def _hold_code(
        self, held: ExitStack, benchmark: Benchmark, software: Software
    ) -> tuple[str | None, list[str]]:
        """Build or copy the code. Return the fingerprint of a build, and any doubts about it."""
        workspace = self.workspace
        if benchmark.build:
            build = self._build_of(benchmark, software)
            held.enter_context(self._compiled(benchmark, build))
            software.tools = build.versions()
            return build.fingerprint(), build.doubts()
        if code := workspace.code(benchmark):
            held.enter_context(self._copied(benchmark, code))
            environment = workspace.environment(benchmark)
            if environment and environment.projects and not environment.image:
                prefix = workspace.dirs(benchmark).venv
                code.add_built(venv.installed_files(prefix, environment.projects))
        return None, []

    def _hold_install_hook(self, held: ExitStack, benchmark: Benchmark, ready: Ready) -> None:
        benchfile = self.workspace.benchfile(benchmark)
        if benchfile and "install" in benchfile.hooks:
            hook = InstallHook(self.workspace, benchmark, benchfile, ready.code)
            key = (self.workspace.dirs(benchmark).code, "hook")
            what = f"the install hook of {benchmark.name}"
            held.enter_context(self._built(key, what, hook.is_done, hook.run))

    def _outside(self, benchmark: Benchmark, software: Software) -> Outside:
        def without_secrets(digests: dict[str, str]) -> dict[str, str]:
            return {self.workspace.secrets.hide(name): value for name, value in digests.items()}

        programs = without_secrets(program_versions(self.workspace.launch(benchmark)))
        if not benchmark.build:
            return Outside(programs)
        build = self._build_of(benchmark, software)
        return Outside(programs, without_secrets(build.outside_files()), build.made())

    @contextmanager
    def _copied(self, benchmark: Benchmark, code: InstalledCode) -> Iterator[None]:
        def is_current() -> bool:
            # An edit made while a run is under way waits for the next run.
            return self._code.get(benchmark.name) == code.digests() or code.is_current()

        with self._built(code.path, f"the code of {benchmark.name}", is_current, code.update):
            self._code[benchmark.name] = code.digests()
            yield

    def _build_of(self, benchmark: Benchmark, software: Software) -> Build:
        if (folder := self.workspace.dirs(benchmark).code) not in self._builds:
            self._builds[folder] = Build(self.workspace, benchmark, software.packages)
        return self._builds[folder]

    def _compiled(self, benchmark: Benchmark, build: Build) -> AbstractContextManager[None]:
        folder = self.workspace.dirs(benchmark).code

        def is_current() -> bool:
            forced = self._redo_install and folder not in self._settled
            return not forced and build.outdated_because() is None

        def run() -> None:
            try:
                build.run()
            finally:
                share(self.workspace.base.root, folder)

        return self._built(folder, f"the build of {benchmark.name}", is_current, run)

    def _add_site_software(self, benchmark: Benchmark, software: Software) -> None:
        if not (benchmark.modules or benchmark.mpi):
            return
        variables = self.workspace.launch(benchmark).environment({})
        software.modules = module_versions(variables) if benchmark.modules else {}
        if benchmark.mpi and (mpirun := self.workspace.tool("mpirun", variables)):
            software.tools["mpirun"] = mpirun.version

    def share_what_was_made(self, benchmark: Benchmark) -> None:
        dirs = self.workspace.dirs(benchmark)
        share(self.workspace.base.root, dirs.code, dirs.extra, dirs.cache)

    def _lock_path(self, key: object) -> Path:
        return self.workspace.base.locks / f"{digest(str(key))}.lock"

    def _built(
        self, key: object, what: str, is_current: Callable[[], bool], build: Callable[[], None]
    ) -> AbstractContextManager[None]:
        """Build unless it is current, and hold the lock of `key` against other builders."""
        return built(
            self._lock_path(key),
            what,
            is_current,
            lambda: self._once(key, build),
            self.workspace.progress,
        )

    def _once(self, key: object, build: Callable[[], None]) -> None:
        """Build, but do not try what has failed again for each benchmark that needs it."""
        if key in self._failures:
            raise self._failures[key]
        try:
            build()
        except PhaseError as error:
            self._failures[key] = error
            raise
        self._settled.add(key)

    def _environment(self, environment: Environment) -> AbstractContextManager[None]:
        def is_current() -> bool:
            forced = self._redo_install and environment.path not in self._settled
            return not forced and venv.outdated_because(environment) is None

        def build() -> None:
            recover(environment.path)
            if is_current():  # the one that a killed install had set aside
                return
            if venv.stamped_inputs(environment) and (reason := venv.outdated_because(environment)):
                self.workspace.progress.note(
                    f"Updating the environment {environment.name}: {reason}"
                )
            try:
                build_environment(self.workspace, environment, self._redo_install)
            finally:
                share(self.workspace.base.root, environment.path)

        return self._built(
            environment.path, f"the environment {environment.name}", is_current, build
        )

    def _complete_current_env(self, benchmark: Benchmark, environment: Environment) -> None:
        prefix = self.workspace.current_env
        assert prefix is not None
        key = (prefix, benchmark.definition)
        if key in self._settled:
            return
        wanted = environment.needs[benchmark.definition].requirements
        lines = list(wanted.named)
        if not benchmark.command:
            lines.append(LAUNCHER)
        with Lock(self._lock_path(prefix), self.workspace.progress) as lock:
            lock.take(str(prefix))
            present = venv.installed_packages(prefix)
            projects = [
                line for line in environment.constraints.direct if Path(line).name not in present
            ]
            editable = venv.editable_folders(prefix) if wanted.direct else set()
            direct = [line for line in wanted.direct if local_path(line) not in editable]
            if missing := venv.unsatisfied(prefix, lines) + direct + projects:
                self._once(key, lambda: add_to_current_env(self.workspace, environment, missing))
        self._settled.add(key)

    def _data(self, benchmark: Benchmark, ready: Ready) -> AbstractContextManager[None]:
        workspace = self.workspace
        preparation = Preparation(
            workspace, benchmark, ready.code, ready.software.packages, ready.build
        )
        dirs = workspace.dirs(benchmark)
        data = dirs.data
        key = (data, benchmark.name)

        def is_current() -> bool:
            forced = self._redo_prepare and preparation.has_script and key not in self._settled
            return not forced and preparation.is_done()

        def build() -> None:
            with Lock(self._lock_path(data), workspace.progress) as lock:
                lock.take(f"the data in {data}")  # benchmarks may share what they prepare
                try:
                    preparation.run(is_forced=self._redo_prepare)
                finally:
                    share(workspace.base.root, data, dirs.code, dirs.extra, dirs.cache)

        # Entries that overwrite each other's files take turns, also from other nodes.
        lock = self._lock_path((data, None) if preparation.data.is_contested() else key)
        what = f"the data of {benchmark.name}"
        return built(lock, what, is_current, lambda: self._once(key, build), workspace.progress)


def set_up_all(
    candidates: Sequence[Candidate],
    prepare: bool = True,
    redo_install: bool = False,
    redo_prepare: bool = False,
) -> dict[str, str]:
    """Set the candidates up without running them, and return by label why any failed."""
    failures: dict[str, str] = {}
    setups = {
        id(workspace): Setup(workspace, redo_install=redo_install, redo_prepare=redo_prepare)
        for workspace, _ in candidates
    }
    for workspace, benchmark in candidates:
        try:
            with setups[id(workspace)].ready(benchmark, prepare):
                pass
        except PhaseError as error:
            if str(error) not in failures.values():
                workspace.progress.note(f"error: {error}")
            failures[benchmark.label] = str(error)
    return failures
