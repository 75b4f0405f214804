"""Run the suite's benchmarks, after any install and prepare that is missing or stale."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import flags, report
from benchbase.cli.flags import add_switch, context_of, run_options_of
from benchbase.cli.tasks import ON_A_CLUSTER, SUITE_IN_DETAIL, TO_A_PRECISION

EXAMPLE = "bench run --select matmul --repeat 5\nbench run --on slurm --account lab --gpus 4"
TASKS = (TO_A_PRECISION, SUITE_IN_DETAIL, ON_A_CLUSTER)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_suite(parser)
    flags.add_run_name(parser)
    flags.add_measuring(parser)
    flags.add_profile(parser, "also sample each in an extra job; with torch, trace operators too")
    parser.add_argument(
        "--resume",
        metavar="RUN",
        nargs="?",
        const="",
        help="finish a run (default: the one of --run, or the latest)",
    )
    flags.group(parser, flags.CLUSTER).add_argument(
        "--retest",
        metavar="RUN",
        nargs="?",
        const="",
        help="test again only what `bench nodes` finds at fault in a run (default: the latest)",
    )
    flags.add_dry_run(parser)
    flags.add_output(parser, report.FORMATS)
    add_switch(
        flags.group(parser, flags.MEASURING),
        "--fail-on-skip",
        "exit 1 on any skip, even of an entry with may_skip",
    )
    flags.add_cluster(parser, can_spread=True)
    add_switch(
        flags.group(parser, flags.CLUSTER),
        "--detach",
        "return at once; follow it with `bench status`",
    )


def execute(arguments: Namespace) -> int:
    from benchbase.api.nodes import retest_request
    from benchbase.api.run import dry_run, run
    from benchbase.cli.output import exit_status, format_of, say
    from benchbase.cli.reports import show_reports
    from benchbase.views.plans import dry_run_lines

    format_of(arguments)
    context, options = context_of(arguments), run_options_of(arguments)
    retest = None
    if arguments.retest is not None:
        retest = retest_request(context, options, arguments.retest)
        if retest is None:
            line = "No node or link is bad or in doubt, so nothing is tested again."
            say(arguments, [line], {"run": None})
            return 0
    if arguments.dry_run:
        plan = dry_run(context, options, name=arguments.run, resume=arguments.resume, retest=retest)
        say(arguments, dry_run_lines(plan), plan)
        return 0
    summary = run(
        context,
        options,
        name=arguments.run,
        resume=arguments.resume,
        retest=retest,
        detach=arguments.detach,
        fail_on_skip=arguments.fail_on_skip,
    )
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
