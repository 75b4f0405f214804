"""Runs on hosts that have no scheduler, through ssh sessions that this process holds."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchbase.analysis.results import BenchmarkResult
from benchbase.backends import each_node
from benchbase.backends.backend import Batch
from benchbase.backends.batches import measure_as_a_run
from benchbase.backends.each_node import NodeGroup
from benchbase.backends.resuming import parts_to_redo
from benchbase.backends.ssh.dispatch import Dispatcher
from benchbase.backends.ssh.hosts import ask_all, hosts_of
from benchbase.core import interrupts
from benchbase.core.cuda import needs_cuda12
from benchbase.core.errors import BenchError
from benchbase.core.hosts import Host
from benchbase.core.machine import Device, Machine
from benchbase.core.records import replace
from benchbase.core.verdicts import cut_off
from benchbase.engine.run import held_run
from benchbase.engine.runner import Runner
from benchbase.engine.setup import set_up_all
from benchbase.engine.stored_plan import add_to_manifest
from benchbase.engine.workspace import Candidate
from benchbase.execution import ssh
from benchbase.store.base import Context
from benchbase.store.manifest import Part, Parts, State, new_manifest
from benchbase.store.parts import OVER_SSH, joined, load_part
from benchbase.store.request import Request
from benchbase.store.writer import RunWriter
from benchbase.suite.site import load_site
from benchbase.suite.system import System, load_system

_ARCH = """say arch $([[ -e /dev/nvidiactl ]] && echo cuda || { [[ -e /dev/kfd ]] && echo rocm; })
for fact in driver_version compute_cap; do
    say $fact $(nvidia-smi --query-gpu=$fact --format=csv,noheader 2>&1 | grep -x '[0-9.]*' | sort -V)
