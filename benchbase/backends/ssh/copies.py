"""For hosts that do not share the base: a bundle goes there, and the results come back."""

import os
import shlex
import shutil
import socket
import tarfile
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO

from benchbase.backends import saved
from benchbase.backends.ssh.hosts import MARK, last_words, run_script
from benchbase.bundles.packing import pack
from benchbase.core import embedded, ownership
from benchbase.core.errors import PhaseError
from benchbase.core.files import digest
from benchbase.core.hosts import Host
from benchbase.core.records import Struct, replace
from benchbase.engine.setup import set_up_all
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.envs import venv
from benchbase.envs.environment import HOST_PYTHON
from benchbase.store import documents
from benchbase.store.bundle import OWN_WHEELS
from benchbase.store.locks import Lock
from benchbase.store.manifest import MANIFEST, Manifest, Part
from benchbase.store.parts import OVER_SSH, load_part, log_path, part_path
from benchbase.store.request import Request
from benchbase.store.scratch import scratch_in
from benchbase.store.tuned import AUTO_BATCH, TunedStore
from benchbase.suite.model import Benchmark

_USUAL_FOLDER = ".cache/benchbase/copies"
_INSTALL = f"""set -e; cd "$base"; trap 'rm -f "$bundle"' EXIT
exec 9>>install.lock  # hosts may share their home, and a part that runs holds it too
is_there() {{ [[ $(cat sent 2>/dev/null) == "$key" ]]; }}
until flock -w 1 9; do if is_there; then exit 0; fi; done
if is_there; then exit 0; fi
touch {ownership.MARK}  # the folder is named after a digest of ours, and all in it may be replaced
rm -rf sent tools wheels; mkdir wheels; tar xf "$bundle" -C wheels {OWN_WHEELS}
PYTHON=python{HOST_PYTHON} sh wheels/{OWN_WHEELS}/install.sh tools; rm -rf wheels
tools/bin/bench install --from "$bundle" --base "$base"
echo "$key" >sent"""


class Copy(Struct):
    """A host's own base."""

    base: str
    key: str  # of the bundle that it holds: a digest for each benchmark
    has_python: bool

    @property
    def python(self) -> str:
        return f"{self.base}/tools/bin/python"

    def holds(self, outbox: "Outbox") -> bool:
        return set(outbox.key.split()) <= set(self.key.split())

    def locking_script(self) -> str:
        """Return shell code that keeps another run from replacing the copy until the script ends."""
        lock = shlex.quote(f"{self.base}/install.lock")
        sent = shlex.quote(f"{self.base}/sent")
        key = shlex.quote(self.key)
        changed = "echo 'another run has replaced the copy here'; exit 1"
        return f"exec 9>>{lock}; flock -s 9; [[ $(cat {sent}) == {key} ]] || {{ {changed}; }}\n"


def survey_script(workspace: Workspace, request: Request, folder: str | None) -> str:
    """Return the script that asks a host about its copy. Each suite of each base has one."""
    name = digest([socket.gethostname(), str(workspace.base.root), request.config])
    base = shlex.quote(f"{(folder or _USUAL_FOLDER).removeprefix('~/')}/{name}")
    return (
        f'cd; base=$(realpath -ms -- {base}); say base "$base"; say key "$(cat "$base/sent" 2>&-)"\n'
        f"python{HOST_PYTHON} -c 'import venv' 2>&- && say python yes"
    )


def copy_of(answers: dict[str, str]) -> Copy:
    return Copy(answers.get("base", ""), answers.get("key", ""), "python" in answers)


