"""Check the suite, the base, the tools, the devices and what makes results noisy. Changes nothing."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import flags
from benchbase.cli.flags import context_of, run_options_of

EXAMPLE = "bench doctor --config suite.yaml"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_suite(parser)
    flags.add_output(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.doctor import doctor
    from benchbase.cli.output import show
    from benchbase.views.cells import badge
    from benchbase.views.document import Table, listing

    checks, suite_error = doctor(context_of(arguments), run_options_of(arguments))
    rows = [[check.check, badge(check.status), check.detail] for check in checks]
    table = Table(["check", "status", "detail"], rows)
    show(arguments, lambda: listing("Doctor", table), lambda: {"checks": checks})
    if suite_error:
        return suite_error.exit_code
    return 1 if any(check.status == "error" for check in checks) else 0