done"""
Problems = Mapping[str, str | None]  # why a host cannot be used


class Ssh:
    is_this_machine = False
    pairs_in_a_batch = 1

    def adapted(self, candidates: Sequence[Candidate], request: Request) -> Request:
        """Check the request, and choose packages for the hosts' GPUs, whatever this machine has."""
        if request.slurm or request.array:
            raise BenchError("Those options are for Slurm. Leave them out, or use --on slurm.")
        ssh.require_client()
        home = candidates[0].workspace
        hosts = _hosts(candidates, request)
        ssh.address_of(hosts[0])  # a mistake in the options would pass for a lost host
        _planned(candidates, request, dict.fromkeys(host.name for host in hosts), {})
        benchmarks = [candidate.benchmark for candidate in candidates]
        each_node.warn_of_idle_nodes(benchmarks, request, home.progress)
        is_stated = request.variant or request.arch or benchmarks[0].system.arch
        if is_stated or not any(
            workspace.has_python(benchmark) for workspace, benchmark in candidates
        ):
            return request
        at_once = load_site(request.site).ssh.at_once
        used = hosts if request.each_node else hosts[:1]
        answers = [reply for reply in ask_all(used, _ARCH, at_once) if isinstance(reply, dict)]
        kinds = Counter(answer["arch"] or "cpu" for answer in answers)
        if len(kinds) > 1:
            counts = " and ".join(f"{count} {kind}" for kind, count in kinds.most_common())
            home.progress.warn(f"The hosts are {counts}. All get the packages for the first kind.")
        arch = max(kinds, key=kinds.__getitem__, default=None)
        cuda12 = any(needs_cuda12(_machine(answer)) for answer in answers)
        return replace(request, arch=arch, cuda12=cuda12)

    def preview(
        self, candidates: Sequence[Candidate], request: Request, path: Path
    ) -> dict[str, Any]:
        hosts = {host.name: host for host in _hosts(candidates, request)}
        parts, _, span = _planned(candidates, request, dict.fromkeys(hosts), {})
        scripts = [
            f"# {', '.join(part.benchmarks)} on {' and '.join(part.nodes or span)}\n"
            + shlex.join(ssh.command_line(hosts[part.node or span[0]]))
            for part in parts
        ]
        return {"scripts": candidates[0].workspace.secrets.hide(scripts)}

    def run(
        self, candidates: Sequence[Candidate], request: Request, path: Path, detach: bool = False
    ) -> None:
        if detach:
            raise BenchError("A run over ssh lasts as long as this command. Start it with nohup.")
        home = candidates[0].workspace
        hosts = _hosts(candidates, request)
        fresh = None
        if not path.exists():
            # It starts with its whole plan, so that it can be resumed from the first moment.
            fresh = new_manifest(path.name, request, Machine())
            no_problems = dict.fromkeys(host.name for host in hosts)
            parts, _, _ = _planned(candidates, request, no_problems, {})
            fresh.ssh = Parts({part.name: part for part in parts})
            add_to_manifest(fresh, candidates, [])
        with held_run(home, path, fresh) as writer:
            (path / OVER_SSH).mkdir(exist_ok=True)
            try:
                self._carry_out(candidates, request, writer, hosts, is_new=bool(fresh))
            finally:
                with interrupts.deferred(), suppress(OSError):
                    for part in writer.manifest.parts.values():
                        if part.is_open:
                            part.verdict = cut_off("never started")
                    writer.manifest = joined(path, writer.manifest, home.progress.warn)
                    writer.finish(writer.manifest.state)

    def _carry_out(
        self,
        candidates: Sequence[Candidate],
        request: Request,
        writer: RunWriter,
        hosts: Sequence[Host],
        is_new: bool,
    ) -> None:
        manifest = writer.manifest
        dispatcher = Dispatcher(candidates, request, writer, hosts, load_site(request.site).ssh)
        stored = {} if is_new else manifest.parts
        begun = None if request.each_node else load_part(writer.path, "a0")
        if begun and begun.machine.host != hosts[0].name:
            raise BenchError(
                f"Cannot resume {writer.path.name} elsewhere: it began on {begun.machine.host}."
            )
        parts, groups, span = _planned(candidates, request, dispatcher.survey(), stored)
        if is_new:
            manifest.ssh = Parts({part.name: part for part in parts})
        else:
            parts = parts_to_redo(candidates, request, writer.path, manifest, parts)
        manifest.state = State.RUNNING
        is_needed = request.setup == "login" and any(part.is_open for part in parts)
        dispatcher.save_suite(set_up_all(candidates) if is_needed else {})
        dispatcher.run(parts, span)
        for further in each_node.further_rounds(groups, request, writer.path):
            dispatcher.run(further)

    def measure(
        self, runner: Runner, request: Request, batch: Batch
    ) -> tuple[list[BenchmarkResult], Machine]:
        return measure_as_a_run(self, runner, request, batch)

    def refresh(self, context: Context, path: Path) -> dict[str, Part]:
        return {}  # the process that holds its sessions keeps the record

    def cancel(self, context: Context, path: Path) -> bool:
        raise BenchError(f"{path.name} is not a Slurm run. Stop a run over ssh with Ctrl-C.")


def _machine(answer: Mapping[str, str]) -> Machine:
    """Return a host's answer as a machine that has only its oldest GPU."""
    gpu = Device(0, "", "GPU", None, "", answer.get("compute_cap"))
    return Machine(arch=answer["arch"], driver=answer.get("driver_version"), devices=(gpu,))


def _hosts(candidates: Sequence[Candidate], request: Request) -> list[Host]:
    system = load_system(request.system, candidates[0].workspace.progress.warn)
    return hosts_of(request, system or System(), load_site(request.site).ssh)


def _planned(
    candidates: Sequence[Candidate],
    request: Request,
    problems: Problems,
    stored: Mapping[str, Part],
) -> tuple[list[Part], list[NodeGroup], list[str]]:
    """Return the parts, the groups of --each-node, and the hosts of a run without that flag.

    Such a run has a single part, which names no node.
    """
    benchmarks = [candidate.benchmark for candidate in candidates]
    if not request.each_node:
        part = Part("a0", [], [benchmark.label for benchmark in benchmarks])
        span = list(problems)[: max(benchmark.nodes for benchmark in benchmarks)]
        if problem := next(filter(None, map(problems.get, span)), None):
            part.verdict = each_node.did_not_run(problem)
        return [part], [], span
    each_node.refuse_spanning(benchmarks)
    alone = [benchmark for benchmark in benchmarks if not benchmark.in_pairs]
    in_pairs = [[benchmark] for benchmark in benchmarks if benchmark.in_pairs]
    groups = [
        NodeGroup(f"a{number}", members, problems)
        for number, members in enumerate([alone, *in_pairs])
        if members
    ]
    return each_node.planned_parts(groups, request, stored), groups, []
