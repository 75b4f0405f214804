"""The help of a command that has several tasks, each of which shows only its own flags.

Tasks divide only the help. One parser takes all of a command's flags, in any order.
"""

from argparse import SUPPRESS, Action, ArgumentParser
from collections.abc import Sequence
from typing import NamedTuple


class Task(NamedTuple):
    """One page of a command's help. `flags` and `shared` hold names, with spaces between them."""

    typed: str  # what asks for it, such as "--replay FILE"
    summary: str
    flags: str  # these are left out of the command's first page
    shared: str = ""  # those of the first page that count here too
    example: str = ""
    combines_with: tuple["Task", ...] = ()
    except_with: str | None = None  # a value of its flag that means the command's usual task


SUITE_IN_DETAIL = Task(
    typed="--override NAME.KEY=VALUE",
    summary="change the suite's settings, pins or environment",
    flags="--override --variant --use-current-env --system",
    shared="--config --select --exclude",
)
ON_A_CLUSTER = Task(
    typed="--on slurm",
    summary="run on Slurm, or with --on ssh on other hosts",
    flags="--on --nodes --account --partition --qos --time --mem --cpus --gpus --sbatch --site "
    "--setup --max-wait --array --each-node --detach --retest",
    except_with="local",
)
TO_A_PRECISION = Task(
    typed="--until-precision 2%",
    summary="repeat each benchmark until its value is that precise",
    flags="--until-precision --max-repeats --budget",
    shared="--repeat",
)


def _chosen_task(tasks: Sequence[Task], words: Sequence[str]) -> Task | None:
    """Return the task that the words ask for, or None for the command's usual one.

    The last word that names a task decides. Failing that, any flag of a task does.
    """
    parts = [part for word in words for part in word.split("=", 1)]
    possible = [task for task in tasks if task.except_with not in parts]
    for part in reversed(parts):
        for task in possible:
            if part == task.typed.split()[0]:
                return task
    for task in possible:
        if set(task.flags.split()) & set(parts):
            return task
    return None


def narrow_help(parser: ArgumentParser, tasks: Sequence[Task], words: Sequence[str]) -> None:
    """Leave in the parser's help only what belongs to the task that the words ask for."""
    task = _chosen_task(tasks, words)
    if task:
        _show_only(parser, task)
    elif tasks:
        for other in tasks:
            for action in _actions(parser, other.flags):
                action.help = SUPPRESS
        parser.epilog = f"{_index(tasks)}\n\n{parser.epilog}"


def _show_only(parser: ArgumentParser, task: Task) -> None:
    """Replace the help's groups by one list, in which the task's own flags come first."""
    parser._action_groups.clear()
    listed = parser.add_argument_group("options")
    listed._group_actions = _actions(parser, f"{task.flags} {task.shared}")
    parser.usage = f"%(prog)s {task.typed.replace('%', '%%')} [options]"
    parser.description = f"{task.summary[0].upper()}{task.summary[1:]}."
    paragraphs = []
    if task.combines_with:
        paragraphs.append(_index(task.combines_with))
    if task.example:
        paragraphs.append(f"example:\n  {task.example}")
    paragraphs.append(f"`{parser.prog} --help` has the everyday options, and the other tasks.")
    parser.epilog = "\n\n".join(paragraphs)


def _actions(parser: ArgumentParser, names: str) -> list[Action]:
    """Return the named flags and positional arguments, of those that this command has."""
    by_name = {
        name: action
        for action in parser._actions
        for name in action.option_strings or [action.dest]
    }
    return [by_name[name] for name in names.split() if name in by_name]


def _index(tasks: Sequence[Task]) -> str:
    width = max(len(task.typed) for task in tasks)
    lines = ["more (add --help to one of these for its options):"]
    lines += [f"  {task.typed:<{width}}  {task.summary}" for task in tasks]
    return "\n".join(lines)
