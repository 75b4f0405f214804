"""Run the tools of pin, install, build and prepare, under the same supervisor as benchmarks."""

import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from benchbase.core.errors import PhaseError
from benchbase.core.files import read_tail
from benchbase.core.jobs import Job, describe_exit
from benchbase.core.text import last_lines, printable
from benchbase.engine.workspace import Workspace
from benchbase.envs.environment import Environment
from benchbase.envs.indexes import Index, without_login
from benchbase.envs.tools import ToolCommand, pip_settings, tool_variables, trouble_with_index
from benchbase.execution.supervisor import supervise
from benchbase.metrics.causes import Known, cause_of_ending, find_cause
from benchbase.store.sharing import is_shared

_COMPILER_ERROR = re.compile(
    r"(?m)^\S+[:(]\d+\S* (fatal )?error\b.{0,300}|\bundefined reference.{0,200}"
)


class StepError(PhaseError):
    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


class Step:
    """One activity of one or more processes, which share a log under the base."""

    def __init__(
        self, workspace: Workspace, phase: str, name: str, environment: Environment | None = None
    ) -> None:
        """Its tools get the build variables of `environment`."""
        self._workspace = workspace
        self._environment = environment
        self._title = f"{phase} {name}"
        self.log = workspace.base.logs / f"{phase}.{name}.{time.strftime('%Y-%m-%d_%H-%M-%S')}.log"

    def __enter__(self) -> "Step":
        self._workspace.progress.begin(self._title)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            outcome = "done"
        elif issubclass(kind, Exception):
            outcome = "failed"
        else:
            outcome = "interrupted"
        self._workspace.progress.end(outcome)

    def job(self, argv: list[str], env: Mapping[str, str], cwd: Path) -> Job:
        return Job(self._title, tuple(argv), env, cwd, stdout=self.log, stderr=self.log)

    def run(self, job: Job, causes: tuple[Known, ...] = (), is_installer: bool = False) -> None:
        """Run one process, and raise a StepError that explains it if it fails."""
        workspace = self._workspace
        offset = self.log.stat().st_size if self.log.exists() else 0
        [ending] = supervise([(job, None)], workspace.secrets, workspace.progress.update)
        if not ending.return_code:
            return
        output = read_tail(self.log, min(64 * 1024, self.log.stat().st_size - offset))
        lines = [f"{self._title} failed: it {describe_exit(ending.return_code)}."]
        # A compiler's first error is the one to mend, and may be far from the end.
        if first_error := _COMPILER_ERROR.search(output):
            lines.append(printable(first_error[0]))
        # An installer that cannot reach its index ends by saying that it found no package.
        known = find_cause(output) if is_installer else cause_of_ending([output], causes)
        if known:
            lines.append(f"Cause: {known.cause}. {known.remedy}")
        lines += [f"  | {line}" for line in last_lines(_without_tool_traceback(output))]
        lines.append(f"Log: {self.log}")
        raise StepError("\n".join(lines), output)

    def tool(self, command: ToolCommand) -> None:
        # A link into one user's cache would keep that user's group and mode.
        copying = {"UV_LINK_MODE": "copy"} if is_shared(self._workspace.base.root) else {}
        variables = {**tool_variables(), **copying, **command.env}
        if self._environment:
            variables = self._environment.for_the_installer(variables)
        self.run(self.job(command.argv, variables, Path.cwd()), is_installer=True)

    def with_index(self, command: Callable[[str | None], ToolCommand], index: Index | None) -> None:
        """Run a tool that reads package indexes, and give it this one if it is to be used."""
        self._workspace.secrets.learn(pip_settings())
        if index and index.is_optional and (trouble := trouble_with_index(index.address)):
            self._workspace.progress.warn(f"{_named(index)} {trouble}, so it is left out.")
            index = None
        elif index:
            require_index(index)
        self.tool(command(index.address if index else None))


def require_index(index: Index) -> None:
    """Fail if an index does not answer, since its packages would be taken from another."""
    if trouble := trouble_with_index(index.address):
        remedy = "Check its address and login, or try again later."
        if index.variable:
            remedy += f" {index.variable}=URL names a mirror, and an empty value does without it."
        raise PhaseError(f"{_named(index)} {trouble}, and others may hold other builds. {remedy}")


def _named(index: Index) -> str:
    return f"The package index {without_login(index.address)}"


def _without_tool_traceback(output: str) -> str:
    """Drop the traceback with which pip-compile follows its explanation, since it helps no one."""
    explanation, _, traceback = output.partition("Traceback (most recent call last):")
    if "piptools" not in traceback:
        return output
    return explanation + traceback.strip().rpartition("\n")[2]
