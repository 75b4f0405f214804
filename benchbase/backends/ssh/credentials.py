"""Files with secrets that a benchmark needs on a host. No bundle holds them, so they go apart."""

import base64
import shlex
import threading
from collections.abc import Sequence
from pathlib import Path

from benchbase.backends.ssh.hosts import last_words, run_script
from benchbase.bundles.mentions import Mentions
from benchbase.bundles.sources import is_for_installers, withheld_link
from benchbase.core.credential_files import SMALL_BYTES, holds_a_secret
from benchbase.core.errors import PhaseError
from benchbase.core.hosts import Host
from benchbase.engine.workspace import Candidate

_PLACE = """set -e; umask 077; cd {base}; changed=
place() {{
    target=$(readlink -m "$1"); mkdir -p "$(dirname "$target")"
    if [[ $(base64 -w0 "$target" 2>&-) != "$2" ]]; then
        base64 -d <<<"$2" >"$target"; chmod go-rwx "$target"; changed=yes
    fi
}}
"""
_INSTALL = 'if [[ $changed ]]; then tools/bin/bench install --base "$PWD"; fi'


def needed_secret_files(candidate: Candidate) -> list[Path]:
    """Return the files of its folder that hold a secret, and that it names or runs."""
    workspace, benchmark = candidate
    code = workspace.code(benchmark)
    withheld = [
        path
        for name, path in (code.sources() if code else {}).items()
        if holds_a_secret(name, path, workspace.secrets)
        and path.stat().st_size <= 16 * SMALL_BYTES
        and not is_for_installers(path)
        and path.resolve() != workspace.suite.path.resolve()
    ]
    if not withheld:
        return []
    mentions = Mentions(workspace, benchmark)

    def is_needed(path: Path) -> bool:
        if path.suffix == ".py":
            return path.name == benchmark.main or mentions.could_spell(path.name)
        return mentions.has(path.name) or (path.name == ".env" and "dotenv" in mentions.text)

    return list(filter(is_needed, withheld))


def send_secret_files(
    host: Host, base: str, candidates: Sequence[Candidate], log: Path, stop: threading.Event
) -> None:
    """Send the files inside an ssh session, so that only their user can read them there."""
    files = {path for candidate in candidates for path in needed_secret_files(candidate)}
    if not files:
        return
    script = _PLACE.format(base=shlex.quote(base))
    for path in sorted(files):
        content = base64.b64encode(path.read_bytes()).decode()
        script += f"place {withheld_link(path)} '{content}'\n"
    if run_script(host, script + _INSTALL, log, stop):
        raise PhaseError(f"sending its credentials failed on {host.name}: {last_words(log)}")
