"""Refusing an --output that would replace a benchmark's script, settings or data.

A project's folder is often its definition too, and last time's report then lies among those files.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from benchbase.core import overwriting
from benchbase.core.errors import BenchError
from benchbase.core.files import digest, read_head
from benchbase.engine.dataset import dataset_path
from benchbase.engine.programs import programs_of
from benchbase.engine.workspace import Workspace
from benchbase.envs.stamps import read_stamp, write_stamp
from benchbase.store.prepared import content_of, version_of
from benchbase.suite.model import Benchmark
from benchbase.suite.words import render_argv

_START_OF_A_REPORT = re.compile(
    r'\{\s*"format":\s*\d+,|# HELP benchbase_|.*<meta name="generator" content="benchbase">'
    r"|<\?xml[^>]*>\s*<testsuites\b",
    re.DOTALL,
)
# Results in these formats have no sign that benchbase wrote them.
_MAY_BE_A_REPORT = re.compile(r"(?!CMakeLists\.txt).*\.(md|txt|csv|log|tar|png|svg)")
_NAMES_NO_INPUT = re.compile(r"(.*/)?\..*|.*\.(md|rst|log|html)")
_LARGEST_SCRIPT_BYTES = 2**20


def refuse_an_output_among_inputs(workspace: Workspace) -> None:
    """Raise if the command's --output is a file that a benchmark of the suite may read."""
    given = overwriting.output_path()
    if given is None or (os.path.exists(given) and not os.path.isfile(given)):
        return
    output = Path(os.path.realpath(given))
    if output.is_file() and not _is_an_earlier_report(workspace, output):
        for benchmark in workspace.suite.benchmarks.values():
            if _may_read(workspace, benchmark, output):
                raise BenchError(
                    f"--output {given} would overwrite a file that {benchmark.name} may read. "
                    "Choose another --output, or delete the file if it is an old report."
                )
    before = version_of(output)
    overwriting.after_the_command(lambda: _remember(workspace, output, before))


def _stamp_path(workspace: Workspace, output: Path) -> Path:
    return workspace.base.cache / "outputs" / f"{digest(str(output))}.json"


def _remember(workspace: Workspace, output: Path, before: tuple[int, int] | None) -> None:
    """Record what the command wrote, so that the next one may replace it."""
    if version_of(output) != before and workspace.base.root.is_dir():
        with suppress(OSError, BenchError):
            write_stamp(_stamp_path(workspace, output), {"digest": content_of(output).digest})


def _is_an_earlier_report(workspace: Workspace, output: Path) -> bool:
    with suppress(OSError):
        if not output.stat().st_size or _START_OF_A_REPORT.match(read_head(output, 4096)):
            return True
    written = read_stamp(_stamp_path(workspace, output)).get("digest")
    return written is not None and written == content_of(output).digest


def _may_read(workspace: Workspace, benchmark: Benchmark, output: Path) -> bool:
    sources = workspace.sources(benchmark)
    for name, source in sources.items():
        if source.samefile(output):
            is_like_a_report = _MAY_BE_A_REPORT.fullmatch(output.name)
            return not is_like_a_report or _is_named(PurePath(name), benchmark, sources)
    with suppress(BenchError, OSError):  # its faults are reported if it is selected
        for path in _inputs_elsewhere(workspace, benchmark):
            if output.is_relative_to(os.path.realpath(path)):
                return True
    return False


def _inputs_elsewhere(workspace: Workspace, benchmark: Benchmark) -> Iterator[Path]:
    """Yield the files and folders that a benchmark uses where they lie."""
    if code := workspace.code(benchmark):
        for link in code.data_links().values():
            yield link
            if link.is_dir():  # it may be a folder of links
                yield from (entry for entry in link.iterdir() if entry.is_symlink())
        yield workspace.dirs(benchmark).data
    launch = workspace.launch(benchmark)
    yield from programs_of(launch).values()
    for word in _words_of(benchmark):
        for part in {word, *re.split(r"[\s=,;<'\"]+", word)}:
            path = launch.dirs.code / os.path.expanduser(part)
            if os.path.isfile(path):
                yield path
    if dataset := dataset_path(workspace, benchmark):
        yield dataset


def _words_of(benchmark: Benchmark) -> list[str]:
    words = [
        *benchmark.command,
        *render_argv(benchmark.argv),
        *filter(None, benchmark.env.values()),
    ]
    if benchmark.service:
        words += benchmark.service.command
    return words


def _is_named(file: PurePath, benchmark: Benchmark, sources: dict[str, Path]) -> bool:
    """Tell whether the entry or its code names a file, its folder or a pattern for its suffix."""
    patterns = [rf"(?<![\w.-]){re.escape(file.name)}", re.escape(f"*{file.suffix}")]
    for folder in file.parts[:-1]:
        patterns.append(rf"""(^|[\s/="']){re.escape(folder)}([/"']|$)""")
    mention = re.compile("|".join(patterns))
    lines = _words_of(benchmark)
    for name, source in sources.items():
        is_a_script = not _NAMES_NO_INPUT.fullmatch(name) and name != str(file)
        if is_a_script and source.stat().st_size <= _LARGEST_SCRIPT_BYTES:
            lines += read_head(source).splitlines()
    return any(mention.search(line) and "--output" not in line for line in lines)
