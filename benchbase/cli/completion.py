"""Print a script that completes bench's commands and options in your shell."""

from argparse import ArgumentParser, Namespace

USAGE = "bash|zsh"
EXAMPLE = 'eval "$(bench completion bash)"'


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh"])


def execute(arguments: Namespace) -> int:
    from importlib import import_module

    import shtab

    from benchbase.cli.commands import COMMANDS

    parser = ArgumentParser(prog="bench")
    commands = parser.add_subparsers()
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        import_module(f"benchbase.cli.{name}").add_arguments(command)
        for action in command._actions:
            if str(action.metavar).startswith(("FILE", "DIR", "RUN")):
                vars(action)["complete"] = (
                    shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
                )
    print(shtab.complete(parser, arguments.shell))
    return 0
