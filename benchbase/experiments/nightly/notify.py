"""Telling someone of a night: through a shell command, or at an address that Apprise knows."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.jobs import describe_exit
from benchbase.core.secrets import Secrets

if TYPE_CHECKING:
    from apprise import Apprise

_TIMEOUT_S = 120
_TAKE_FILES = ("json", "form", "mailto")


def address_of(given: str, secrets: Secrets) -> str | None:
    """Return the address that --notify names, and learn it as a secret. A command gives None.

    `$NAME` stands for a variable, which keeps a token off command lines.
    """
    if variable := re.fullmatch(r"\$\{?(\w+)\}?", given):
        given = os.environ.get(variable[1], "")
        if not given:
            raise BenchError(f"--notify names the variable {variable[1]}, which is not set.")
    if not re.match(r"\s*[A-Za-z][\w+-]*://", given):
        return None
    secrets.learn({"secret": given.strip()})  # a token can be in any part of it
    return given.strip()


def services(address: str) -> "Apprise":
    """Return the services at the addresses. An http address of no known service is a webhook."""
    from apprise import Apprise

    known = Apprise()
    for url in address.split():
        if not known.add(url) and not known.add(re.sub(r"^http", "json", url)):
            raise BenchError(
                f"--notify: this {url.partition(':')[0]}:// address is not url that Apprise can "
                "use. Its manual has the form for each service."
            )
    return known


def notify(given: str, summary: str, is_alarm: bool, result: Path, secrets: Secrets) -> None:
    """Send the summary to an address, or run a command with it. `result` is the night's JSON."""
    summary = secrets.without_words().hide(summary)
    if address := address_of(given, secrets):
        _send(address, summary, is_alarm, result)
        return
    variables = {"SUMMARY": summary, "STATUS": "alarm" if is_alarm else "ok", "RESULT": str(result)}
    try:
        subprocess.run(
            given,
            shell=True,
            input=f"{summary}\n",
            text=True,
            errors="backslashreplace",
            env={**os.environ, **{f"BENCHBASE_{key}": value for key, value in variables.items()}},
            stdout=sys.stderr,
            check=True,
            timeout=_TIMEOUT_S,
        )
    # Their variables messages repeat the command, which may hold a token.
    except subprocess.CalledProcessError as error:
        raise PhaseError(f"The command {describe_exit(error.returncode)}.") from None
    except subprocess.TimeoutExpired:
        raise PhaseError(f"The command took over {_TIMEOUT_S} s.") from None


def _send(address: str, summary: str, is_alarm: bool, result: Path) -> None:
    import apprise

    failed = []
    for service in services(address):
        scheme = service.url().partition(":")[0]
        is_sent = apprise.Apprise(service).notify(
            body=summary,
            title=summary.partition("\n")[0],
            notify_type="failure" if is_alarm else "success",
            body_format="text",  # so that it escapes a <!channel> or a <b> in a log
            attach=str(result) if scheme.removesuffix("s") in _TAKE_FILES else None,
        )
        if not is_sent:
            failed.append(f"{scheme}://")
    if failed:
        raise PhaseError(
            f"Nothing was delivered to the {' and '.join(failed)} address. "
            "`python -m apprise -vv -b test ADDRESS` shows why."
        )