class Outbox:
    """The bundle of a run's benchmarks. It is packed only if a host lacks it, and then kept."""

    def __init__(self, candidates: Sequence[Candidate], request: Request) -> None:
        self._workspace = candidates[0].workspace
        self._benchmarks = [candidate.benchmark for candidate in candidates]
        if request.tuned or any(benchmark.variant for benchmark in self._benchmarks):
            raise PhaseError("experiments and --tuned need the base to be shared")
        if any(map(self._workspace.environment, self._benchmarks)) and request.use_current_env:
            raise PhaseError("--use-current-env cannot be sent there")
        if failures := set_up_all(candidates):
            raise PhaseError(f"{', '.join(failures)} cannot be set up for a bundle")
        entries = TunedStore(self._workspace).entries()
        stored = {entry.benchmark for entry in entries if entry.scope == AUTO_BATCH}
        if sized := stored & {benchmark.name for benchmark in self._benchmarks}:
            raise PhaseError(f"the stored batch size of {min(sized)} cannot be sent there")
        our_code = _listing(embedded.PACKAGE, "*.py")
        self.key = " ".join(digest([our_code, self._facts(candidate)]) for candidate in candidates)
        name = f"{digest(request.config)}.{digest(self.key)}.tar"
        self.path = self._workspace.base.root / "outbox" / name

    def _facts(self, candidate: Candidate) -> object:
        """Return all that the bundle of one candidate depends on."""
        workspace, benchmark = candidate
        dirs = workspace.dirs(benchmark)
        code = workspace.code(benchmark)
        environment = workspace.environment(benchmark)
        return [
            workspace.secrets.hide(benchmark.as_stored()),
            code and code.digests(),
            environment and [venv.installed_packages(dirs.venv), venv.builds(dirs.venv)],
            [_listing(folder, "*") for folder in (dirs.data, dirs.extra)],
        ]

    def pack(self) -> None:
        self.path.parent.mkdir(exist_ok=True)
        with Lock(self._workspace.base.locks / "outbox.lock", self._workspace.progress) as lock:
            lock.take("the bundle for ssh")
            if not self.path.exists():
                for earlier in self.path.parent.glob(f"{self.path.name.partition('.')[0]}.*.tar"):
                    ownership.remove(earlier)
                pack(self._workspace, list(map(self._without_secrets, self._benchmarks)), self.path)

    def _without_secrets(self, benchmark: Benchmark) -> Benchmark:
        """Leave out secret variables. They travel with each part, so no warning is due."""
        hidden = self._workspace.secrets.hide(benchmark.env)
        plain = {name: value for name, value in benchmark.env.items() if hidden[name] == value}
        return benchmark if plain == benchmark.env else benchmark.model_copy(update={"env": plain})


