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
        suites = enumerate([self.suite, *self.others])
        return {f"{n}/{k}" if n else k: e for n, one in suites for k, e in one.entries.items()}


def save(
    run: Path, candidates: Sequence[Candidate], request: Request, failures: dict[str, str]
) -> dict[str, str]:
    """Entries that hold a secret stay out of the file. Returns variables that carry them."""
    workspaces = {id(one.workspace): one.workspace for one in candidates}.values()
    home, (first, *others) = candidates[0].workspace, (_suite(w, candidates) for w in workspaces)
    current_env = next((str(w.current_env) for w in workspaces if w.current_env), None)
    hide = home.secrets.hide
    saved = _Saved(
        first,
        [],
        str(home.base.root),
        current_env,
        hide(failures),
        hide(request),
        others,
        time.time(),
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
    own = {f"/{b.label}": b for other, b in candidates if other is workspace}
    entries = (suite.benchmarks | own).items()
    return _Suite(
        str(suite.path),
        {key: benchmark.as_stored() for key, benchmark in entries},
        {name: str(suite.place(name, "definition").folder) for name in suite.benchmarks},
        suite.overridden,
        workspace.current_env is None,
    )


def load(
    run: Path, labels: Sequence[str], progress: Progress, secrets: Secrets
) -> tuple[list[Candidate], Request, dict[str, str]]:
    """On the node. Also returns why any of them could not be set up."""
    saved = msgspec.convert(json.loads((parts.folder_of(run) / FILE).read_bytes()), _Saved)
    private, entries = json.loads(os.environ.pop(_PRIVATE, "{}")), saved.entries()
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
    base, hardware, found = (
        Base.at(saved.base),
        detect(saved.request.device),
        dict[str, Candidate](),
    )
    for one in (saved.suite, *saved.others):
        written, benchmarks = Tree(), {}
        for name, folder in one.written_in.items():
            written.put(name, Tree(), Place(one.path, None, Path(folder)))
            benchmarks[name] = Benchmark.from_stored(one.entries[name])
        suite = Suite(Path(one.path), benchmarks, (), written, one.overridden)
        current_env = (
            Path(saved.current_env) if saved.current_env and not one.builds_its_own else None
        )
        own = [Benchmark.from_stored(e) for n in labels if (e := one.entries.get(f"/{n}"))]
        names = {benchmark.name for benchmark in own}
        workspace = Workspace(base, progress, secrets, suite, hardware, current_env, names)
        # The submitting command has checked the builds, or else the first node makes them for all.
        workspace.builds_trusted_since = 0 if saved.request.setup == "login" else saved.submitted
        found |= {benchmark.label: Candidate(workspace, benchmark) for benchmark in own}
    return [found[label] for label in labels], saved.request, saved.failures


def _from_bundle(context: Context, labels: Sequence[str], saved: _Saved) -> list[Candidate]:
    """Its entries have their overrides and mode already, and lack only their secret variables."""
    config, asked = str(context.base.root / SUITE), saved.request
    request = Request(config, only=list(labels), arch=asked.arch, device=asked.device)
    workspace, benchmarks = open_workspace(context, request)
    workspace.builds_trusted_since = saved.submitted
    by_name = {benchmark.name: benchmark for benchmark in benchmarks}
    variables = {label: saved.suite.entries[f"/{label}"].get("env", {}) for label in labels}
    return [
        Candidate(workspace, by_name[n].model_copy(update={"env": variables[n]})) for n in labels
    ]
