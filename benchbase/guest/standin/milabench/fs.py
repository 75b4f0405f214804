from __future__ import annotations

import pathlib
import shutil
import subprocess
import tempfile
from typing import Any


class XPath(pathlib.PosixPath):
    def clone_subtree(
        self, remote: str, commit: str, subtree: str | None = None, dest: str | None = None
    ) -> None:
        """Copy a commit's files here, only if the fetch succeeds: benchfiles take them as proof."""
        with tempfile.TemporaryDirectory() as work:
            for words in (
                ["init", "--quiet"],
                ["fetch", "--quiet", "--depth=1", "--", remote, commit],
                ["checkout", "--quiet", "FETCH_HEAD"],
            ):
                subprocess.run(["git", "-C", work, *words], check=True)
            source, target = pathlib.Path(work, subtree or ""), self / (dest or "")
            ignore = shutil.ignore_patterns(".git")
            shutil.copytree(source, target, symlinks=True, ignore=ignore, dirs_exist_ok=True)

    def merge_into(
        self, dest: Any, manifest: Any = "*", move: bool = False, readonly: bool = False
    ) -> None:
        import pathspec

        text = manifest.read_text() if isinstance(manifest, pathlib.Path) else manifest
        patterns = pathspec.GitIgnoreSpec.from_lines(text.splitlines())
        for name in list(patterns.match_tree_files(self)):
            target = pathlib.Path(dest, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy2(self / name, target)
            if readonly:
                target.chmod(target.stat().st_mode & 0o555)
            if move:
                (self / name).unlink()
