"""Delete old runs. Nothing else ever does. Running runs, and those that the nightly needs, are kept."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from benchbase.cli import flags
from benchbase.cli.flags import context_of

USAGE = "--older-than AGE [options]"
EXAMPLE = "bench prune --older-than 400d --dry-run"


def _age(text: str) -> float:
    if not text[-1:].isalpha():
        raise ArgumentTypeError(f"'{text}' needs a unit, such as {text}d for days")
    return flags.seconds(text)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--older-than", metavar="90d", type=_age, required=True, help="in s, m, h or d"
    )
    parser.add_argument(
        "--keep", metavar="N", type=flags.count, default=1, help="always keep the latest N (1)"
    )
    flags.add_base(parser)
    flags.add_dry_run(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.upkeep import prune

    path = None
    for path in prune(
        context_of(arguments),
        age_s=arguments.older_than,
        keep=arguments.keep,
        dry_run=arguments.dry_run,
    ):
        print(f"{'Would delete' if arguments.dry_run else 'Deleting'} {path}")
    if path is None:
        arguments.progress.note("Nothing to delete.")
    return 0
