"""Check the suite, the base, the tools, the devices and what makes results noisy. Changes nothing."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options

EXAMPLE = "bench doctor --config suite.yaml"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_suite(parser)
    options.add_output(parser)


def execute(arguments: Namespace) -> int:
    from dataclasses import asdict

    from benchbase.api import doctor
    from benchbase.cli.context import open_workspace, request_of
    from benchbase.cli.output import base_of, show
    from benchbase.core.errors import BenchError
    from benchbase.hardware.inventory import detect
    from benchbase.views.page import Page

    findings = [
        *doctor.check_machine(detect()),
        *doctor.check_base(base_of(arguments)),
        *doctor.check_own_tools(),
    ]
    exit_code = 0
    try:
        findings += doctor.check_suite(*open_workspace(arguments, request_of(arguments)))
    except BenchError as error:
        findings.append(doctor.Finding("suite", "error", arguments.secrets.hide(str(error))))
        exit_code = error.exit_code
    rows = [[finding.check, finding.status, finding.detail] for finding in findings]
    show(
        arguments,
        lambda: [Page(["check", "status", "detail"], rows)],
        lambda: {"checks": list(map(asdict, findings))},
    )
    return exit_code or int(any(finding.status == "error" for finding in findings))
