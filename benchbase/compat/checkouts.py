"""A definition that is a git repository."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchbase.core.progress import Progress
from benchbase.core.text import last_lines
from benchbase.suite.model import Suite


def fetch_definitions(suite: Suite, progress: Progress, update: bool) -> None:
    """Once; a branch that has moved is followed only with `update`."""
    fetched = set()
    for name, benchmark in suite.benchmarks.items():
        origin, folder = (benchmark.model_extra or {}).get("@git"), benchmark.definition
        if not origin or not folder or folder in fetched or (folder.exists() and not update):
            continue
        progress.note(f"Fetching {origin['url']}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            draft = Path(work, "checkout")
            if problem := _clone(origin["url"], origin["branch"], draft):
                raise suite.place(name, "definition").error(
                    f"Cannot fetch {origin['branch']} of {origin['url']}: {problem} "
                    "Check the address and the branch."
                )
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
        fetched.add(folder)


def _clone(url: str, branch: str, folder: Path) -> str | None:
    if not shutil.which("git"):
        return "git is not installed."
    folder.mkdir()
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
    for words in (["init"], ["fetch", "--depth=1", "--", url, branch], ["checkout", "FETCH_HEAD"]):
        git = subprocess.run(
            ["git", *words], cwd=folder, env=env, capture_output=True, text=True, errors="replace"
        )
        if git.returncode:
            return " ".join(last_lines(git.stderr, 5)[:1]).rstrip(".") + "."
    return None
