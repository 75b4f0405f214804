"""A benchmark as any commit of its repository has it, with today's settings."""

import filecmp
import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.records import replace
from benchbase.engine.install import pinned_lines
from benchbase.engine.kept_projects import ITSELF
from benchbase.engine.opening import refuse_stale_locks
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.envs import project_copies, projects, venv
from benchbase.envs.batches import locked_addresses, locked_versions
from benchbase.envs.checkout import check_out
from benchbase.envs.environment import Environment
from benchbase.envs.own_package import shadowed_package
from benchbase.envs.pins import hashes_by_pin
from benchbase.envs.repository import Repository, repository_of
from benchbase.envs.unused_locks import not_installed, unused_locks
from benchbase.experiments.packages import Wishes, resolved
from benchbase.experiments.recipes import (
    Gap,
    Missing,
    Project,
    Recipe,
    code_and_settings,
    requirement,
)
from benchbase.experiments.uncommitted import add_uncommitted, is_a_program, is_in_a_data_folder
from benchbase.suite.load import load_suite
from benchbase.suite.model import Benchmark

_MIRRORED_LEVELS = 2


def ref_in(word: str, runs: Path) -> str | None:
    """Return the ref that a word such as `git:main` names, unless a run has that very name."""
    match = re.fullmatch(r"git:(\S+)", word, re.IGNORECASE)
    return match[1] if match and not (runs / word[:200]).is_dir() else None


def repository_with(candidate: Candidate, refs: Sequence[str]) -> tuple[Repository, list[str]]:
    """Return the repository of its definition or of a project that has the refs, and their commits."""
    workspace, benchmark = candidate
    environment = workspace.environment(benchmark)
    folders = [benchmark.definition, *(environment.projects if environment else ())]
    repositories = list(filter(None, (repository_of(folder) for folder in folders if folder)))
    if not repositories:
        place = benchmark.definition or "it has no definition, and"
        raise BenchError(
            f"{benchmark.name} has no commits: {place} is in no git repository. --exclude leaves it out."
        )
    for repository in repositories:
        if all(commits := list(map(repository.find, refs))):
            return repository, list(filter(None, commits))
    first = repositories[0]
    ref = next(ref for ref in refs if not first.find(ref))
    remedy = "Check its name, or fetch it."
    if first.is_shallow and re.fullmatch(r"[\w./-]+", ref):
        name = ref.removeprefix("origin/")
        remedy = f"The clone is shallow; try `git fetch --depth=1 origin {name}:refs/remotes/origin/{name}`."
    elif first.is_shallow:
        remedy = "The clone is shallow; deepen it with `git fetch --deepen=N`."
    raise BenchError(f"There is no commit '{ref}' in {first.root}. {remedy}")


