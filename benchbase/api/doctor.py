"""Checking the machine, the base and the suite."""

from benchbase.core.errors import BenchError
from benchbase.doctor.base import check_base
from benchbase.doctor.check import Check
from benchbase.doctor.machine import check_machine, check_own_tools
from benchbase.doctor.stored import check_stored
from benchbase.doctor.suite import check_suite
from benchbase.engine.opening import open_workspace, request_of
from benchbase.hardware.inventory import detect
from benchbase.store.base import Context
from benchbase.store.request import RunOptions


def doctor(context: Context, options: RunOptions) -> tuple[list[Check], BenchError | None]:
    """Return every check, and the error that kept the suite from being checked, if one did."""
    checks = [*check_machine(detect()), *check_base(context.base), *check_own_tools()]
    checks += check_stored(context)
    try:
        workspace, selected = open_workspace(context, request_of(context, options))
        checks += check_suite(workspace, selected)
    except BenchError as error:
        return [*checks, Check("suite", "error", str(error))], error
    return checks, None
