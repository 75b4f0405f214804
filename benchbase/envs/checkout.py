"""A commit of the user's repository, checked out in one of our own that borrows its objects.

What the user's clone lacks, because it is partial or shallow, is fetched into ours.
"""

import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchbase.core import ownership
from benchbase.core.errors import PhaseError
from benchbase.core.records import replace
from benchbase.envs import lfs
from benchbase.envs.git import Git, GitError, new_repository
from benchbase.envs.trees import TreeEntry, write_tree

# How the user's clone reaches its servers and converts its files.
_BORROWED_SETTINGS = re.compile(
    r"(http|credential|url|protocol|ssh|lfs|filter)\..*|core\.(sshcommand|askpass|gitproxy)"
    r"|remote\..*\.(url|lfsurl|proxy|uploadpack|promisor|partialclonefilter)"
)


class _Origin(NamedTuple):
    """What the user has of a repository. Of a submodule, that may be no more than its address."""

    git: Git | None
    working_tree: Path | None
    addresses: list[str]
    is_of_a_definition: bool = False  # of which the user has no clone to remedy


def check_out(root: Path, commit: str, folder: Path) -> None:
    """Check out a commit of the repository at `root`, or raise with the remedy and leave nothing.

    It has the history and the tags, from which a build may take its version. `folder` must lie in
    a folder of ours.
    """
    source = Git(root)
    try:
        git = borrowing(source, folder)
        _fill(git, commit, _Origin(source, root, _addresses(git)))
    except BaseException:
        ownership.discard(folder)
        raise


def clone(address: str, branch: str, folder: Path) -> None:
    """Fetch a branch without its history, but with its large files and its submodules."""
    git = new_repository(folder, [("remote.origin.url", address)])
    git.run("fetch", "--quiet", "--depth=1", "--", address, branch)
    commit = git.run("rev-parse", "FETCH_HEAD^{commit}")
    _fill(git, commit, _Origin(None, None, [address], is_of_a_definition=True))