class Commits:
    """The recipes of one benchmark at the commits of a repository, each made when it is asked for."""

    def __init__(
        self,
        today: Candidate,
        repository: Repository,
        scratch: Path,
        like: Recipe | None = None,
        versions: Mapping[str, str] = {},
    ) -> None:
        """`like` is a run's recipe. It gives the settings and, before `versions`, what is not pinned."""
        self.repository = repository
        self._today = today
        self._scratch = scratch
        self._like = like
        self._recipes: dict[str | None, Recipe] = {}
        self.older_than_the_benchmark: set[str] = set()  # commits that lack its program
        self._trees: dict[str | None, Path] = {}
        self._withheld: set[str] = set()
        self._outside: set[Path] = set()
        self.linked: set[Path] = set()  # files of the working tree that a commit's links lead to
        self._environment = environment = today.workspace.environment(today.benchmark)
        prefix = environment and (today.workspace.current_env or environment.path)
        installed = venv.installed_packages(prefix) if prefix else {}
        members = environment.members if environment else ()
        pins = environment.pinned_versions if environment else {}
        self._preferred = dict(like.packages) if like else {**installed, **pins, **versions}
        in_current_env = bool(today.workspace.current_env)
        self.warnings = [
            text
            for member in members
            for text in unused_locks(member, in_current_env, today.benchmark.command)
        ]

    def _warn(self, text: str) -> None:
        self.warnings.append(text)
        self._today.workspace.progress.warn(text)

    def gaps(self) -> list[Gap]:
        """Return the code that no commit holds, so that each of them gets today's."""
        name, root = self._today.benchmark.name, self.repository.root
        texts = (f"{name}: {path}, which is outside {root}" for path in sorted(self._outside))
        return [Gap(Missing.LOCAL_PACKAGE, text) for text in texts]

    def written_entry(self, commit: str | None) -> dict[str, Any] | None:
        """Return the entry as the commit's own suite has it, or None if that lacks it."""
        workspace, benchmark = self._today
        root = self.repository.root
        tree = self._trees[commit] if commit else root
        arch = benchmark.system.arch or workspace.hardware.machine.arch
        try:
            path = self._moved(workspace.suite.path, tree)
            suite = load_suite(path, [], arch, None, workspace.base.root / "git")
            text = json.dumps(suite.benchmarks[benchmark.name].as_stored())
        except (BenchError, OSError, KeyError):
            return None
        entry: dict[str, Any] = json.loads(text.replace(str(tree), str(root)))
        return entry

    def at(self, commit: str | None) -> Recipe:
        """Return the recipe of a commit or, for None, of the working tree. Raise if there is none."""
        if commit not in self._recipes:
            tree = self._checked_out(commit) if commit else self.repository.root
            self._trees[commit] = tree
            title = (
                f"{commit[:10]} {self.repository.subject(commit)}" if commit else "the working tree"
            )
            try:
                self._recipes[commit] = replace(self._recipe_in(tree), title=title)
            except BenchError as error:
                text = str(error).replace(f"{tree}/", "").replace(str(tree), ".")
                raise BenchError(f"{title}: {text}") from None
        return self._recipes[commit]

    def _moved(self, path: Path, tree: Path) -> Path:
        """Return the place in a checkout of a path of the working tree. Any other path stays."""
        root, real = self.repository.root, path.resolve()
        is_inside = real.is_relative_to(root) and not real.is_relative_to(self._scratch.resolve())
        return tree / real.relative_to(root) if is_inside else path

    def _checked_out(self, commit: str) -> Path:
        root, work = self.repository.root, self._scratch / "commits" / commit
        tree = project_copies.beside_its_neighbours(root, work, _MIRRORED_LEVELS)
        if not (tree / ".git").exists():
            try:
                check_out(root, commit, tree)
            except BenchError as error:
                raise PhaseError(f"The commit {commit[:10]}: {error}") from None
        additions = add_uncommitted(
            self._today,
            self.repository,
            tree,
            lambda path: self._moved(path, tree),
            self._like.code if self._like else None,
        )
        self._withheld.update(additions.withheld)
        if additions.copied:
            self._warn(f"Commits that lack them get today's {some_of(additions.copied)}.")
            benchmark = self._today.benchmark
            words = {word.removeprefix("./") for word in benchmark.command or [benchmark.main]}
            if not words.isdisjoint(additions.copied):
                self.older_than_the_benchmark.add(commit)
        return tree

    def why_it_may_fail(self) -> list[str]:
        """Return what to tell a user whose benchmark runs in the working tree, but not at a commit."""
        if not self._withheld:
            return []
        return [
            f"{self._today.benchmark.name} is measured at a commit without "
            f"{some_of(self._withheld)}, which git ignores or does not track. If it needs such a "
            "file, commit it or have its `build` make it. If that is data, move it into a folder "
            "named data."
        ]

    def _recipe_in(self, tree: Path) -> Recipe:
        def moved(entry: Benchmark) -> Benchmark:
            libraries = [self._moved(folder, tree) for folder in entry.libraries]
            paths: dict[str, Any] = {
                "definition": self._moved(entry.definition, tree) if entry.definition else None,
                "libraries": tuple(filter(Path.is_dir, libraries)),
            }
            return entry.model_copy(update=paths)

        home, benchmark = self._today.workspace, moved(self._today.benchmark)
        benchmarks = {name: moved(entry) for name, entry in home.suite.benchmarks.items()}
        workspace = replace(home, suite=replace(home.suite, benchmarks=benchmarks))
        recipe = code_and_settings(workspace, benchmark, self._scratch)
        if tree != self.repository.root:
            self._note_what_it_lacks(Candidate(workspace, benchmark), tree.resolve())
        recipe = replace(recipe, settings=self._like.settings) if self._like else recipe
        if not (environment := workspace.environment(benchmark)):
            return recipe
        if needs := environment.needs.get(benchmark.definition):
            unused = not_installed(needs, bool(workspace.current_env), benchmark.command)
            recipe = replace(recipe, not_installed=unused)
        if workspace.current_env:
            return self._in_the_current_env(recipe, environment, workspace.current_env)
        return self._with_packages(workspace, recipe, environment, tree)

    def _note_what_it_lacks(self, candidate: Candidate, tree: Path) -> None:
        """Find the code that a commit only points to, by a link or as one of its `libraries`."""
        workspace, benchmark = candidate
        code, environment = workspace.code(benchmark), workspace.environment(benchmark)
        assert code and benchmark.definition
        files = list(code.sources().items())
        for folder in environment.projects if environment else ():
            if folder.is_dir() and folder.resolve().is_relative_to(tree):
                files += [(name, folder / name) for name in projects.files_to_keep(folder)]
        # A benchmark that is kept apart from the repository is meant to be the same for all commits.
        is_kept_apart = not benchmark.definition.resolve().is_relative_to(tree)
        for name, path in files:
            real = path.resolve()
            if real.is_relative_to(self._scratch.resolve()):
                continue
            if real.is_relative_to(self.repository.root):
                self.linked.add(real)
            elif not is_kept_apart and is_a_program(real) and not is_in_a_data_folder(name):
                self._outside.add(real.parent)

    def _in_the_current_env(self, recipe: Recipe, environment: Environment, prefix: Path) -> Recipe:
        """One environment cannot be two commits' at once, so it must be the same for all."""
        assert self._environment
        sources = (url for name, url in venv.direct_sources(prefix).items() if name != ITSELF)
        paths = [*environment.projects, *filter(None, map(projects.local_path, sources))]
        then = {member.fingerprint for member in environment.members}
        now = {member.fingerprint for member in self._environment.members}
        trees = (self.repository.root, self._scratch.resolve())
        if then != now or any(path.is_relative_to(tree) for path in paths for tree in trees):
            raise BenchError(
                "its project or its packages cannot be had in the current environment. "
                "Leave out --use-current-env."
            )
        lines = [line for member in environment.members for line in member.requirements.named]
        return replace(recipe, in_current_env=[*lines, *environment.direct])

    def _with_packages(
        self, workspace: Workspace, recipe: Recipe, environment: Environment, tree: Path
    ) -> Recipe:
        refuse_stale_locks(environment)
        lines = self._requirements(environment, recipe.python, tree)
        recipe = replace(recipe, options=[self._option(line, tree) for line in environment.options])
        preferred = self._preferred | environment.pinned_versions
        wishes = Wishes(
            wanted=lines,
            limits=environment.constraint_lines,
            preferred=[requirement(name, version) for name, version in preferred.items()],
            settled=[*locked_versions(environment), *locked_addresses(environment)],
            flags=environment.uv_flags,
        )
        versions = resolved(workspace, recipe, wishes)
        benchmark = workspace.suite.benchmarks[recipe.name]
        needs = environment.needs[benchmark.definition]
        from_an_index = [name for name, package in versions.items() if "@" not in package]
        if project := shadowed_package(benchmark, needs, from_an_index):
            so_far = [requirement(name, version) for name, version in versions.items()]
            wishes = replace(wishes, preferred=so_far, settled=project.among(wishes.settled))
            versions = resolved(workspace, recipe, wishes)
        # Thus what no commit pins is the same for all of them.
        self._preferred = versions | self._preferred
        recipe = replace(recipe, is_listed=True, hashes=hashes_by_pin(lines))
        return _with_projects_apart(recipe, (self._like.packages if self._like else {}) | versions)

    def _requirements(self, environment: Environment, python: str, tree: Path) -> list[str]:
        """Return its pins or, where those are stale, what it names, with paths into the checkout."""
        lines, direct = pinned_lines(environment), list(environment.direct)
        pinned = [member for member in environment.members if member.pinned]
        limits = environment.constraint_lines
        if any(not member.lock and member.stale_because(limits, python) for member in pinned):
            lines = [line for member in environment.members for line in member.named]
            lines += environment.launcher
        for member in environment.members:
            if member.pinned:
                direct += member.pinned.content.direct
        for line in direct:
            plain = re.sub(r"^(-e|--editable) ", "", line)
            path = projects.local_path(plain)
            lines.append(projects.with_path(plain, self._at_commit(path, tree)) if path else plain)
        return lines

    def _option(self, line: str, tree: Path) -> str:
        """Today's folder of wheels serves if it has all of the commit's, so that commits share an install."""
        path = projects.local_path(line)
        if not path or not (at_commit := self._moved(path, tree)).is_relative_to(tree):
            return line
        today = self.repository.root / at_commit.relative_to(tree)
        names = [file.name for file in at_commit.glob("*")]
        is_within = (
            today.is_dir() and filecmp.cmpfiles(at_commit, today, names, shallow=False)[0] == names
        )
        return projects.with_path(line, today if is_within else at_commit)

    def _at_commit(self, path: Path, tree: Path) -> Path:
        """Return where a commit has a local requirement. A wheel that git does not track is today's."""
        at_commit = self._moved(path, tree)
        if path.is_dir() and not at_commit.is_relative_to(tree):
            assert self._today.benchmark.definition
            if not path.resolve().is_relative_to(self._today.benchmark.definition.resolve()):
                self._outside.add(path.resolve())
        if at_commit.exists() or not at_commit.is_relative_to(tree):
            return at_commit
        today = self.repository.root / at_commit.relative_to(tree)
        return today if today.is_file() else at_commit


def some_of(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:5]) + (", ..." if len(names) > 5 else "")


def _with_projects_apart(recipe: Recipe, packages: Mapping[str, str]) -> Recipe:
    paths = {name: projects.local_path(package) for name, package in packages.items()}
    local = {name: Project.at(path) for name, path in paths.items() if path and path.is_dir()}
    others = {name: package for name, package in packages.items() if name not in local}
    return replace(recipe, packages=others, projects=local)
