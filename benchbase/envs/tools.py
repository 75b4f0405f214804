"""Command lines for virtualenv, pip-compile, pip and uv, under the site's pip settings."""

import ast
import functools
import glob
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from benchbase.core.caches import once_a_command
from benchbase.core.errors import PhaseError
from benchbase.core.records import Struct
from benchbase.core.users import user_folder
from benchbase.envs.git import outside_any_repository
from benchbase.envs.images import packages_for_image

_TRUE = ("1", "true", "yes", "on")
_UV_VARIABLES = {
    "index-url": "UV_DEFAULT_INDEX",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
    "keyring-provider": "UV_KEYRING_PROVIDER",
}
_SYSTEM_AUTHORITIES = (  # of Debian, Red Hat and SUSE
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
)
_WHERE = ("index-url", "find-links", "no-index", "trusted-host")
_UV_LISTS = {
    "find-links": "--find-links",
    "trusted-host": "--allow-insecure-host",
    "only-binary": "--only-binary",
    "no-binary": "--no-binary",
}


class Command(Struct, frozen=True):
    argv: list[str]
    env: dict[str, str]  # addresses go here: anyone can read a command line


def tool_variables() -> dict[str, str]:
    """Return the variables for pip and uv, which fail without a home and a cache to write to."""
    variables = outside_any_repository(os.environ)
    if not os.path.isabs(os.path.expanduser("~")):
        variables["HOME"] = _stand_in_home().name
    elif not _can_write_in(user_folder("cache")):
        variables["XDG_CACHE_HOME"] = _stand_in_home().name
    return variables


def _can_write_in(folder: Path | None) -> bool:
    if folder is None:
        return False
    nearest = next(path for path in folder.parents if os.path.exists(path))
    # Root may write anywhere by its rights, so only trying tells.
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError:
        return False
    return True


@functools.cache
def _stand_in_home() -> "tempfile.TemporaryDirectory[str]":
    """Python removes it when the process ends."""
    return tempfile.TemporaryDirectory(prefix="bench-home-")


@once_a_command
def pip_settings() -> dict[str, str]:
    """What `pip install` would use here, from all of pip's files and variables."""
    asked = subprocess.run(
        [sys.executable, "-m", "pip", "config", "list"],
        env=tool_variables(),
        capture_output=True,
        text=True,
    )
    if asked.returncode:
        raise PhaseError("pip cannot read its settings. `pip config list` shows why.")
    listed = dict(line.split("=", 1) for line in asked.stdout.splitlines() if "=" in line)
    return {
        key.removeprefix(section): value
        for section in ("global.", "install.", ":env:.")
        for key, quoted in listed.items()
        if key.startswith(section) and (value := ast.literal_eval(quoted))
    }


def site_constraints() -> list[str]:
    return pip_settings().get("constraint", "").split()


def _extra_indexes(index: str | None) -> str:
    return " ".join([*pip_settings().get("extra-index-url", "").split(), *filter(None, [index])])


def _in_pyenv(python: str | None) -> list[str]:
    """Neither virtualenv nor uv looks at pyenv's inactive versions."""
    root = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    found = sorted(glob.glob(f"{glob.escape(root)}/versions/*/bin/python"), reverse=True)
    return [path for path in found if f"{Path(path).parts[-3]}.".startswith(f"{python}.")]


