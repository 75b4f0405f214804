"""The local projects of an environment, kept with a run so that it can be rebuilt."""

from collections.abc import Mapping
from pathlib import Path

from benchbase.engine.workspace import Workspace
from benchbase.envs import projects, venv
from benchbase.envs.environment import Environment
from benchbase.envs.repository import commit_of
from benchbase.store.code import keep_code
from benchbase.store.manifest import CodeRecord

ITSELF = "benchbase"  # which is in the current environment, and which no benchmark runs


def keep_projects(
    workspace: Workspace, environment: Environment, sources: Mapping[str, str], run: Path
) -> dict[str, CodeRecord]:
    """Keep the projects whose files are known to be what is installed, and return their records.

    A wheel gets a record, but is not kept.
    """
    paths = {name: projects.local_path(url) for name, url in sources.items() if name != ITSELF}
    installed = {projects.local_path(line): key for line, key in environment.local_digests.items()}
    prefix = workspace.current_env or environment.path
    records = {}
    for name, path in paths.items():
        if not path or not path.exists():
            continue
        key = projects.digest_of(path)
        if key != installed.get(path) and path not in venv.editable_folders(prefix):
            continue
        commit = {}
        if path.is_dir():
            keep_code(run, key, path, projects.files_to_keep(path), workspace.secrets)
            commit = commit_of(path, workspace.base.root)
        records[name] = CodeRecord(key, **commit)
    return records
