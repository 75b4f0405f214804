"""The prepare phase: run prepare.py once into the shared data folder."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchbase.compat.benchfile import FILE, Benchfile, Planned
from benchbase.core import ownership
from benchbase.core.credential_files import is_credential
from benchbase.core.errors import PhaseError
from benchbase.core.files import digest, read_head
from benchbase.core.records import replace
from benchbase.engine.containers import contained
from benchbase.engine.outdated_data import OutdatedData
from benchbase.engine.preparation_recipe import data_recipe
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

_PAPERS = re.compile(r"(?i)(readme|licen[cs]e|changelog)(\.\w+)?|\.gitignore")


def own_causes(benchmark: Benchmark) -> tuple[Known, ...]:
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
    def __init__(
        self,
        workspace: Workspace,
        benchmark: Benchmark,
        code: dict[str, str],
        packages: dict[str, str],
        build: str | None = None,
    ) -> None:
        # The entry as the suite has it: a mode or a tuning trial reuses the same data.
        benchmark = workspace.suite.benchmarks[benchmark.name]
        self._workspace, self._benchmark = workspace, benchmark
        self._launch = workspace.launch(benchmark)
        self._benchfile = workspace.benchfile(benchmark)
        self._planned = (
            Planned(self._launch.prepare_command(), self._launch.dirs.code, {})
            if "prepare.py" in code
            else None
        )
        if self._benchfile:
            self._planned = self._benchfile.planned("prepare")
        self._has_hook = bool(self._benchfile and "prepare" in self._benchfile.hooks)
        self.has_script = bool(self._planned or self._has_hook)
        self._stamp = stamp_path(self._launch.dirs.data, benchmark.name)
        self.data = prepared_data(workspace, benchmark)
        helpers = self._files_it_may_use(code) if self.has_script else {}
        # A token changes no data, and another machine may have another. The first release counted it.
        hidden = workspace.secrets.hide(benchmark.env)
        env = {name: value for name, value in benchmark.env.items() if hidden[name] == value}
        self._code, self._variables = code, env
        self.method, self._with_secrets = (
            digest([helpers, render_argv(benchmark.argv), one]) for one in (env, benchmark.env)
        )
        self._inputs = {"method": self.method, "packages": digest(packages)}
        if benchmark.modules or build:
            loaded = self._launch.caller_env.get("LOADEDMODULES") if benchmark.modules else None
            self._inputs["programs"] = digest([loaded, build])

    def _files_it_may_use(self, code: dict[str, str]) -> dict[str, str]:
        """All but the benchmark's own scripts and the folder's papers, unless another names them."""
        benchmark, installed = self._benchmark, self._workspace.code(self._benchmark)
        sources = installed.sources() if installed else {}
        scripts = [word for word in benchmark.command if word.endswith((".py", ".sh"))]
        apart = {benchmark.main, "voirfile.py", *map(os.path.normpath, scripts)}
        apart |= {
            n for n in code if _PAPERS.fullmatch(n) or sources.get(n) == self._workspace.suite.path
        }
        apart -= {Path(word).name for word in self._planned.argv[:2]} if self._planned else set()
        others = (p for n, p in sources.items() if n not in apart and n.endswith((".py", ".sh")))
        text = "\n".join(map(read_head, others))
        named = {f"{name}.py" for name in re.findall(r"(?:from|import) +(\w+)", text)}
        named |= {name for name in apart if name in text}
        apart = (apart - named) | {n for n in code if is_credential(n)}  # no bundle holds those
        return {name: content for name, content in code.items() if name not in apart}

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
        data = self.data
        return is_stamped and not (
            data.overwrite() or data.lacks_files_in_code() or data.may_be_lost()
        )

    def _outdated_data(self) -> OutdatedData:
        dirs = self._launch.dirs
        scripts = ["prepare.py"]
        if self._planned:
            scripts += [Path(word).name for word in self._planned.argv[:2]]
        if self._has_hook:
            scripts.append(FILE)
        arguments = self._workspace.secrets.hide(render_argv(self._benchmark.argv))
        recipe = data_recipe(scripts, dirs.code, self._code, arguments, self._variables)
        return OutdatedData(dirs, self._benchmark, recipe, self._workspace.progress)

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
            planned = self._planned or Planned([], launch.dirs.code, {})
            job = step.job(planned.argv, launch.environment(planned.env), planned.cwd)
            job = contained(self._workspace, self._benchmark, job) if planned.argv else job
            if self._benchfile and self._has_hook:
                hook = self._benchfile.hook("prepare", replace(planned, argv=list(job.argv)))
                env = {**launch.environment(hook.env), **job.env}
                job = replace(job, argv=tuple(hook.argv), env=env, cwd=hook.cwd)
            with tempfile.TemporaryDirectory() as unread:  # its plan may use voir
                job = replace(job, env={**job.env, "BENCHBASE_SPOOL": unread})
                step.run(job, own_causes(self._benchmark))
        if overwrite := self.data.overwrite():
            raise PhaseError(
                f"The preparation of {name} did not make its data again after "
                f"{_with_remedy(overwrite)}."
            )
        write_stamp(self._stamp, self._inputs)

    def adopt(self) -> None:
        """Take data that was prepared on another machine, with secrets that may be absent here."""
        if self._stamp.exists():
            write_stamp(self._stamp, self._inputs)


class InstallHook:
    """A benchfile's own install(), which mostly clones a repository beside the code."""

    def __init__(
        self, workspace: Workspace, benchmark: Benchmark, benchfile: Benchfile, code: dict[str, str]
    ) -> None:
        self._workspace, self._hook = workspace, benchfile.hook("install")
        self._launch, self._inputs = workspace.launch(benchmark), code[FILE]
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
