"""The prepare phase: run prepare.py once into the shared data folder."""

import os
import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from benchbase.compat.benchfile import FILE, Benchfile, Planned
from benchbase.core import ownership
from benchbase.core.credential_files import is_credential
from benchbase.core.errors import PhaseError
from benchbase.core.files import digest, read_head
from benchbase.core.jobs import Job
from benchbase.core.records import replace
from benchbase.engine.containers import contained
from benchbase.engine.outdated_data import OutdatedData
from benchbase.engine.preparation_inputs import (
    are_unchanged,
    imported_projects,
    inherited_values,
    raw_files,
)
from benchbase.engine.preparation_recipe import data_recipe, files_it_uses
from benchbase.engine.steps import Step
from benchbase.engine.strays import note_what_was_made
from benchbase.engine.workspace import Workspace
from benchbase.envs.code import HOOK_STAMP
from benchbase.envs.stamps import read_stamp, write_stamp
from benchbase.metrics.causes import Known
from benchbase.store.overwrites import Overwrite, PreparedData
from benchbase.store.prepared import noting_contents, noting_what_it_makes, stamp_path
from benchbase.suite.model import Benchmark
from benchbase.suite.words import render_argv

_SCRIPTS = (".py", ".sh")
_PAPERS = re.compile(r"(?i)(readme|licen[cs]e|changelog)(\.\w+)?|\.gitignore")


def own_causes(benchmark: Benchmark) -> tuple[Known, ...]:
    """Return the causes of failure that the entry lists as its `known_errors`."""
    return tuple(Known(known.match, known.cause, known.remedy) for known in benchmark.known_errors)


def prepared_data(workspace: Workspace, benchmark: Benchmark) -> PreparedData:
    return PreparedData(workspace.dirs(benchmark), benchmark.name, workspace.data_folders)


def overwritten_data(workspace: Workspace, benchmark: Benchmark) -> str | None:
    """Return why a job cannot be trusted, if another preparation replaced its data under it."""
    if benchmark.definition and (overwrite := prepared_data(workspace, benchmark).overwrite()):
        return f"may have read another entry's data, since {_with_remedy(overwrite)}"
    return None


def _with_remedy(overwrite: Overwrite) -> str:
    return (
        f"the preparation of {overwrite.by} replaced {overwrite.path}. Name the file after the "
        "arguments that shape it, or keep the entries apart with dirs: {data: 'data/{name}'}"
    )


@contextmanager
def _adding_files(workspace: Workspace, benchmark: Benchmark) -> Iterator[None]:
    try:
        with noting_what_it_makes(workspace.dirs(benchmark), benchmark.name):
            yield
    finally:
        note_what_was_made(workspace, benchmark)


