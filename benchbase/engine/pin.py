"""The pin phase: resolve each install group jointly, and give each benchmark its share."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchbase.core import embedded
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.files import replace_file
from benchbase.core.records import Struct
from benchbase.engine.install import pip_tools_python, staged
from benchbase.engine.steps import Step, StepError
from benchbase.engine.workspace import Workspace
from benchbase.envs import tools
from benchbase.envs.environment import Environment
from benchbase.envs.lockfiles import own_header, pylock_path, variant_written_for
from benchbase.envs.needs import Needs
from benchbase.envs.pins import Pin, parse_compiled, render_pinned, share_of
from benchbase.suite.model import Benchmark


class PinOptions(Struct, frozen=True):
    constraints: list[str] = []
    upgrade: bool = False
    upgrade_packages: Sequence[str] = ()
    hashes: bool | None = None  # None keeps what the pinned files have
    further: Sequence[str] = ()  # for pip-compile


class PinnedText(Struct, frozen=True):
    needs: Needs
    path: Path
    text: str
    changes: list[str]  # empty if the file says the same already


class _Group(Struct):
    ties: set[object]  # the environments, install groups and folders that its members use
    members: list[Benchmark]


def pin_groups(workspace: Workspace, selected: Sequence[Benchmark]) -> list[Environment]:
    """Return what must be resolved together: install groups, joined where they share a folder."""
    groups: list[_Group] = []
    for path, members in workspace.sharing.items():
        ties: set[object] = {path}
        for member in members:
            ties |= {member.install_group, (member.definition, member.install_variant)}
        joined = _Group(ties, list(members))
        for other in [group for group in groups if group.ties & ties]:
            groups.remove(other)
            joined = _Group(joined.ties | other.ties, other.members + joined.members)
        groups.append(joined)
    names = {benchmark.name for benchmark in selected}
    return [
        workspace.describe(group.members, workspace.dirs(group.members[0]).venv)
        for group in groups
        if any(member.name in names for member in group.members)
    ]


def resolve_group(
    workspace: Workspace, group: Environment, options: PinOptions
) -> list[PinnedText]:
    """Return the new text of each member's pinned file, without writing any."""
    if group.variant == "unpinned":
        raise BenchError("The variant 'unpinned' has no pins. Choose one with --variant.")
    for member in group.members:
        workspace.secrets.learn_words(member.requirements.options + member.requirements.direct)
    with Step(workspace, "pin", group.name) as step, tempfile.TemporaryDirectory() as work:
        python, version = pip_tools_python(group, step, work)
        resolver = _Resolver(group, options, step, work, python)
        try:
            pins = resolver.resolve(group.members)
        except StepError as error:
            raise PhaseError(f"{resolver.blame(error)}\n{error}") from None
    texts = []
    for position, member in enumerate(group.members):
        assert member.pinned_path is not None
        share = share_of(pins, f"{position}.in")
        source = member.source.name if member.is_from_a_project else "requirements.in"
        text = render_pinned(share, version, source, member.inputs)
        texts.append(PinnedText(member, member.pinned_path, text, _changes(member, share, version)))
    return texts


def write_pylock(
    workspace: Workspace, group: Environment, pinned: PinnedText, is_asked: bool
) -> Path | None:
    """Write the same pins as a pylock.toml, if that is asked for or was before."""
    path = pylock_path(pinned.needs.folder, group.variant)
    if not is_asked and variant_written_for(path) is None:
        return None
    with Step(workspace, "lock", pinned.needs.name) as step, tempfile.TemporaryDirectory() as work:
        lines = [pin.line.partition(" --")[0] for pin in parse_compiled(pinned.text)]
        draft = Path(work, "pylock.toml")
        python = tools.full_version(group.python)
        files = [
            staged(work, "pins.in", [*group.options, *lines]),
            "--no-deps",
            f"--output-file={draft}",
        ]
        step.with_index(lambda index: tools.resolve_for(python, files, index), group.index)
        text = re.sub(r"://[^/\s\"]*@", "://", draft.read_text(encoding="utf-8"))
    replace_file(path, own_header(group.variant) + text, is_asked_for=True)
    return path


