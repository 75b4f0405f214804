"""What a queued job is to run, as it was submitted, whatever is edited since."""

import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from benchbase.core.errors import PhaseError
from benchbase.core.files import replace_file
from benchbase.core.progress import Progress
from benchbase.core.records import Struct, asdict
from benchbase.core.secrets import Secrets
from benchbase.engine.opening import open_workspace
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.hardware.inventory import detect
from benchbase.store import parts
from benchbase.store.base import Base, Context
from benchbase.store.bundle import SUITE
from benchbase.store.request import Request
from benchbase.suite.model import Benchmark, Suite
from benchbase.suite.tree import Place, Tree

FILE = "suite.saved"
COPY = "BENCHBASE_COPY"  # the base of a host that was sent a bundle
_PRIVATE = "BENCHBASE_PRIVATE_ENTRIES"


class _Suite(Struct, frozen=True):
    path: str
    # By name; and under /LABEL as they are to run, in a mode or as a variant.
    entries: dict[str, dict[str, Any]]
    written_in: dict[str, str]
    overridden: dict[str, list[str]] = {}
    builds_its_own: bool = False  # environments, whatever the others do


class _Saved(Struct, frozen=True):
    suite: _Suite
    private: list[str]
    base: str
    current_env: str | None
    failures: dict[str, str]
    request: Request
    others: list[_Suite] = []  # an experiment's sides each have their own
    submitted: float = 0

    def entries(self) -> dict[str, dict[str, Any]]:
        """Return the entries of all suites. Those of the others have their suite's number first."""
        entries = dict(self.suite.entries)
        for number, suite in enumerate(self.others, start=1):
            entries |= {f"{number}/{key}": entry for key, entry in suite.entries.items()}
        return entries


def save(
    run: Path, candidates: Sequence[Candidate], request: Request, failures: dict[str, str]
) -> dict[str, str]:
    """Save what the parts are to run.

    Entries that hold a secret are masked in the file. Return the variables that carry them whole.
    """
    workspaces = {id(workspace): workspace for workspace, _ in candidates}.values()
    suites = [_suite(workspace, candidates) for workspace in workspaces]
    current_envs = [str(workspace.current_env) for workspace in workspaces if workspace.current_env]
    home = candidates[0].workspace
    hide = home.secrets.hide
    saved = _Saved(
        suite=suites[0],
        private=[],
        base=str(home.base.root),
        current_env=current_envs[0] if current_envs else None,
        failures=hide(failures),
        request=hide(request),
        others=suites[1:],
        submitted=time.time(),
    )
    private = {}
    for key, entry in saved.entries().items():
        if (masked := hide(entry)) != entry:
            private[key] = dict(entry)
            saved.private.append(key)
            entry.update(masked)
    replace_file(parts.folder_of(run) / FILE, json.dumps(saved, default=asdict))
    return {_PRIVATE: json.dumps(private)} if private else {}


def _suite(workspace: Workspace, candidates: Sequence[Candidate]) -> _Suite:
    suite = workspace.suite
    to_run = {
        f"/{candidate.benchmark.label}": candidate.benchmark
        for candidate in candidates
        if candidate.workspace is workspace
    }
    return _Suite(
        path=str(suite.path),
        entries={
            key: benchmark.as_stored() for key, benchmark in (suite.benchmarks | to_run).items()
        },
        written_in={name: str(suite.place(name, "definition").folder) for name in suite.benchmarks},
        overridden=suite.overridden,
        builds_its_own=workspace.current_env is None,
    )


def load(
    run: Path, labels: Sequence[str], progress: Progress, secrets: Secrets
) -> tuple[list[Candidate], Request, dict[str, str]]:
    """Return the candidates and the request on the node, and why any could not be set up."""
    saved = msgspec.convert(json.loads((parts.folder_of(run) / FILE).read_bytes()), _Saved)
    private = json.loads(os.environ.pop(_PRIVATE, "{}"))
    entries = saved.entries()
    if set(saved.private) - private.keys():
        raise PhaseError(
            "The suite's secrets did not reach this job. Do not restrict sbatch's --export."
        )
    secrets.learn(private)
    for key in saved.private:
        entries[key].update(private[key])
    if copy := os.environ.pop(COPY, None):
        context = Context(Base.at(copy), progress, secrets)
        return _from_bundle(context, labels, saved), saved.request, {}
    context = Context(Base.at(saved.base), progress, secrets)
    return _from_shared_base(context, labels, saved), saved.request, saved.failures


def _from_shared_base(context: Context, labels: Sequence[str], saved: _Saved) -> list[Candidate]:
    hardware = detect(saved.request.device)
    candidates: dict[str, Candidate] = {}
    for stored in (saved.suite, *saved.others):
        current_env = None
        if saved.current_env and not stored.builds_its_own:
            current_env = Path(saved.current_env)
        entries = (stored.entries.get(f"/{label}") for label in labels)
        to_run = [Benchmark.from_stored(entry) for entry in entries if entry]
        workspace = Workspace(
            context.base,
            context.progress,
            context.secrets,
            _restored(stored),
            hardware,
            current_env,
            {benchmark.name for benchmark in to_run},
        )
        # The submitting command has checked the builds, or else the first node makes them for all.
        workspace.builds_trusted_since = 0 if saved.request.setup == "login" else saved.submitted
        candidates |= {benchmark.label: Candidate(workspace, benchmark) for benchmark in to_run}
    return [candidates[label] for label in labels]


def _restored(stored: _Suite) -> Suite:
    written = Tree()
    benchmarks = {}
    for name, folder in stored.written_in.items():
        written.put(name, Tree(), Place(stored.path, None, Path(folder)))
        benchmarks[name] = Benchmark.from_stored(stored.entries[name])
    return Suite(Path(stored.path), benchmarks, (), written, stored.overridden)


def _from_bundle(context: Context, labels: Sequence[str], saved: _Saved) -> list[Candidate]:
    """Open the candidates in this host's copy, and give them their secret variables.

    The bundle's entries have their overrides and mode already.
    """
    request = Request(
        str(context.base.root / SUITE),
        only=list(labels),
        arch=saved.request.arch,
        device=saved.request.device,
    )
    workspace, benchmarks = open_workspace(context, request)
    workspace.builds_trusted_since = saved.submitted
    by_name = {benchmark.name: benchmark for benchmark in benchmarks}
    variables = {label: saved.suite.entries[f"/{label}"].get("env", {}) for label in labels}
    return [
        Candidate(workspace, by_name[label].model_copy(update={"env": variables[label]}))
        for label in labels
    ]