def full_version(python: str | None) -> str:
    """Of an entry's `python`, which may name an interpreter. It may lack the patch release."""
    if not python or re.fullmatch(r"[\d.]+", python):
        return _with_patch(python or "{}.{}".format(*sys.version_info))
    script = "import sys; print('%d.%d.%d' % sys.version_info[:3])"
    try:
        return subprocess.check_output([python, "-c", script], text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        raise PhaseError(f"Cannot run {python}. Check the entry's `python`.") from None


def export_lock(
    project: Path, extras: Sequence[str], groups: Sequence[str], python: str | None
) -> list[str]:
    """Under the project's own settings: with the site's index, uv would call the lock stale."""
    import uv

    argv = [uv.find_uv_bin(), "export", "--locked", "--format=pylock.toml", f"--project={project}"]
    argv += ["--no-default-groups", "--no-python-downloads", "--no-progress", "--color=never"]
    argv += [f"--python={next(iter(_in_pyenv(python)), python or sys.executable)}"]
    return argv + [f"--extra={one}" for one in extras] + [f"--group={one}" for one in groups]


def make_venv(path: Path, python: str | None) -> Command:
    chosen = [f"--python={one}" for one in (python or sys.executable, *_in_pyenv(python))]
    return Command([sys.executable, "-m", "virtualenv", "--no-seed", *chosen, str(path)], {})


def install(
    installer: str, prefix: Path, files: list[str], index: str | None, afresh: bool = False
) -> Command:
    """`afresh` takes nothing from a cache."""
    python, refresh = str(prefix / "bin" / "python"), ["--reinstall"] if afresh else []
    if target := packages_for_image(prefix):  # its Python runs only inside the image
        return _uv(
            ["install", *_interpreter(prefix), f"--target={target}", *refresh, *files], index
        )
    if installer == "uv":
        return _uv(["install", "--compile-bytecode", "--python", python, *refresh, *files], index)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-input"]
    pip += ["--no-cache-dir", "--force-reinstall"] if afresh else []
    return Command([*pip, *files], {"PIP_EXTRA_INDEX_URL": _extra_indexes(index)})


def make_wheels(prefix: Path | None, wanted: str, folder: Path, index: str | None) -> Command:
    """For that environment's Python, or else for ours."""
    if prefix and (target := packages_for_image(prefix)):
        version = target.parent.name.removeprefix("python")
        words = [
            "download",
            f"--python-version={version}",
            "--only-binary=:all:",
            f"--dest={folder}",
        ]
    else:
        words = [f"--python={prefix / 'bin' / 'python'}"] if prefix else []
        words += ["wheel", f"--wheel-dir={folder}"]
    argv = [sys.executable, "-m", "pip", *words, "--no-input", "--no-deps", "-r", wanted]
    argv += ["--no-cache-dir"] if prefix else []  # its build of a source archive may be stale
    argv += ["--retries=1"] if index else []  # it would wait anew for each package if that is down
    # pip reads the settings under [install] for that command alone.
    env = {
        f"PIP_{key.upper().replace('-', '_')}": v
        for key, v in pip_settings().items()
        if key in _WHERE
    }
    return Command(argv, env | {"PIP_EXTRA_INDEX_URL": _extra_indexes(index)})


def _interpreter(prefix: Path) -> list[str]:
    if target := packages_for_image(prefix):
        return [
            "--python",
            sys.executable,
            "--python-version",
            target.parent.name.removeprefix("python"),
        ]
    return ["--python", str(prefix / "bin" / "python")]


def resolve_with_uv(prefix: Path, files: list[str], index: str | None) -> Command:
    return _uv(["compile", *_interpreter(prefix), "--quiet", *files], index)


def _with_patch(python: str) -> str:
    """Resolvers take 3.11 for 3.11.0, which a package that runs here may not support."""
    host = "{}.{}.{}".format(*sys.version_info)
    return host if host.startswith(f"{python}.") else python


def resolve_for(python: str, files: list[str], index: str | None) -> Command:
    """For a version of Python that need not be installed."""
    target = ["--python", sys.executable, "--python-version", _with_patch(python)]
    return _uv(["compile", *target, "--quiet", "--no-header", "--no-annotate", *files], index)


def list_releases(name: str, python: str, options: list[str], index: str | None) -> Command:
    pip = [
        sys.executable,
        "-m",
        "pip",
        "index",
        "versions",
        "--no-input",
        "--disable-pip-version-check",
    ]
    words = [word for line in options for word in shlex.split(line)]
    env = {"PIP_EXTRA_INDEX_URL": _extra_indexes(index)}
    return Command([*pip, f"--python-version={_with_patch(python)}", *words, "--", name], env)


def resolve_with_pip_tools(python: str, files: list[str], index: str | None) -> Command:
    options = [
        "--no-config",
        "--no-header",
        "--no-emit-options",
        "--allow-unsafe",
        "--strip-extras",
    ]
    site = [f"--constraint={path}" for path in site_constraints()]
    env = {"PIP_EXTRA_INDEX_URL": _extra_indexes(index), "PIP_NO_INPUT": "1"}
    return Command([python, "-m", "piptools", "compile", "--quiet", *options, *site, *files], env)


@once_a_command
def trouble_with_index(address: str) -> str | None:
    """Ask an index for a package that no one has, and return why it gave no answer, if so.

    Left to themselves, pip passes over an index that is down, and uv over one that refuses a login.
    """
    if urlsplit(address).scheme in ("file", ""):
        return None if os.path.isdir(unquote(urlsplit(address).path)) else "is not there"
    words = ["compile", "-", "--no-deps", f"--python={sys.executable}"]
    command = _uv(words, None, strategy="first-index")  # with the other, uv hides a refusal
    only_this_index = {"UV_DEFAULT_INDEX": address, "UV_INDEX": "", "UV_EXTRA_INDEX_URL": ""}
    answer = subprocess.run(
        command.argv,
        input="benchbase-asks-for-no-such-package",
        env={**tool_variables(), **command.env, **only_this_index},
        capture_output=True,
        text=True,
        errors="replace",
    ).stderr
    # A public index in a bucket says 403 of any package that it lacks.
    if "401 Unauthorized" in answer or ("403 Forbidden" in answer and urlsplit(address).username):
        return "refuses the login"
    if "Failed to fetch" in answer and str(urlsplit(address).hostname) in answer:
        return "cannot be reached"
    return None


def _authorities() -> str | None:
    """The certificates that pip trusts. uv by itself trusts only those that it was built with."""
    named = map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"))
    return next(
        (path for path in (*named, *_SYSTEM_AUTHORITIES) if path and os.path.isfile(path)), None
    )


def _uv(words: list[str], index: str | None, strategy: str = "unsafe-best-match") -> Command:
    """The usual strategy takes the best release on any index, as pip does."""
    import uv

    settings = pip_settings()
    argv = [uv.find_uv_bin(), "pip", *words, "--no-config", f"--index-strategy={strategy}"]
    argv += [f"--constraint={path}" for path in site_constraints()]
    for key, flag in _UV_LISTS.items():
        values = settings.get(key, "").split()
        # pip passes over a folder that is not there, where uv would stop.
        argv += [
            f"{flag}={v}" for v in values if key != "find-links" or "://" in v or os.path.exists(v)
        ]
    if settings.get("no-index", "").lower() in _TRUE:
        argv.append("--no-index")
    env = {variable: settings[key] for key, variable in _UV_VARIABLES.items() if key in settings}
    if (authorities := _authorities()) and "cert" not in settings:
        env["SSL_CERT_FILE"] = authorities
    if extra := _extra_indexes(index):
        env["UV_INDEX"] = extra
    if timeout := settings.get("timeout") or settings.get("default-timeout"):
        env["UV_HTTP_TIMEOUT"] = str(max(1, round(float(timeout))))
    return Command(argv, env)
