"""Environment Modules and Lmod, through the `module` function that both give to bash."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from itertools import pairwise

from benchbase.core.errors import PhaseError
from benchbase.core.records import Struct
from benchbase.core.text import printable, shorten

_TIMEOUT_S = 300
_NO_MODULE_COMMAND = 97
# cron and batch jobs may start without the function, so it is looked for where sites keep it.
_LOAD = f"""
exec 3>&1 1>&2
for init in "${{LMOD_CMD%/libexec/*}}/init/bash" "$MODULESHOME/init/bash" \\
        /etc/profile.d/{{*modules,*lmod}}.sh /usr/share/{{modules,Modules,lmod/lmod}}/init/bash; do
    type module >/dev/null 2>&1 && break
    [[ -f $init ]] && source "$init"
done
type module >/dev/null 2>&1 || exit {_NO_MODULE_COMMAND}
for name; do
    module load "$name" || exit 1
    printf '%s\\0' "$LOADEDMODULES" >&3
done
# What unloading takes off the path is theirs, even if the shell had loaded them before.
(
    [[ $PYTHONPATH ]] && for ((i = $#; i > 0; i--)); do module unload "${{!i}}"; done
    printf '%s\\0' "$PYTHONPATH" >&3
) >/dev/null 2>&1
env -0 >&3
"""
_OF_THE_SHELL = ("_", "SHLVL", "PWD", "OLDPWD")


class LoadedModules(Struct, frozen=True):
    """The variables of a shell that has loaded some modules."""

    variables: dict[str, str]
    python_path: tuple[str, ...]  # the folders of PYTHONPATH that come from the modules


def with_modules(names: Sequence[str], variables: Mapping[str, str]) -> LoadedModules:
    """Load the modules in this order, and fail unless all of them end up loaded."""
    command = f"module load {' '.join(names)}"
    done = _run_loader(names, variables, command)
    errors = done.stderr.decode(errors="replace")
    reason = shorten(" ".join(printable(errors).split()), 500).rstrip(".")
    if done.returncode or ":ERROR:" in errors:  # release 3 of Environment Modules exits 0
        raise PhaseError(
            f"`{command}` failed: {reason}. `module avail` lists those that there are."
        )
    # The script prints LOADEDMODULES after each name, PYTHONPATH without them, and every variable.
    records = os.fsdecode(done.stdout).split("\0")
    after_each = records[: len(names)]
    path_without_them, *assignments = records[len(names) :]
    if missing := _not_loaded(names, [variables.get("LOADEDMODULES", ""), *after_each]):
        detail = f": {reason}" if reason else ""
        raise PhaseError(
            f"`{command}` left {' '.join(missing)} unloaded{detail}. "
            "Try it by hand, and name each module as `module list` then shows it."
        )
    pairs = (assignment.partition("=") for assignment in assignments if assignment)
    loaded = {name: value for name, _, value in pairs if name not in _OF_THE_SHELL}
    loaded |= {name: variables[name] for name in _OF_THE_SHELL if name in variables}
    of_the_user = set(variables.get("PYTHONPATH", "").split(":"))
    of_the_user &= set(path_without_them.split(":"))
    folders = filter(None, loaded.get("PYTHONPATH", "").split(":"))
    return LoadedModules(loaded, tuple(folder for folder in folders if folder not in of_the_user))


def _run_loader(
    names: Sequence[str], variables: Mapping[str, str], command: str
) -> "subprocess.CompletedProcess[bytes]":
    try:
        done = subprocess.run(
            ["bash", "-c", _LOAD, "bash", *names],
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise PhaseError(f"`{command}` took over {_TIMEOUT_S} s. Try it by hand.") from None
    if done.returncode == _NO_MODULE_COMMAND:
        raise PhaseError(
            f"Cannot load {' '.join(names)}: there is no `module` command. Run bench from a shell "
            "that has one, or set MODULESHOME."
        )
    return done


def _not_loaded(names: Sequence[str], states: Sequence[str]) -> list[str]:
    """Return the names that are not loaded in the end.

    Lmod exits 0 for a module that declines to load, or that a later one makes inactive. `states`
    are the values of LOADEDMODULES at the start and after each name.
    """
    loaded = [state.split(":") for state in states]
    missing = []
    for name, (before, after) in zip(names, pairwise(loaded), strict=False):
        # An alias is known only by what it added, in which it comes after its dependencies.
        added = [module for module in after if module not in before]
        last_added = added[-1] if added else None
        if not any(_is_named(module, name) or module == last_added for module in loaded[-1]):
            missing.append(name)
    return missing


def _is_named(module: str, name: str) -> bool:
    """Tell whether a name such as gcc, gcc/13, gcc@13 or gcc/default fits gcc/13.2.0."""
    start = re.sub(r"/(default|latest)?$", "", name.replace("@", "/"))
    separators = "/.-" if re.search(r"/\d[^/]*$", start) else "/"
    return bool(re.match(rf"{re.escape(start)}([{separators}]|$)", module.replace("@", "/")))


def module_versions(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the version of each loaded module, also of those that another brought in."""
    versions = {}
    for module in filter(None, variables.get("LOADEDMODULES", "").split(":")):
        family, _, version = module.rpartition("/")
        if family:
            versions[family] = version
        else:
            versions[version] = "loaded"
    return versions
