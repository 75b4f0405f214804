"""Launchers. Each wraps a command line in another, from the inside out."""

import os
from collections.abc import Collection, Sequence

from benchbase.core.records import Struct
from benchbase.planning.trials import Slot

_CPU_RANKS = 2
# Shell code that prints the record of where rank $n landed.
REPORT_RANK = (
    """printf '{"$event": "rank", "$data": {"rank": %d, "host": "%s"}}\\n'"""
    ' "$n" "${BENCHBASE_NODE:-${SLURMD_NODENAME:-$(uname -n)}}"'
)


class Ranks(Struct, frozen=True):
    per_node: int
    nodes: int = 1
    address: str = "127.0.0.1"  # of the allocation's first node, to which `srun` gives node rank 0
    port: int = 0


def rank_count(slot: Slot) -> int:
    return len(slot.devices) or _CPU_RANKS


def bound(argv: list[str], cpus_by_rank: Sequence[Collection[int]]) -> list[str]:
    """Return a command that runs each rank on its CPUs.

    Memory follows, since Linux takes it from the NUMA node on which a thread runs.
    """
    lists = [",".join(map(str, sorted(cpus))) for cpus in cpus_by_rank]
    if len(set(lists)) == 1:
        return ["taskset", "--cpu-list", lists[0], *argv]
    cases = " ".join(f"{rank}) cpus={cpus};;" for rank, cpus in enumerate(lists))
    script = f'case $LOCAL_RANK in {cases} esac; exec taskset --cpu-list "$cpus" "$@"'
    return ["sh", "-c", script, "sh", *argv]


def torchrun_options(ranks: Ranks) -> list[str]:
    if ranks.nodes == 1:  # --standalone picks a free port
        return [
            "--standalone",
            f"--local-addr={ranks.address}",
            f"--nproc-per-node={ranks.per_node}",
        ]
    return [
        f"--nnodes={ranks.nodes}",
        f"--nproc-per-node={ranks.per_node}",
        f"--master-addr={ranks.address}",
        f"--master-port={ranks.port}",
    ]


def torchrun(argv: list[str], python: str, ranks: Ranks, options: Sequence[str] = ()) -> list[str]:
    # `--` keeps torchrun from reading the script's options.
    launcher = [python, "-m", "torch.distributed.run", *options, *torchrun_options(ranks)]
    return [*launcher, "--no-python", "--", *argv]


def accelerate(argv: list[str], python: str, ranks: Ranks, options: Sequence[str]) -> list[str]:
    placement = [
        f"--num_machines={ranks.nodes}",
        f"--num_processes={ranks.nodes * ranks.per_node}",
        f"--main_process_ip={ranks.address}",
        f"--main_process_port={ranks.port}",
    ]
    program = argv[1:] if argv[0] == python else ["--no_python", *argv]
    words = [*options, *placement, *program]
    if ranks.nodes == 1:
        return ["accelerate", "launch", "--machine_rank=0", *words]
    return ["sh", "-c", 'exec accelerate launch --machine_rank=$PET_NODE_RANK "$@"', "sh", *words]


def srun_step(
    task: Sequence[str],
    nodes: int,
    per_node: int,
    *,
    cpus: str | None,
    flags: Sequence[str],
    shell: str = "sh",
) -> list[str]:
    """Return the command of one step of srun, in which the first task to fail stops the rest."""
    options = [
        f"--nodes={nodes}",
        f"--ntasks={nodes * per_node}",
        f"--ntasks-per-node={per_node}",
        "--kill-on-bad-exit=1",
        "--export=ALL",  # a job submitted with SBATCH_EXPORT=NONE passes nothing on by itself
    ]
    if cpus:  # some releases do not inherit it
        options.append(f"--cpus-per-task={cpus}")
    # Once a task dies of SIGTERM, srun drops output under way, such as why another one failed.
    # This shell outlives the signal, which Slurm sends to its children too.
    survivor = [shell, "-c", 'trap : TERM; "$@"; exit $?', shell]
    return ["srun", *options, *flags, *survivor, *task]


def srun(argv: list[str], nodes: int, cpus: str | None) -> list[str]:
    """Return a command that runs one task on each node. Each line of output names its node."""
    task = as_a_node(argv, "SLURM_PROCID")
    return srun_step(task, nodes, per_node=1, cpus=cpus, flags=["--label"])


def as_a_node(argv: Sequence[str], rank_variable: str) -> list[str]:
    """Return a command that first reports its node, and tells torchrun that node's rank."""
    report = f'n=${rank_variable}; {REPORT_RANK} >>"$BENCHBASE_SPOOL/$n.node.jsonl"'
    return ["sh", "-c", f'{report}; PET_NODE_RANK=$n exec "$@"', "sh", *argv]


class Contained(Struct, frozen=True):
    argv: list[str]
    env: dict[str, str]  # to add for the runtime
    cleanup: tuple[str, ...] = ()


class ContainerCall(Struct, frozen=True):
    runtime: str
    image: str
    binds: list[str]
    cwd: str
    env: dict[str, str]  # what must reach the program, whatever the image sets
    path_prefix: str | None
    arch: str
    name: str
    inherited: Sequence[str]  # the caller's variables that should reach it
    groups: Sequence[int] = ()  # that own the GPUs' files; the image may lack their names

    def wrap(self, argv: list[str]) -> Contained:
        return self._docker(argv) if self.runtime in ("docker", "podman") else self._apptainer(argv)

    def _apptainer(self, argv: list[str]) -> Contained:
        # --no-eval: otherwise the values of variables pass through a shell.
        options = ["--no-eval", "--pwd", self.cwd, *(f"--bind={bind}" for bind in self.binds)]
        options += {"cuda": ["--nv"], "rocm": ["--rocm"]}.get(self.arch, [])
        env = dict(self.env)
        if self.path_prefix:
            env["PREPEND_PATH"] = self.path_prefix
        prefixed = {f"{self.runtime.upper()}ENV_{name}": value for name, value in env.items()}
        return Contained([self.runtime, "exec", *options, self.image, *argv], prefixed)

    def _docker(self, argv: list[str]) -> Contained:
        is_podman = self.runtime == "podman"
        options = [
            "--rm",
            "--init",
            f"--name={self.name}",
            "--network=host",
            "--ipc=host",
            f"--workdir={self.cwd}",
        ]
        options.append("--userns=keep-id" if is_podman else f"--user={os.getuid()}:{os.getgid()}")
        if self.arch == "cuda":
            options.append("--device=nvidia.com/gpu=all" if is_podman else "--gpus=all")
        elif self.arch == "rocm":
            groups = ["keep-groups"] if is_podman else ["video", *self.groups]
            options += ["--device=/dev/kfd", "--device=/dev/dri"]
            options += [f"--group-add={group}" for group in groups]
        for bind in self.binds:
            options.append(f"--volume={bind}" if ":" in bind else f"--volume={bind}:{bind}")
        # Only their names are given, so that the values stay off the command line.
        variables = dict.fromkeys([*self.env, *self.inherited, "PET_NODE_RANK"])
        options += [f"--env={name}" for name in variables]
        if self.path_prefix:
            argv = ["sh", "-c", 'PATH="$0:$PATH" exec "$@"', self.path_prefix, *argv]
        # The container can outlive its client.
        cleanup = (self.runtime, "rm", "--force", self.name)
        return Contained(
            [self.runtime, "run", *options, self.image, *argv], env={}, cleanup=cleanup
        )
