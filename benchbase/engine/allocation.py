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
    """Return the names of the allocation's nodes, in the order of their ranks."""
    if hosts := hosts_of_this_part():
        return [host.name for host in hosts]
    hostlist = os.environ.get("SLURM_JOB_NODELIST")
    return expand(hostlist) if hostlist else []


@once_a_command
def address(rank: int) -> str:
    """Return the address at which the other nodes reach the node of this rank."""
    hosts = hosts_of_this_part()
    return hosts[rank].address if hosts else slurm.about_node(node_names()[rank])[0]


def with_features(machine: Machine, benchmark: Benchmark) -> Machine:
    """Return the machine with its Slurm features, if an expectation of the benchmark names one.

    Asking costs Slurm's controller a call from every node, so it is done only where it matters.
    """
    if machine.features or not machine.partition:
        return machine
    for expectation in benchmark.expect.values():
        if any(limits.feature for limits in expectation.by_node):
            return replace(machine, features=slurm.about_node(machine.host)[1])
    return machine