def _listing(folder: Path, pattern: str) -> str:
    """Return a digest of the names, sizes and times of a folder's files."""
    files = {path: path.stat() for path in sorted(folder.rglob(pattern)) if path.is_file()}
    return digest([(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in files.items()])


def _require_success(status: int, what: str, host: Host, log: Path) -> None:
    if status:
        raise PhaseError(f"{what} failed on {host.name}: {last_words(log)}")


def install(host: Host, copy: Copy, outbox: Outbox, log: Path, stop: threading.Event) -> None:
    if copy.holds(outbox):
        return
    if not copy.has_python:
        raise PhaseError(f"{host.name} does not share the base, and has no python{HOST_PYTHON}")
    values = {"base": copy.base, "bundle": f"{copy.base}/{host.name}.tar", "key": outbox.key}
    names = "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items())
    receive = names + 'mkdir -p "$base" && cat >"$bundle"'
    status = run_script(host, receive, log, stop, data=outbox.path)
    _require_success(status, "sending the bundle", host, log)
    status = run_script(host, names + _INSTALL, log, stop)
    _require_success(status, "installing the bundle", host, log)
    copy.key = outbox.key


class RemotePart:
    """One part's folder on its host. It stays there until all of it has passed and been fetched."""

    def __init__(self, host: Host, copy: Copy, run: Path, manifest: Manifest, part: Part) -> None:
        self._host = host
        self._run = run
        self._manifest = manifest
        self._part = part
        self._log = log_path(run, part.name)
        self._folder = f"{copy.base}/parts/{digest([run.name, manifest.started, part.name])}"
        self.run = f"{self._folder}/{run.name}"

    def send(self, stop: threading.Event) -> None:
        """Send the plan, and what the part has measured so far in case the host has lost it."""
        plan = [MANIFEST, f"{OVER_SSH}/{saved.FILE}"]
        record = f"{OVER_SSH}/{self._part.name}.json"
        earlier = load_part(self._run, self._part.name)
        logs = [
            f"{job}.{kind}"
            for job in (earlier.jobs if earlier else ())
            for kind in ("data", "stdout", "stderr")
        ]
        with tempfile.NamedTemporaryFile() as file:
            with tarfile.open(file.name, "w") as archive:
                for name in (*plan, *logs, record):
                    if (self._run / name).exists():
                        archive.add(self._run / name, name)
            there = shlex.quote(self.run)
            # A host that still has the part's record takes only the plan.
            only = f"[[ -e {shlex.quote(record)} ]] && set -- {shlex.join(plan)}"
            script = f'mkdir -p {there} && cd {there} || exit; {only}; tar xmof - "$@"'
            status = run_script(self._host, script, self._log, stop, data=Path(file.name))
        _require_success(status, "sending the plan", self._host, self._log)

    def fetch(self) -> None:
        """Bring the results here. Not even an interrupt stops this, or they would be missing."""
        record = part_path(self._run, self._part.name).relative_to(self._run)
        with scratch_in(self._run) as scratch:
            names = self._download(scratch)
            # The part's record comes last, since it says that the rest is there.
            for name in sorted(names, key=lambda name: name == record):
                (self._run / name).parent.mkdir(parents=True, exist_ok=True)
                ownership.move(scratch / name, self._run / name)
        self._as_planned_here()

    def _download(self, folder: Path) -> list[Path]:
        """Unpack the results into a folder, and return their names.

        This process writes the files, since ssh does not say so when the disk is full.
        """
        reading, writing = os.pipe()
        with ThreadPoolExecutor(1) as pool:
            status = pool.submit(self._send_results, writing)
            with open(reading, "rb") as stream:
                try:
                    names, is_whole = self._unpack(stream, folder), True
                except tarfile.TarError:
                    names, is_whole = [], False
                while stream.read(2**16):  # tar would fail if its padding were left unread
                    pass
            _require_success(
                status.result() or not is_whole, "fetching the results", self._host, self._log
            )
        return names

    def _send_results(self, descriptor: int) -> int:
        script = (
            f"cd {shlex.quote(self.run)} && printf '\\n%s\\n' {shlex.quote(MARK)} && tar cf - ."
        )
        with open(descriptor, "wb") as pipe:
            return run_script(
                self._host, script, self._log, threading.Event(), output=pipe, data=Path(os.devnull)
            )

    def _unpack(self, stream: IO[bytes], folder: Path) -> list[Path]:
        for line in stream:
            if line == f"{MARK}\n".encode():
                break
        names = []
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                name = Path(member.name)
                was_sent = str(name) in (MANIFEST, f"{OVER_SSH}/{saved.FILE}")
                is_inside = not name.is_absolute() and ".." not in name.parts
                if was_sent or not is_inside or str(name).startswith("."):
                    continue
                if member.isfile() and (content := archive.extractfile(member)):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / name).open("wb") as file:
                        shutil.copyfileobj(content, file)
                    names.append(name)
        return names

    def _as_planned_here(self) -> None:
        """Give the fetched record the entries and requirements that were planned here.

        The bundle's suite has other paths and no indexes, which would pass for changes.
        """
        fetched = load_part(self._run, self._part.name)
        if not fetched:
            return
        for label, record in fetched.benchmarks.items():
            planned = self._manifest.benchmarks[label]
            fetched.benchmarks[label] = replace(
                record,
                entry=planned.entry,
                requirements=planned.requirements,
                constraints=planned.constraints,
                pins=planned.pins,
            )
        documents.save(part_path(self._run, self._part.name), fetched)

    def remove(self) -> None:
        with suppress(PhaseError):
            script = f"rm -rf -- {shlex.quote(self._folder)}"
            run_script(self._host, script, self._log, threading.Event(), data=Path(os.devnull))
