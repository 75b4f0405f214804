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
_WHERE_TO_LOOK = ("index-url", "find-links", "no-index", "trusted-host")
_PIP = (sys.executable, "-m", "pip")
_UV_LISTS = {
    "find-links": "--find-links",
    "trusted-host": "--allow-insecure-host",
    "only-binary": "--only-binary",
    "no-binary": "--no-binary",
}


class ToolCommand(Struct, frozen=True):
    """A command line, and the variables that it gets on top of `tool_variables`."""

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
    """Return a temporary home, which Python removes when the process ends."""
    return tempfile.TemporaryDirectory(prefix="bench-home-")


@once_a_command
def pip_settings() -> dict[str, str]:
    """Return what `pip install` would use here, from all of pip's files and variables."""
    answer = subprocess.run(
        [*_PIP, "config", "list"], env=tool_variables(), capture_output=True, text=True
    )
    if answer.returncode:
        raise PhaseError("pip cannot read its settings. `pip config list` shows why.")
    listed = dict(line.split("=", 1) for line in answer.stdout.splitlines() if "=" in line)
    settings = {}
    for section in ("global.", "install.", ":env:."):  # each overrides those before it
        for key, quoted in listed.items():
            if key.startswith(section) and (value := ast.literal_eval(quoted)):
                settings[key.removeprefix(section)] = value
    return settings


def site_constraints() -> list[str]:
    return pip_settings().get("constraint", "").split()


def _extra_indexes(index: str | None) -> str:
    """Return the site's extra indexes and this one, as the value of a variable."""
    addresses = pip_settings().get("extra-index-url", "").split()
    if index:
        addresses.append(index)
    return " ".join(addresses)


def _in_pyenv(python: str | None) -> list[str]:
    """Return pyenv's interpreters of a version. Neither virtualenv nor uv finds inactive ones."""
    root = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    interpreters = sorted(glob.glob(f"{glob.escape(root)}/versions/*/bin/python"), reverse=True)
    return [path for path in interpreters if f"{Path(path).parts[-3]}.".startswith(f"{python}.")]


