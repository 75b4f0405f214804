"""Run the suite's benchmarks, after any install and prepare that is missing or stale."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options, report
from benchbase.cli.options import add_switch, asked_of, context_of

EXAMPLE = "bench run --select matmul --repeat 5\nbench run --on slurm --account lab --gpus 4"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_suite(parser)
    options.add_run_name(parser)
    options.add_measuring(parser)
    options.add_profile(parser, "also sample each in an extra job; with torch, trace operators too")
    help = "finish a run (default: the one of --run, or the latest)"
    parser.add_argument("--resume", metavar="RUN", nargs="?", const="", help=help)
    help = "test again only what `bench nodes` finds at fault in a run (default: the latest)"
    options.group(parser, options.SLURM).add_argument(
        "--retest", metavar="RUN", nargs="?", const="", help=help
    )
    options.add_dry_run(parser)
    options.add_output(parser, report.FORMATS)
    help = "exit 1 on any skip, even of an entry with may_skip"
    add_switch(options.group(parser, options.MEASURING), "--fail-on-skip", help)
    options.add_cluster(parser, can_spread=True)
    help = "return at once; follow it with `bench status`"
    add_switch(options.group(parser, options.SLURM), "--detach", help)


def execute(arguments: Namespace) -> int:
    from benchbase.api.run import dry_run, run
    from benchbase.cli.output import exit_status, format_of, say
    from benchbase.cli.reports import show_reports
    from benchbase.views.plans import dry_run_lines

    format_of(arguments)
    context, asked = context_of(arguments), asked_of(arguments)
    if arguments.retest is not None:
        from benchbase.api.nodes import retest

        if not (again := retest(context, asked, arguments.retest)):
            say(
                arguments,
                ["No node or link is bad or in doubt, so nothing is tested again."],
                {"run": None},
            )
            return 0
        asked = again
    subject = context, asked, arguments.run, arguments.resume
    if arguments.dry_run:
        say(arguments, dry_run_lines(plan := dry_run(*subject)), plan)
        return 0
    summary = run(*subject, arguments.detach, arguments.fail_on_skip)
    if arguments.detach:
        name, path = summary.stored.name, str(summary.stored.path)
        line = (
            f"{name} is on Slurm. Follow it with `bench status`, and read it with `bench report`."
        )
        say(arguments, [line], {"run": name, "path": path, "complete": False})
        return 0
    show_reports(arguments, [summary])
    advice = "If that is meant, --exclude it, or give its entry `may_skip: true` and no limit here."
    return exit_status(arguments, [summary.gate], advice)
