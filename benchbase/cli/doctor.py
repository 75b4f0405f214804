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
    from benchbase.views.page import Page

    findings, exit_code = doctor(context_of(arguments), asked_of(arguments))
    page = Page(["check", "status", "detail"], [[f.check, f.status, f.detail] for f in findings])
    show(arguments, lambda: [page], lambda: {"checks": findings})
    return exit_code
