"""Each task's help shows its own flags, and every flag is on some page."""

import importlib
import re
import shlex

import pytest

from benchbase.cli import tasks
from benchbase.cli.commands import COMMANDS
from benchbase.cli.main import _parse, command_parser

MOST_FLAGS = 20


@pytest.fixture
def help_of(capsys):
    def printed(line):
        with pytest.raises(SystemExit) as ended:
            _parse([*line.split(), "--help"])
        assert ended.value.code == 0
        return capsys.readouterr().out

    return printed


def flags_in(page):
    """Return the first spelling of each flag that a page describes."""
    without_the_index = re.sub(r"(?s)\nmore \(.*?\n\n", "", page)
    return re.findall(r"(?m)^  (--[\w-]+)", without_the_index)


def tasks_of(command):
    return getattr(importlib.import_module(f"benchbase.cli.{command}"), "TASKS", ())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_on_a_short_page_that_the_first_page_names(command, help_of):
    first = help_of(command)
    assert all(f"\n  {task.typed} " in first for task in tasks_of(command))
    pages = [first, *(help_of(f"{command} {task.typed}") for task in tasks_of(command))]
    assert max(len(flags_in(page)) for page in pages) <= MOST_FLAGS
    described = {
        action.option_strings[0]
        for action in command_parser(command)._actions
        if action.option_strings and action.help != "==SUPPRESS=="
    }
    assert {flag for page in pages for flag in flags_in(page)} == described - {"-h"}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_task_names_real_flags_and_has_an_example_that_parses(command):
    parser = command_parser(command)
    known = {*parser._option_string_actions, *(action.dest for action in parser._actions)}
    for task in tasks_of(command):
        if task is not tasks.ON_A_CLUSTER:  # some of its flags are only for `run`
            assert set(f"{task.flags} {task.shared}".split()) <= known
        if task.example:
            assert _parse(shlex.split(task.example)[1:]).execute


@pytest.mark.parametrize(
    ("line", "shown", "hidden"),
    [
        ("tune", "--iterations", "--work-path"),
        ("tune a --scope parameters", "--iterations", "--work-path"),
        ("tune a --scope=graph", "--work-path", "--iterations"),
        ("tune --aoe_mode 2", "--feature", "--iterations"),
        ("tune --scope graph --on slurm", "--account", "--work-path"),
        ("tune --replay", "--method", "--config"),
        ("tune --export x.json", "--import", "--method"),
        ("nightly", "--notify", "--note"),
        ("nightly --accept", "--note", "--notify"),
        ("nightly --on slurm --at 02:00", "--notify", "--note"),
        ("model batch a --config x", "--headroom", "--sizes"),
        ("run --on local", "--resume", "--account"),
    ],
)
def test_the_words_before_help_choose_its_page(line, shown, hidden, help_of):
    flags = flags_in(help_of(line))
    assert shown in flags and hidden not in flags


def test_a_flag_that_would_do_nothing_is_refused(project):
    for words in (["bisect", "a", "b", "--resume"], ["status", "--config", "suite.yaml"]):
        assert "does not take '--" in project.bench(*words, expect=2).err


def test_report_takes_the_config_that_milabench_needs(project):
    project.add("a")
    ran = project.bench("run")
    assert project.bench("report", "--config", project.config).out == ran.out
