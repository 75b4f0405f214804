"""Print the JSON Schema of a suite file, with which editors complete and check it."""

from argparse import ArgumentParser, Namespace

EXAMPLE = "bench schema > suite.schema.json"


def add_arguments(parser: ArgumentParser) -> None:
    """It has no options."""


def execute(arguments: Namespace) -> int:
    import json

    from benchbase.suite.schema import suite_schema

    print(json.dumps(suite_schema(), indent=2))
    return 0
