"""The one way in which benchbase runs git, whatever variables and settings its user has."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchbase.core.errors import PhaseError
from benchbase.core.records import Struct
from benchbase.core.text import last_lines

Settings = Sequence[tuple[str, str]]

# Git sets these for a hook. They name the user's repository, whichever folder git is run in.
_OF_ONE_REPOSITORY = re.compile(
    r"GIT_(DIR|WORK_TREE|IMPLICIT_WORK_TREE|COMMON_DIR|INDEX_FILE|PREFIX|NAMESPACE|GRAFT_FILE"
    r"|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|QUARANTINE_PATH|SHALLOW_FILE"
    r"|INTERNAL_SUPER_PREFIX)"
)
# Of git's other variables, only those that find its programs, its settings or a server are kept.
_KEPT = re.compile(
    r"GIT_(EXEC_PATH|CONFIG_\w+|SSH\w*|ASKPASS|SSL_\w+|PROXY_\w+|HTTP_\w+|ALLOW_PROTOCOL"
    r"|CEILING_DIRECTORIES|DISCOVERY_ACROSS_FILESYSTEM)"
)
# Nothing of the user's is started, and nothing goes on in the background.
_ALWAYS = (
    ("core.hooksPath", os.devnull),
    ("core.fsmonitor", ""),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
)
# A checkout is whole and has the commit's own bytes. `lfs.py` fills in the large files.
_IN_OUR_OWN = (
    ("core.autocrlf", "false"),
    ("core.eol", "lf"),
    ("core.safecrlf", "false"),
    ("core.symlinks", "true"),
    ("core.sparseCheckout", "false"),
    ("submodule.recurse", "false"),
    ("fetch.recurseSubmodules", "false"),
    ("init.defaultObjectFormat", "sha1"),
    ("init.defaultRefFormat", "files"),
    ("lfs.storage", "lfs"),
    ("filter.lfs.process", ""),
    ("filter.lfs.smudge", ""),
    ("filter.lfs.clean", ""),
    ("filter.lfs.required", "false"),
)


class GitError(PhaseError):
    """Git failed. `reason` is its first complaint, to quote in another message."""

    def __init__(self, command: str, folder: Path, errors: str) -> None:
        super().__init__(f"git {command} failed in {folder}: {' '.join(last_lines(errors, 4))}")
        faults = re.findall(r"(?m)^(?:fatal|error): (.+)", errors) or last_lines(errors, 1)
        first_fault = faults[0].rstrip(".") if faults else ""
        self.reason = first_fault or "git failed"


def outside_any_repository(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables for a program that may run git, such as pip, a build or a benchmark."""
    return {
        name: value for name, value in variables.items() if not _OF_ONE_REPOSITORY.fullmatch(name)
    }


def is_installed() -> bool:
    return shutil.which("git") is not None


class Git(Struct, frozen=True):
    """Git in one folder. Only in a repository of our own may it reach a server."""

    folder: Path
    is_ours: bool = False
    # They are passed as variables, since they may hold a password.
    settings: Settings = ()
    options: Sequence[str] = ()
    is_address_from_a_commit: bool = False  # which git then trusts as little as a submodule's

    def run(self, *words: str, stdin: bytes = b"") -> str:
        """Return what it prints, without the last newline. Raise `GitError` if it fails."""
        if not is_installed():
            raise GitError(words[0], self.folder, "git is not installed")
        forced = _ALWAYS + _IN_OUR_OWN if self.is_ours else _ALWAYS
        argv = ["git", "-C", str(self.folder), *self.options]
        for key, value in forced:
            argv += ["-c", f"{key}={value}"]
        done = subprocess.run(
            [*argv, *words], env=self._variables(), input=stdin, capture_output=True
        )
        if done.returncode:
            raise GitError(words[0], self.folder, done.stderr.decode(errors="replace"))
        return os.fsdecode(done.stdout).removesuffix("\n")

    def ask(self, *words: str) -> str:
        """Run a command for which failing is an answer, and return nothing if it does."""
        try:
            return self.run(*words)
        except GitError as error:
            if "dubious ownership" in error.reason:  # git's own message has the remedy
                raise
            return ""

    def items(self, *words: str, stdin: bytes = b"") -> list[str]:
        """Run a command that is given -z, and return what it lists."""
        return self.run(*words, stdin=stdin).split("\0")[:-1]

    def read_settings(self, *source: str) -> list[tuple[str, str]]:
        """Return the settings that `git config` lists with these options, in their order."""
        settings = []
        for item in self.ask("config", "-z", "--list", *source).split("\0")[:-1]:
            key, has_value, value = item.partition("\n")
            settings.append((key, value if has_value else "true"))
        return settings

    def _variables(self) -> dict[str, str]:
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or _KEPT.fullmatch(name)
        }
        variables |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LANGUAGE": "en"}
        if not self.is_ours:  # even a question makes a partial clone fetch and store objects
            variables |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
        if self.is_address_from_a_commit:
            variables["GIT_PROTOCOL_FROM_USER"] = "0"
        # Ours come after any settings that the user passes in the same way.
        users_count = variables.get("GIT_CONFIG_COUNT", "")
        first = int(users_count) if users_count.isdecimal() else 0
        for number, (key, value) in enumerate(self.settings, start=first):
            variables[f"GIT_CONFIG_KEY_{number}"] = key
            variables[f"GIT_CONFIG_VALUE_{number}"] = value
        variables["GIT_CONFIG_COUNT"] = str(first + len(self.settings))
        return variables


def new_repository(folder: Path, settings: Settings = (), *, is_sha256: bool = False) -> Git:
    """Make an empty repository of our own in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    git = Git(folder, is_ours=True, settings=settings)
    options = ["--object-format=sha256"] if is_sha256 else []
    git.run("init", "--quiet", "--template=", *options)
    return git
