"""The command line that starts a program's ranks through mpirun or srun."""

import os
import re
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path

from benchbase.core.records import Struct
from benchbase.planning.wrappers import REPORT_RANK, srun_step
from benchbase.suite.programs import Mpi

# Each rank says where it landed, and gets a spool file, since no descriptor crosses a launcher.
_AS_A_RANK = (
    "n=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-${PMIX_RANK:-$SLURM_PROCID}}}; "
    'exec {DATA_FD}>>"$BENCHBASE_SPOOL/$n.$$.jsonl"; '
    f'{REPORT_RANK} >&$DATA_FD; export DATA_FD RANK=$n; exec "$@"'
)
# Without PMI, each rank of an MPI program takes itself for the whole job, and succeeds.
# Every rank checks, since one that went on could fail first and have the others killed unheard.
_NEEDS_PMI = (
    'if [[ -z ${!PMI*} && $SLURM_NTASKS != 1 ]] && ldd "$(command -v "$1")" 2>&1 | grep -q libmpi; '
    "then echo 'srun gave these ranks no PMI' >&2; exit 1; fi; "
)
_IN_SRUN = {"hwthread": "threads", "core": "cores", "numa": "ldoms", "socket": "sockets"}


class Family(Enum):
    """MPIs whose libraries and launchers can work with each other."""

    OPEN_MPI = "Open MPI"
    MPICH = "MPICH"  # also MVAPICH and Intel MPI


def family_of_launcher(version: str) -> Family | None:
    """Return the family of an mpirun by the line that gives its version. Hydra's has no name."""
    if re.search("Open ?(MPI|RTE)|Spectrum", version):
        return Family.OPEN_MPI
    return Family.MPICH if re.search("HYDRA|MPICH|Intel|^Version: ", version) else None


def _as_a_rank(argv: Sequence[str], check: str = "") -> list[str]:
    return ["bash", "-c", check + _AS_A_RANK, "rank", *argv]


class MpiCall(Struct, frozen=True):
    settings: Mpi
    nodes: int
    per_node: int
    bind: str | None
    others: Sequence[str] = ()  # hosts that mpirun has to be told of, and reaches through the agent
    agent: Path = Path()

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that make Open MPI reach the other hosts through the agent.

        It splits the agent's path at spaces, and its daemons must stay in their sessions.
        """
        if not self.others:
            return {}
        return {
            "PATH": f"{env.get('PATH', os.defpath)}:{self.agent.parent}",
            "OMPI_MCA_plm_rsh_agent": self.agent.name,
            "PRTE_MCA_plm_ssh_agent": self.agent.name,
            "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
            "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
            "OMPI_MCA_orte_leave_session_attached": "1",
            "PRTE_MCA_prte_leave_session_attached": "1",
        }

    def _hosts(self) -> str:
        return ",".join(f"{host}:{self.per_node}" for host in ("localhost", *self.others))

    def _ranks(self, argv: Sequence[str]) -> list[str]:
        return [*self.settings.flags, *_as_a_rank(argv)]

    def open_mpi(self, argv: Sequence[str], variables: Sequence[str]) -> list[str]:
        """Return the command for Open MPI, which passes on only the `variables` that it is told of."""
        options = ["-np", str(self.nodes * self.per_node)]
        flags = [flag.lstrip("-") for flag in self.settings.flags]
        if not any(flag.startswith(("map-by", "rankfile", "rf")) for flag in flags):
            # It counts only whole cores as room. A job with more ranks than CPUs gets a warning.
            options += ["--map-by", f"ppr:{self.per_node}:node:OVERSUBSCRIBE"]
        if self.bind:
            options += ["--bind-to", self.bind]
        if self.others:
            options += ["--host", self._hosts()]
        for name in variables:
            options += ["-x", name]
        command = ["mpirun", *options, *self._ranks(argv)]
        if not self.others:
            return command
        # It ends before its agents have brought the last records, and the pipe waits for them.
        return ["bash", "-o", "pipefail", "-c", '"$@" | cat', "mpirun", *command]

    def hydra(self, argv: Sequence[str]) -> list[str]:
        """Return the command for the mpirun of MPICH, MVAPICH and Intel MPI."""
        options = ["-np", str(self.nodes * self.per_node), "-ppn", str(self.per_node)]
        if self.bind:
            options += ["-bind-to", self.bind]
        if self.others:
            # The others call back to the first host, so it needs its real name.
            hosts = self._hosts().replace("localhost", os.uname().nodename, 1)
            options += ["-hosts", hosts, "-launcher", "ssh", "-launcher-exec", str(self.agent)]
        return ["mpirun", *options, *self._ranks(argv)]

    def srun(self, argv: Sequence[str], cpus_per_task: str | None) -> list[str]:
        flags = [f"--cpu-bind={_IN_SRUN.get(self.bind, self.bind)}"] if self.bind else []
        flags += self.settings.flags
        task = _as_a_rank(argv, _NEEDS_PMI)
        # bash, since sh drops exported functions.
        return srun_step(
            task, self.nodes, self.per_node, cpus=cpus_per_task, flags=flags, shell="bash"
        )
