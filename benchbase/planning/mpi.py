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
    """`version` is the line in which mpirun gives its version. Hydra's does not name it."""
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
        """Open MPI splits the agent's path at spaces, and its daemons must stay in their sessions."""
        if not self.others:
            return {}
        return {
            "PATH": f"{env.get('PATH', os.defpath)}:{self.agent.parent}",
            **dict.fromkeys(["OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"], self.agent.name),
            **dict.fromkeys(
                ["OMPI_MCA_plm_rsh_no_tree_spawn", "PRTE_MCA_plm_ssh_no_tree_spawn"], "1"
            ),
            "OMPI_MCA_orte_leave_session_attached": "1",
            "PRTE_MCA_prte_leave_session_attached": "1",
        }

    def _hosts(self) -> str:
        return ",".join(f"{host}:{self.per_node}" for host in ("localhost", *self.others))

    def _ranks(self, argv: Sequence[str]) -> list[str]:
        return [*self.settings.flags, *_as_a_rank(argv)]

    def open_mpi(self, argv: Sequence[str], variables: Sequence[str]) -> list[str]:
        """It passes on only the `variables` that it is told of."""
        options = ["-np", str(self.nodes * self.per_node)]
        if not any(
            flag.lstrip("-").startswith(("map-by", "rankfile", "rf"))
            for flag in self.settings.flags
        ):
            # It counts only whole cores as room. A job with more ranks than CPUs gets a warning.
            options += ["--map-by", f"ppr:{self.per_node}:node:OVERSUBSCRIBE"]
        options += ["--bind-to", self.bind] if self.bind else []
        options += ["--host", self._hosts()] if self.others else []
        options += [word for name in variables for word in ("-x", name)]
        # It ends before its agents have brought the last records, and the pipe waits for them.
        patient = ["bash", "-o", "pipefail", "-c", '"$@" | cat', "mpirun"] if self.others else []
        return [*patient, "mpirun", *options, *self._ranks(argv)]

    def hydra(self, argv: Sequence[str]) -> list[str]:
        """The mpirun of MPICH, MVAPICH and Intel MPI."""
        options = ["-np", str(self.nodes * self.per_node), "-ppn", str(self.per_node)]
        options += ["-bind-to", self.bind] if self.bind else []
        if self.others:
            hosts = self._hosts().replace(
                "localhost", os.uname().nodename, 1
            )  # the others call back
            options += ["-hosts", hosts, "-launcher", "ssh", "-launcher-exec", str(self.agent)]
        return ["mpirun", *options, *self._ranks(argv)]

    def srun(self, argv: Sequence[str], cpus_per_task: str | None) -> list[str]:
        flags = [f"--cpu-bind={_IN_SRUN.get(self.bind, self.bind)}"] if self.bind else []
        flags += self.settings.flags
        task = _as_a_rank(argv, _NEEDS_PMI)
        # bash, since sh drops exported functions.
        return srun_step(task, self.nodes, self.per_node, cpus_per_task, flags, shell="bash")
