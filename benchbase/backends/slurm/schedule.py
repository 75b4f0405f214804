"""A nightly that keeps itself in Slurm's queue."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from benchbase.backends.slurm import allocations, sizing
from benchbase.backends.slurm.submit import plan, submit_script
from benchbase.core import ownership
from benchbase.core.files import digest, replace_file
from benchbase.engine.workspace import Candidate
from benchbase.execution import slurm
from benchbase.store.request import Request


class Schedule:
    """The Slurm job that runs one base's nightly, and submits itself for the next night."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._script = folder / "nightly.sbatch"
        self.job_name = f"bench-nightly-{digest(str(folder))[:8]}"

    def script(
        self, at: str, candidates: Sequence[Candidate], request: Request, words: Sequence[str]
    ) -> tuple[list[str], str]:
        """Return sbatch's options, and the script that runs `bench` with these words."""
        parts = plan(candidates, request, estimate=False).parts
        command = [sys.executable, "-m", "benchbase", *words]
        options = parts[0].options
        # One allocation runs in place. Otherwise a small job submits the parts and waits for them.
        if len(parts) == 1 and not request.each_node:
            command.append("--in-place")
        else:
            options = sizing.coordinator_options(parts)
            if request.each_node and "--exclusive" in parts[0].options:
                candidates[0].workspace.progress.warn(
                    "The nightly's own job holds a core of one node, which then can never be had "
                    "exclusively. Leave out `exclusive`, or start the nightly from cron."
                )
        timed = [f"--begin={at}", "--dependency=singleton", *options]
        all_options = allocations.job_options(self.job_name, self._folder, "nightly.log", timed)
        again = shlex.join(["sbatch", *all_options, str(self._script)])
        queued = shlex.join(["squeue", "-h", "-t", "PENDING", f"--name={self.job_name}"])
        body = [
            f"[[ -f {shlex.quote(str(self._script))} ]] || exit 0  # it was cancelled",
            "# Tomorrow comes first, so that nothing that goes wrong tonight can stop it.",
            "for attempt in {1..30}; do",
            f"    [[ $({queued}) ]] || {again} && break",
            "    sleep 30",
            "done",
            f"cd {shlex.quote(str(Path.cwd()))} && exec {shlex.join(command)}",
        ]
        return all_options, allocations.batch_script(all_options, body)

    def start(self, options: Sequence[str], script: str) -> str:
        """Submit the script in place of this base's earlier schedule, and return the job's id."""
        ownership.require_ours(self._script)
        earlier = [job_id for job_id, job in self.jobs().items() if job.state == "PENDING"]
        self._folder.mkdir(parents=True, exist_ok=True)
        job_id = submit_script(script, options, {})
        replace_file(self._script, script)
        slurm.cancel(earlier)
        return job_id

    @property
    def exists(self) -> bool:
        return self._script.exists() and ownership.is_ours(self._script)

    def jobs(self) -> dict[str, slurm.JobState]:
        return {
            job_id: job
            for job_id, job in slurm.queue(self.job_name).items()
            if job.state in ("PENDING", "RUNNING", "SUSPENDED")
        }

    def cancel(self) -> None:
        if self.exists:
            ownership.remove(self._script)
        slurm.cancel(list(self.jobs()))
