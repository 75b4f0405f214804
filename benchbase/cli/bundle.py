"""Pack a suite's code, wheels and prepared data, and benchbase itself, into one tar file.

It installs and prepares here first. `bench install --from FILE` sets it up on a machine that has
the same kind of processor and the same version of Python, and needs no network.
"""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchbase.cli import flags
from benchbase.cli.flags import context_of, run_options_of
from benchbase.core.text import counted

USAGE = "--output FILE [options]"
EXAMPLE = "bench bundle --config standard --variant cuda --output suite.tar"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        metavar="FILE",
        type=Path,
        required=True,
        help="the bundle; a name that ends in .gz or .tgz is compressed",
    )
    flags.add_suite(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.bundle import bundle
    from benchbase.store.bundle import OWN_WHEELS

    packed = bundle(context_of(arguments), run_options_of(arguments), arguments.output)
    name = shlex.quote(packed.path.name)
    contents = counted(packed.benchmarks, "benchmark")
    size = f"{packed.size_bytes / 1e6:,.0f} MB"
    print(f"Wrote {packed.path} ({size}), with {contents}. On the other machine:")
    print(f"  tar xf {name} {OWN_WHEELS} && sh {OWN_WHEELS}/install.sh tools")
    print(f"  tools/bin/bench install --from {name}")
    return 0