def borrowing(source: Git, folder: Path) -> Git:
    """Make a repository in `folder` that has all the objects and the tags of `source`."""
    common = _common_folder(source)
    all_settings = source.read_settings("--local", "--includes")
    settings = [(key, value) for key, value in all_settings if _BORROWED_SETTINGS.fullmatch(key)]
    by_key = dict(all_settings)
    if promisor := by_key.get("extensions.partialclone"):
        settings.append((f"remote.{promisor}.promisor", "true"))
    is_sha256 = by_key.get("extensions.objectformat") == "sha256"
    git = new_repository(folder, settings, is_sha256=is_sha256)
    ours = folder / ".git"
    (ours / "objects/info/alternates").write_bytes(bytes(common / "objects") + b"\n")
    for name in ("shallow", "info/attributes"):
        if (common / name).exists():
            (ours / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(common / name, ours / name)
    tags = source.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (ours / "packed-refs").write_text(f"{tags}\n".lstrip(), errors="surrogateescape")
    return git


def _common_folder(source: Git) -> Path:
    return source.folder / source.run("rev-parse", "--git-common-dir")


def _remotes(git: Git) -> dict[str, str]:
    """Return the address of each remote by its name, with `origin` first."""
    remotes: dict[str, str] = {}
    for key, value in git.settings:
        if match := re.fullmatch(r"remote\.(.*)\.url", key):
            remotes.setdefault(match[1], value)
    return dict(sorted(remotes.items(), key=lambda remote: remote[0] != "origin"))


def _addresses(git: Git) -> list[str]:
    return list(_remotes(git).values())


def _fill(git: Git, commit: str, origin: _Origin) -> None:
    """Write a commit's files, its large files and its submodules into a repository of ours."""
    try:
        entries = write_tree(git, commit)
    except GitError as error:
        raise _with_remedy(error, git, origin) from None
    _fill_large_files(git, commit, entries, origin)
    for entry in entries:
        if entry.is_submodule:
            _fill_submodule(git, commit, entry, origin)


def _with_remedy(error: GitError, git: Git, origin: _Origin) -> PhaseError:
    for key, _ in git.settings:
        if origin.git and (match := re.fullmatch(r"remote\.(.*)\.promisor", key)):
            remedy = _command(origin.git.folder, "fetch", "--refetch", "--no-filter", match[1])
            return PhaseError(
                "The clone is partial, and this commit's files cannot be fetched: "
                f"{error.reason}. Run `{remedy}`."
            )
    return PhaseError(
        f"It cannot be checked out: {error.reason}. Check the repository with `git fsck`, and the "
        "filters that its .gitattributes names."
    )


def _fill_large_files(git: Git, commit: str, entries: list[TreeEntry], origin: _Origin) -> None:
    pointers = lfs.pointers_among(git, entries)
    tree = origin.working_tree
    for name in list(pointers):
        unpulled = lfs.pointer_in(tree / name) if tree else None
        if unpulled == pointers[name]:
            del pointers[name]  # the user does without it, and it is the same on both sides
        elif unpulled and tree:
            raise PhaseError(
                f"{name} differs in this commit, but the working tree has only its Git LFS pointer. "
                f"Run `{_command(tree, 'lfs', 'pull')}`."
            )
    if not pointers:
        return
    store = None
    if origin.git:
        store = _common_folder(origin.git) / (origin.git.ask("config", "lfs.storage") or "lfs")
    remote = next(iter([*_remotes(git), *origin.addresses]), "origin")
    try:
        lfs.fill_in(git, pointers, remote, store, tree)
    except lfs.Unavailable as error:
        if not origin.git:
            raise
        remedy = _command(origin.git.folder, "lfs", "fetch", remote, commit)
        raise PhaseError(f"{error} With git-lfs installed, run `{remedy}`.") from None


class _Submodule(NamedTuple):
    """A submodule in a .gitmodules."""

    name: str
    path: str
    address: str | None
    is_optional: bool  # so that even a recursive clone leaves it out


def _submodules_in(git: Git, tree: Path) -> list[_Submodule]:
    settings = dict(git.read_settings("--file", str(tree / ".gitmodules")))
    declared = []
    for key, path in settings.items():
        if match := re.fullmatch(r"submodule\.(.*)\.path", key):
            address = settings.get(f"submodule.{match[1]}.url")
            is_optional = settings.get(f"submodule.{match[1]}.update") == "none"
            declared.append(_Submodule(match[1], path, address, is_optional))
    return declared


def _fill_submodule(parent: Git, parent_commit: str, entry: TreeEntry, above: _Origin) -> None:
    """Check out a submodule of `parent`, whose own origin is `above`."""
    origin = _origin_of_submodule(parent, entry, above)
    if origin is None:
        return
    folder = parent.folder / entry.name
    if origin.git:
        git = borrowing(origin.git, folder)
    else:  # a CI service puts its credentials into the settings of the main repository
        settings = [(key, value) for key, value in parent.settings if not key.startswith("remote.")]
        git = new_repository(folder, settings, is_sha256=len(entry.object) > 40)
    origin = origin._replace(addresses=[*_addresses(git), *origin.addresses])
    if not git.ask("rev-parse", "--verify", "--quiet", f"{entry.object}^{{commit}}"):
        try:
            _fetch(git, entry.object, origin.addresses)
        except GitError as error:
            raise _unfetched_submodule(error, entry, parent_commit, origin, above) from None
    _fill(git, entry.object, origin)


def _unfetched_submodule(
    error: GitError, entry: TreeEntry, parent_commit: str, origin: _Origin, above: _Origin
) -> PhaseError:
    if above.is_of_a_definition:
        return PhaseError(
            f"The commit {entry.object[:10]} of the submodule {entry.name} cannot be "
            f"fetched: {error.reason}. Check its address in .gitmodules and that the commit "
            "was pushed, or clone the repository yourself and make that the definition."
        )
    if origin.working_tree:
        remedy = _command(origin.working_tree, "fetch", "origin", entry.object)
    else:
        remedy = f"git checkout {parent_commit} && git submodule update --init --recursive"
        remedy += " && git checkout -"
    return PhaseError(
        f"The submodule {entry.name} lacks the commit {entry.object[:10]}, which cannot be "
        f"fetched: {error.reason}. Run `{remedy}`."
    )


def _origin_of_submodule(parent: Git, entry: TreeEntry, above: _Origin) -> _Origin | None:
    """Return what the user has of a submodule.

    That is None if the user has chosen not to check it out, or if it has no address.
    """
    in_the_commit = _submodules_in(parent, parent.folder)
    declared = next((module for module in in_the_commit if module.path == entry.name), None)
    addresses = []
    if declared and declared.address:
        addresses.append(_absolute(declared.address, above))
    if above.is_of_a_definition and declared and declared.is_optional:
        return None
    if above.git and above.working_tree:
        todays = _submodules_in(above.git, above.working_tree)
        # It may have moved since, and keeps its name if it has.
        paths = [module.path for module in todays if declared and module.name == declared.name]
        for path in (*paths, entry.name):
            tree = above.working_tree / path
            if (tree / ".git").exists():
                return _Origin(Git(tree), tree, addresses)
        if paths or any(module.path == entry.name for module in todays):
            return None
    if declared and above.git and (kept := _repository_of_removed(above.git, declared.name)):
        return _Origin(kept, None, addresses)
    return _Origin(None, None, addresses, above.is_of_a_definition) if addresses else None


def _repository_of_removed(parent: Git, submodule: str) -> Git | None:
    """Return the repository that git keeps of a submodule that was removed."""
    if ".." in Path(submodule).parts:
        return None
    folder = parent.folder / parent.run("rev-parse", "--git-path", f"modules/{submodule}")
    if not (folder / "objects").is_dir():
        return None
    # Its settings still name the working tree that has vanished.
    return Git(folder, options=["--git-dir=.", "--work-tree=."])


def _absolute(address: str, above: _Origin) -> str:
    """Return a submodule's address. One such as ../lib starts from that of its parent."""
    if not address.startswith(("./", "../")):
        return address
    start = above.addresses[0].rstrip("/") if above.addresses else str(above.working_tree)
    steps = address.split("/")
    while steps and steps[0] in (".", ".."):
        if steps.pop(0) == "..":
            start = re.sub(r"/?[^/:]*$", "", start, count=1)
    return start + ("" if start.endswith(":") else "/") + "/".join(steps)


def _fetch(git: Git, commit: str, addresses: list[str]) -> None:
    """Fetch from the first address that has the commit, or raise the last one's error."""
    git = replace(git, is_address_from_a_commit=True)
    for address in addresses[:-1]:
        with suppress(GitError):
            git.run("fetch", "--quiet", "--depth=1", "--no-tags", "--", address, commit)
            return
    last = addresses[-1] if addresses else "origin"
    git.run("fetch", "--quiet", "--depth=1", "--no-tags", "--", last, commit)


def lacks_submodules(folder: Path) -> bool:
    """Say whether a fetched definition has an empty folder where `clone` would fetch a submodule."""
    if not (folder / ".gitmodules").is_file():
        return False
    for module in _submodules_in(Git(folder), folder):
        place = folder / module.path
        is_empty = place.is_dir() and not any(place.iterdir())
        if is_empty and module.address and not module.is_optional:
            return True
    return False


def _command(folder: Path, *words: str) -> str:
    return shlex.join(["git", "-C", str(folder), *words])
