"""The entry point: picks a command, and turns every error into a message and an exit status."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Container, Sequence
from contextlib import suppress
from types import ModuleType

from benchbase.cli.commands import COMMANDS
from benchbase.cli.inputs import inputs_protected
from benchbase.cli.milabench import reworded
from benchbase.cli.tasks import narrow_help
from benchbase.core import interrupts
from benchbase.core.errors import BenchError, explained, suggest
from benchbase.core.version import VERSION

_BROKEN_PIPE_STATUS = 128 + 13
_MAY_TAKE_A_DASH = ("--select", "--exclude", "--override", "--a", "--b")


def _overview() -> str:
    commands = "\n".join(f"  {name:<10} {summary}" for name, summary in COMMANDS.items())
    return (
        "usage: bench COMMAND [options]\n\n"
        "Measure how fast a machine is, and whether a change made it slower.\n\n"
        f"commands:\n{commands}\n\n"
        "example:\n  bench run\n\n`bench COMMAND --help` has each command's options."
    )


def _command_module(name: str) -> ModuleType:
    return importlib.import_module(f"benchbase.cli.{name}")


def command_parser(name: str) -> argparse.ArgumentParser:
    """Return the parser of all of a command's flags."""
    from benchbase.cli.flags import LATER_GROUPS

    command = _command_module(name)
    parser = argparse.ArgumentParser(
        prog=f"bench {name}",
        usage="%(prog)s " + getattr(command, "USAGE", "[options]"),
        description=command.__doc__,
        epilog="example:\n  " + command.EXAMPLE.replace("\n", "\n  "),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    later = {title: position for position, title in enumerate(LATER_GROUPS, start=1)}
    parser._action_groups.sort(key=lambda group: later.get(group.title or "", 0))
    parser.set_defaults(execute=command.execute)
    return parser


def _respelt(words: Sequence[str], known: Container[str]) -> list[str]:
    """Turn --run_name into --run-name, and join a value that may begin with a dash to its flag."""
    result: list[str] = []
    for word in words:
        option, equals, value = word.partition("=")
        dashed = option.replace("_", "-")
        if dashed in known:
            result.append(dashed + equals + value)
        elif result and result[-1] in _MAY_TAKE_A_DASH:
            result[-1] += f"={word}"
        else:
            result.append(word)
    return result


def _parse(words: Sequence[str]) -> argparse.Namespace:
    name, *rest = words
    if name not in (*COMMANDS, "part"):  # only batch scripts call that one
        raise BenchError(
            f"'{name}' is not a command; the command comes first.{suggest(name, COMMANDS)}"
        )
    parser = command_parser(name)
    rest = _respelt(rest, parser._option_string_actions)
    before_separator = rest[: rest.index("--")] if "--" in rest else rest
    if "--help" in before_separator or "-h" in before_separator:
        tasks = getattr(_command_module(name), "TASKS", ())
        narrow_help(parser, tasks, before_separator)
        parser.print_help()
        parser.exit()
    arguments, unknown = parser.parse_known_intermixed_args(rest)
    if unknown:
        flags = [flag for flag in parser._option_string_actions if flag.startswith("--")]
        raise BenchError(f"bench {name} does not take '{unknown[0]}'.{suggest(unknown[0], flags)}")
    return arguments


def _execute(words: Sequence[str]) -> int:
    from benchbase.views.streams import mask_standard_streams

    secrets = mask_standard_streams(words)
    words = reworded(words)
    arguments = _parse(words)
    from benchbase.views.live import StderrProgress

    arguments.words = words
    arguments.secrets = secrets
    progress = StderrProgress(secrets)
    arguments.progress = progress
    try:
        with inputs_protected(arguments):
            exit_code: int = arguments.execute(arguments)
        sys.stdout.flush()
        return exit_code
    except BenchError as error:
        progress.note(f"error: {error}")
        return error.exit_code
    except interrupts.Interrupted as interrupt:
        progress.note(f"Interrupted by {interrupt}.")
        return interrupt.exit_code
    except BrokenPipeError:
        return _BROKEN_PIPE_STATUS
    except OSError as error:
        progress.note(f"error: {explained(error)}")
        return 1


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    _mend_streams()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    interrupts.catch_signals()
    gc.set_threshold(100_000)  # by default, a third of a report's time goes to looking for cycles
    try:
        if not words or words[0] in ("-h", "--help"):
            print(_overview(), file=sys.stdout if words else sys.stderr, flush=True)
            return 0 if words else 2
        if words[0] == "--version":
            print(f"benchbase {VERSION}", flush=True)
            return 0
        return _execute(words)
    except BenchError as error:
        _complain(str(error))
        return error.exit_code
    except BrokenPipeError:
        return _BROKEN_PIPE_STATUS
    except OSError as error:
        _complain(explained(error))
        return 1
    except interrupts.Interrupted as interrupt:
        return interrupt.exit_code
    finally:
        _drop_dead_streams()
        gc.freeze()  # or Python searches every module for cycles on its way out


def _complain(message: str) -> None:
    with suppress(OSError):
        print(f"error: {message}", file=sys.stderr)


def _mend_streams() -> None:
    """Make the three standard streams usable, however the program that started us left them."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        try:
            is_blocking = os.get_blocking(descriptor)
        except OSError:
            # It is closed, and the next file that we open would get its number and our output.
            is_inherited_by_jobs = True
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), is_inherited_by_jobs)
            is_blocking = True
        if descriptor and not is_blocking:  # a slow reader would get only the start of a result
            os.set_blocking(descriptor, True)
        if getattr(sys, name) is None:
            mode = "w" if descriptor else "r"
            stream = open(descriptor, mode, errors="backslashreplace", closefd=False)  # noqa: SIM115
            setattr(sys, name, stream)


def _drop_dead_streams() -> None:
    """Point a stream that cannot be flushed at /dev/null, or Python would exit with 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
