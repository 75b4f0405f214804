"""Write the base's runs, trends, alarms and nodes as a static site, which opens from index.html.

Only the pages that have changed are written again. The nightly keeps one under nightly/ in the base.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchbase.cli import flags
from benchbase.cli.flags import context_of

EXAMPLE = "bench dashboard --output site"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        dest="folder",
        metavar="DIR",
        type=Path,
        help="the site's folder (default: nightly/ in the base)",
    )
    parser.add_argument("--format", choices=["table", "json"], help="of what it prints")
    flags.add_min_effect(parser)
    flags.add_base(parser)
    parser.set_defaults(output=None, formats=("table", "json"))


def execute(arguments: Namespace) -> int:
    from benchbase.api.dashboard import dashboard
    from benchbase.cli.output import say

    site = dashboard(context_of(arguments), arguments.folder, arguments.min_effect)
    lines = [site.answer, f"Wrote {site.written:,} of {site.pages:,} pages. Open {site.index}"]
    say(arguments, lines, site)
    return 0
