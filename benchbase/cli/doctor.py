"""Check the suite, the base, the tools, the devices and what makes results noisy. Changes nothing."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options
from benchbase.cli.options import asked_of, context_of

EXAMPLE = "bench doctor --config suite.yaml"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_suite(parser)
    options.add_output(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.doctor import doctor
    from benchbase.cli.output import show
    from benchbase.views.cells import badge
    from benchbase.views.document import Table, listing

    checks, exit_code = doctor(context_of(arguments), asked_of(arguments))
    rows = [[check.check, badge(check.status), check.detail] for check in checks]
    table = Table(["check", "status", "detail"], rows)
    show(arguments, lambda: listing("Doctor", table), lambda: {"checks": checks})
    return exit_code