class Preparation:
    """The run of an entry's prepare.py, or of its benchfile's prepare()."""

    def __init__(
        self,
        workspace: Workspace,
        benchmark: Benchmark,
        code: dict[str, str],
        packages: dict[str, str],
        build: str | None = None,
    ) -> None:
        """`code` has the digest of each file, and `build` that of what it was built from."""
        # The entry as the suite has it: a mode or a tuning trial reuses the same data.
        benchmark = workspace.suite.benchmarks[benchmark.name]
        self._workspace = workspace
        self._benchmark = benchmark
        self._code = code
        self._launch = workspace.launch(benchmark)
        self._benchfile = workspace.benchfile(benchmark)
        self._planned = self._planned_command()
        self._has_hook = bool(self._benchfile and "prepare" in self._benchfile.hooks)
        self.has_script = bool(self._planned or self._has_hook)
        self._stamp = stamp_path(self._launch.dirs.data, benchmark.name)
        self.data = prepared_data(workspace, benchmark)
        helpers = self._files_it_may_use(code) if self.has_script else {}
        # A token changes no data, and another machine may have another.
        hidden = workspace.secrets.hide(benchmark.env)
        self._variables = {
            name: value for name, value in benchmark.env.items() if hidden[name] == value
        }
        arguments = render_argv(benchmark.argv)
        self.method = digest([helpers, arguments, self._variables])
        self._with_secrets = digest([helpers, arguments, benchmark.env])  # in stamps of 0.1.0
        self._inputs = {"method": self.method, "packages": digest(packages)}
        if benchmark.modules or build:
            loaded = self._launch.caller_env.get("LOADEDMODULES") if benchmark.modules else None
            self._inputs["programs"] = digest([loaded, build])

    def _planned_command(self) -> Planned | None:
        if self._benchfile:
            return self._benchfile.planned("prepare")
        if "prepare.py" in self._code:
            return Planned(self._launch.prepare_command(), self._launch.dirs.code, {})
        return None

    @cached_property
    def _sources(self) -> dict[str, Path]:
        installed = self._workspace.code(self._benchmark)
        return installed.sources() if installed else {}

    def _scripts_it_starts(self) -> set[str]:
        """Return the names of the command's program and of its first argument."""
        return {Path(word).name for word in self._planned.argv[:2]} if self._planned else set()

    def _files_it_may_use(self, code: dict[str, str]) -> dict[str, str]:
        """Return all but the benchmark's own scripts and the folder's papers.

        Those count too if another script names them.
        """
        sources = self._sources
        unrelated = self._unrelated_files(sources)
        scripts = [
            read_head(path)
            for name, path in sources.items()
            if name not in unrelated and name.endswith(_SCRIPTS)
        ]
        text = "\n".join(scripts)
        imported = {f"{module}.py" for module in re.findall(r"(?:from|import) +(\w+)", text)}
        unrelated = {name for name in unrelated if name not in imported and name not in text}
        return {
            name: content
            for name, content in code.items()
            if name not in unrelated and not is_credential(name)  # no bundle holds credentials
        }

    def _unrelated_files(self, sources: dict[str, Path]) -> set[str]:
        benchmark = self._benchmark
        names = {benchmark.main, "voirfile.py"}
        names |= {os.path.normpath(word) for word in benchmark.command if word.endswith(_SCRIPTS)}
        for name in self._code:
            if _PAPERS.fullmatch(name) or sources.get(name) == self._workspace.suite.path:
                names.add(name)
        return names - self._scripts_it_starts()

    def is_done(self) -> bool:
        """An experiment says how much of the stamp has to match."""
        if not self.has_script:
            return True
        matched = self._benchmark.additions.data_must_match
        if matched is None:
            matched = tuple(self._inputs)
        stamp = read_stamp(self._stamp)
        if stamp.get("method") == self._with_secrets:
            stamp["method"] = self.method
        is_stamped = bool(stamp) and all(stamp.get(key) == self._inputs[key] for key in matched)
        if is_stamped and "method" in matched:
            is_same_host = stamp.get("host") in (None, socket.gethostname())
            is_stamped = are_unchanged(
                stamp.get("outside", {}), self.outside(), is_same_host=is_same_host
            )
        data = self.data
        return is_stamped and not (
            data.overwrite() or data.lacks_files_in_code() or data.may_be_lost()
        )

    @cached_property
    def _used_files(self) -> dict[str, str]:
        scripts = ["prepare.py", *self._scripts_it_starts()]
        if self._has_hook:
            scripts.append(FILE)
        return files_it_uses(scripts, self._sources, self._code)

    @cached_property
    def _scripts_text(self) -> str:
        return "\n".join(self._used_files.values())

    def _named_variables(self) -> dict[str, str | None]:
        text = self._scripts_text
        return {name: value for name, value in self._variables.items() if name in text}

    def _raw_inputs(self) -> dict[str, str]:
        """Return a digest of each inherited variable that it reads, and of each file so named."""
        benchmark, text = self._benchmark, self._scripts_text
        of_the_caller = self._launch.caller_env
        inherited = {name: of_the_caller[name] for name in of_the_caller.keys() - benchmark.env}
        values = inherited_values(text, inherited, self._workspace.secrets)
        settings = [*values.values(), *self._named_variables().values()]
        files = raw_files(text, render_argv(benchmark.argv), settings, self._launch.dirs.base)
        return {f"${name}": digest(value) for name, value in values.items()} | files

    def outside(self) -> dict[str, str]:
        """Return a digest of each thing that it takes from outside its folder and its entry."""
        environment = self._workspace.environment(self._benchmark)
        projects = environment.projects if environment else []
        return self._raw_inputs() | imported_projects(self._scripts_text, projects)

    def _outdated_data(self) -> OutdatedData:
        arguments = self._workspace.secrets.hide(render_argv(self._benchmark.argv))
        settings = self._named_variables() | self.outside()
        recipe = data_recipe(self._used_files, arguments, settings, self._launch.placeholders())
        return OutdatedData(self._launch.dirs, self._benchmark, recipe, self._workspace.progress)

    def _write_stamp(self) -> None:
        seen = {"outside": self.outside(), "host": socket.gethostname()}
        write_stamp(self._stamp, self._inputs | seen)

    def run(self, is_forced: bool = False) -> None:
        """Run the script. With `is_forced`, even large outdated data is made again."""
        launch, name = self._launch, self._benchmark.name
        if overwrite := self.data.overwrite():
            self._workspace.progress.note(f"Preparing {name} again: {_with_remedy(overwrite)}.")
        ownership.remove(self._stamp, also_ours=[self._stamp])  # even if it is damaged
        with (
            self._outdated_data().replaced(is_forced),
            Step(self._workspace, "prepare", name) as step,
            _adding_files(self._workspace, self._benchmark),
            noting_contents(launch.dirs, name, self.method),
        ):
            job = self._job(step)
            with tempfile.TemporaryDirectory() as unread:  # its plan may use voir
                job = replace(job, env={**job.env, "BENCHBASE_SPOOL": unread})
                step.run(job, own_causes(self._benchmark))
        if overwrite := self.data.overwrite():
            raise PhaseError(
                f"The preparation of {name} did not make its data again after "
                f"{_with_remedy(overwrite)}."
            )
        self._write_stamp()

    def _job(self, step: Step) -> Job:
        launch = self._launch
        planned = self._planned or Planned([], launch.dirs.code, {})
        job = step.job(planned.argv, launch.environment(planned.env), planned.cwd)
        if planned.argv:
            job = contained(self._workspace, self._benchmark, job)
        if self._benchfile and self._has_hook:
            hook = self._benchfile.hook("prepare", replace(planned, argv=list(job.argv)))
            env = {**launch.environment(hook.env), **job.env}
            job = replace(job, argv=tuple(hook.argv), env=env, cwd=hook.cwd)
        return job

    def adopt(self) -> None:
        """Take data that was prepared on another machine, with secrets that may be absent here."""
        if self._stamp.exists():
            self._write_stamp()


class InstallHook:
    """A benchfile's own install(), which mostly clones a repository beside the code."""

    def __init__(
        self, workspace: Workspace, benchmark: Benchmark, benchfile: Benchfile, code: dict[str, str]
    ) -> None:
        self._workspace = workspace
        self._hook = benchfile.hook("install")
        self._launch = workspace.launch(benchmark)
        self._inputs = code[FILE]
        self._stamp = self._launch.dirs.code / HOOK_STAMP

    def is_done(self) -> bool:
        return read_stamp(self._stamp).get("inputs") == self._inputs

    def run(self) -> None:
        hook = self._hook
        with (
            Step(self._workspace, "install", self._launch.benchmark.name) as step,
            _adding_files(self._workspace, self._launch.benchmark),
        ):
            step.run(step.job(hook.argv, self._launch.environment(hook.env), hook.cwd))
            write_stamp(self._stamp, {"inputs": self._inputs})
