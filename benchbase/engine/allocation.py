"""The machines that this process may use, on Slurm or over ssh."""

import os

from benchbase.core.caches import once_a_command
from benchbase.core.hostlists import expand
from benchbase.core.hosts import hosts_of_this_part
from benchbase.core.machine import Machine
from benchbase.core.records import replace
from benchbase.execution import slurm
from benchbase.suite.model import Benchmark


def node_names() -> list[str]:
    """In the order of their ranks."""
    if hosts := hosts_of_this_part():
        return [host.name for host in hosts]
    return expand(listed) if (listed := os.environ.get("SLURM_JOB_NODELIST")) else []


@once_a_command
def address(rank: int) -> str:
    hosts = hosts_of_this_part()
    return hosts[rank].address if hosts else slurm.about_node(node_names()[rank])[0]


def with_features(machine: Machine, benchmark: Benchmark) -> Machine:
    """Asking costs Slurm's controller a call from every node, so it is done only where it matters."""
    types = (one for expected in benchmark.expect.values() for one in expected.by_node)
    if machine.features or not machine.partition or not any(one.feature for one in types):
        return machine
    return replace(machine, features=slurm.about_node(machine.host)[1])