def write_pins(pinned: PinnedText) -> None:
    if embedded.IN_WHEEL and embedded.ROOT in pinned.path.parents:
        raise BenchError(
            f"{pinned.path} is inside the installed package. To pin the embedded suites, copy "
            f"{embedded.ROOT} elsewhere and pass --config COPY/config/NAME.yaml."
        )
    replace_file(pinned.path, pinned.text, is_asked_for=True)


def _changes(member: Needs, pins: list[Pin], python: str) -> list[str]:
    if member.pinned is None:
        return ["it has no pinned file"]
    old = {name: pin.version for name, pin in member.pinned.pins.items()}
    new = {pin.name: pin.version for pin in pins}
    changes = []
    if reason := member.stale_because((), python):
        changes.append(reason)
    for name in sorted(old.keys() | new.keys()):
        before, after = old.get(name, "none"), new.get(name, "none")
        if before != after:
            changes.append(f"{name} {before} -> {after}")
    if member.pinned.has_hashes != any("--hash" in pin.line for pin in pins):
        changes.append("hashes differ")
    return changes


def _locked_lines(member: Needs) -> list[str]:
    return [pin.line for pin in member.pinned.pins.values()] if member.pinned else []


class _Resolver(Struct, frozen=True):
    group: Environment
    options: PinOptions
    step: Step
    work: str
    python: str

    def resolve(self, members: Sequence[Needs]) -> list[Pin]:
        """Resolve these members together, preferring the versions that they have pinned."""
        pinned = [member.pinned for member in members if member.pinned]
        preferred = {name: pin.line for file in pinned for name, pin in file.pins.items()}
        output = staged(self.work, "joint.txt", preferred.values())
        arguments = [
            staged(self.work, f"{position}.in", self._input_lines(member))
            for position, member in enumerate(members)
        ]
        constraints = staged(self.work, "constraints.txt", self._constraint_lines(members))
        arguments += [f"--constraint={constraints}", f"--output-file={output}"]
        arguments += self._flags(had_hashes=any(file.has_hashes for file in pinned))
        self.step.with_index(
            lambda index: tools.resolve_with_pip_tools(self.python, arguments, index),
            self.group.index,
        )
        return parse_compiled(Path(output).read_text())

    def _input_lines(self, member: Needs) -> list[str]:
        lines = [*self.group.constraints.options, *member.requirements.options, *member.named]
        if member.has_its_own_lock:
            lines += _locked_lines(member)
        return [*lines, *member.requirements.direct, *member.launcher]

    def _constraint_lines(self, members: Sequence[Needs]) -> list[str]:
        lines = list(self.group.constraints.constraints)
        for member in members:
            lines += member.requirements.constraints
        return lines + self.options.constraints

    def _flags(self, had_hashes: bool) -> list[str]:
        options = self.options
        flags = ["--upgrade"] if options.upgrade else []
        flags += options.further
        flags += [f"--upgrade-package={name}" for name in options.upgrade_packages]
        wants_hashes = had_hashes if options.hashes is None else options.hashes
        if wants_hashes:
            flags.append("--generate-hashes")
        return flags

    def blame(self, error: StepError) -> str:
        """Name the fewest benchmarks that still fail together."""
        culprits = list(self.group.members)
        if "ResolutionImpossible" in error.output or "DistributionNotFound" in error.output:
            for member in self.group.members:
                if rest := [other for other in culprits if other is not member]:
                    try:
                        self.resolve(rest)
                    except StepError:
                        culprits = rest
            if len(culprits) > 1:
                names = " and ".join(member.name for member in culprits)
                return (
                    f"The requirements of {names} clash in the "
                    f"install group {self.group.name}. Loosen one, or give it its own install_group."
                )
        return (
            f"Cannot pin {', '.join(member.name for member in culprits)}; its pins are unchanged."
        )