def full_version(python: str | None) -> str:
    """Return the version of an entry's `python`, which may name an interpreter.

    It may lack the patch release.
    """
    if not python or re.fullmatch(r"[\d.]+", python):
        return _with_patch(python or "{}.{}".format(*sys.version_info))
    script = "import sys; print('%d.%d.%d' % sys.version_info[:3])"
    try:
        return subprocess.check_output([python, "-c", script], text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        raise PhaseError(f"Cannot run {python}. Check the entry's `python`.") from None


def minor_of(version: str) -> str:
    """Return 3.11 for 3.11.7."""
    return ".".join(version.split(".")[:2])


def python_markers(python: str | None) -> dict[str, str]:
    """Return the values that environment markers have for an entry's `python`."""
    version = full_version(python)
    return {"python_version": minor_of(version), "python_full_version": version}


def export_lock(
    project: Path, extras: Sequence[str], groups: Sequence[str], python: str | None
) -> list[str]:
    """Return the command line that prints a uv.lock as a pylock.toml.

    It runs under the project's own settings. With the site's index, uv would call the lock stale.
    """
    import uv

    interpreter = next(iter(_in_pyenv(python)), python or sys.executable)
    argv = [uv.find_uv_bin(), "export", "--locked", "--format=pylock.toml", f"--project={project}"]
    argv += ["--no-default-groups", "--no-python-downloads", "--no-progress", "--color=never"]
    argv.append(f"--python={interpreter}")
    argv += [f"--extra={extra}" for extra in extras]
    argv += [f"--group={group}" for group in groups]
    return argv


def make_venv(path: Path, python: str | None) -> ToolCommand:
    interpreters = [python or sys.executable, *_in_pyenv(python)]
    choices = [f"--python={interpreter}" for interpreter in interpreters]
    return ToolCommand([sys.executable, "-m", "virtualenv", "--no-seed", *choices, str(path)], {})


def install(
    installer: str, prefix: Path, files: list[str], index: str | None, afresh: bool = False
) -> ToolCommand:
    """Return the command that installs into `prefix`. With `afresh`, it trusts no cache."""
    python = str(prefix / "bin" / "python")
    reinstall = ["--reinstall"] if afresh else []
    if target := packages_for_image(prefix):  # its Python runs only inside the image
        words = ["install", *_interpreter(prefix), f"--target={target}"]
        return _uv([*words, *reinstall, *files], index)
    if installer == "uv":
        return _uv(["install", "--compile-bytecode", "--python", python, *reinstall, *files], index)
    argv = [*_PIP, "--python", python, "install", "--no-input"]
    if afresh:
        argv += ["--no-cache-dir", "--force-reinstall"]
    return ToolCommand([*argv, *files], {"PIP_EXTRA_INDEX_URL": _extra_indexes(index)})


def make_wheels(prefix: Path | None, wanted: str, folder: Path, index: str | None) -> ToolCommand:
    """Return the command that puts a wheel of each package in the file `wanted` into `folder`.

    They are for the Python of the environment `prefix`, or else for ours.
    """
    argv = list(_PIP)
    if prefix and (version := _image_python(prefix)):
        argv += ["download", f"--python-version={version}", "--only-binary=:all:"]
        argv.append(f"--dest={folder}")
    else:
        if prefix:
            argv.append(f"--python={prefix / 'bin' / 'python'}")
        argv += ["wheel", f"--wheel-dir={folder}"]
    argv += ["--no-input", "--no-deps", "-r", wanted]
    if prefix:
        argv.append("--no-cache-dir")  # its build of a source archive may be stale
    if index:
        argv.append("--retries=1")  # it would wait anew for each package if that is down
    # pip reads the settings under [install] for that command alone.
    env = {
        f"PIP_{key.upper().replace('-', '_')}": value
        for key, value in pip_settings().items()
        if key in _WHERE_TO_LOOK
    }
    return ToolCommand(argv, env | {"PIP_EXTRA_INDEX_URL": _extra_indexes(index)})


def _image_python(prefix: Path) -> str | None:
    """Return the minor version of the image's Python that an environment was made for, if any."""
    packages = packages_for_image(prefix)
    return packages.parent.name.removeprefix("python") if packages else None


def _interpreter(prefix: Path) -> list[str]:
    """Return uv's options that choose an environment's Python."""
    if version := _image_python(prefix):
        return ["--python", sys.executable, "--python-version", version]
    return ["--python", str(prefix / "bin" / "python")]


def resolve_with_uv(prefix: Path, files: list[str], index: str | None) -> ToolCommand:
    return _uv(["compile", *_interpreter(prefix), "--quiet", *files], index)


def _with_patch(python: str) -> str:
    """Add our own patch release to a version, if it is our minor version.

    Resolvers take 3.11 for 3.11.0, which a package that runs here may not support.
    """
    host = "{}.{}.{}".format(*sys.version_info)
    return host if host.startswith(f"{python}.") else python


def resolve_for(python: str, files: list[str], index: str | None) -> ToolCommand:
    """Return the command that resolves for a version of Python that need not be installed."""
    target = ["--python", sys.executable, "--python-version", _with_patch(python)]
    return _uv(["compile", *target, "--quiet", "--no-header", "--no-annotate", *files], index)


def list_releases(name: str, python: str, options: list[str], index: str | None) -> ToolCommand:
    argv = [*_PIP, "index", "versions", "--no-input", "--disable-pip-version-check"]
    argv.append(f"--python-version={_with_patch(python)}")
    for line in options:
        argv += shlex.split(line)
    return ToolCommand([*argv, "--", name], {"PIP_EXTRA_INDEX_URL": _extra_indexes(index)})


def resolve_with_pip_tools(python: str, files: list[str], index: str | None) -> ToolCommand:
    options = [
        "--no-config",
        "--no-header",
        "--no-emit-options",
        "--allow-unsafe",
        "--strip-extras",
    ]
    site = [f"--constraint={path}" for path in site_constraints()]
    env = {"PIP_EXTRA_INDEX_URL": _extra_indexes(index), "PIP_NO_INPUT": "1"}
    return ToolCommand(
        [python, "-m", "piptools", "compile", "--quiet", *options, *site, *files], env
    )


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
    """Return the file of certificates that pip trusts. uv trusts only those it was built with."""
    named = map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"))
    for path in (*named, *_SYSTEM_AUTHORITIES):
        if path and os.path.isfile(path):
            return path
    return None


def _uv(words: list[str], index: str | None, strategy: str = "unsafe-best-match") -> ToolCommand:
    """Return a `uv pip` command under the site's pip settings.

    The usual strategy takes the best release on any index, as pip does.
    """
    import uv

    argv = [uv.find_uv_bin(), "pip", *words, "--no-config", f"--index-strategy={strategy}"]
    return ToolCommand([*argv, *_site_options_for_uv()], _site_variables_for_uv(index))


def _site_options_for_uv() -> list[str]:
    settings = pip_settings()
    options = [f"--constraint={path}" for path in site_constraints()]
    for key, flag in _UV_LISTS.items():
        for value in settings.get(key, "").split():
            # pip passes over a folder that is not there, where uv would stop.
            is_a_folder = key == "find-links" and "://" not in value
            if not is_a_folder or os.path.exists(value):
                options.append(f"{flag}={value}")
    if settings.get("no-index", "").lower() in _TRUE:
        options.append("--no-index")
    return options


def _site_variables_for_uv(index: str | None) -> dict[str, str]:
    settings = pip_settings()
    env = {variable: settings[key] for key, variable in _UV_VARIABLES.items() if key in settings}
    if (authorities := _authorities()) and "cert" not in settings:
        env["SSL_CERT_FILE"] = authorities
    if extra_indexes := _extra_indexes(index):
        env["UV_INDEX"] = extra_indexes
    if timeout := settings.get("timeout") or settings.get("default-timeout"):
        env["UV_HTTP_TIMEOUT"] = str(max(1, round(float(timeout))))
    return env
