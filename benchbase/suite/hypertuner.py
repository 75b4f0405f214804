"""SambaTune Hypertuner's file, translated into a suite of one entry."""

import shlex
from typing import Any

from benchbase.core.errors import suggest
from benchbase.core.users import expanded
from benchbase.suite.tree import Place, Plain, Tree, is_null

_ARGUMENTS = ("compile-args", "model-args", "run-args")
_SETTINGS = {"iterations": "100", "method": "random", "batch": "1"}
_PARAMETERS = "samba-sweep-parameters"
_KEYS = ("app", *_ARGUMENTS, _PARAMETERS, *(f"parameter-sweep-{name}" for name in _SETTINGS), "env")
_LOWEST = {"batch-size": 0, "max-tiling-depth": 0, "microbatch-size": 1, "num-spatial-batches": 1}
_BOOLEANS = ("data-parallel", "fp32-params", "dropout-tiling-legalizer-error")
_CHOICES = {"tensor-parallel": ("None", "batch", "weight"), "mapping": ("section", "spatial")}


def is_hypertuner_file(document: Tree) -> bool:
    return isinstance(document.get("app"), str) or _PARAMETERS in document


def as_suite(document: Tree, origin: Place) -> Tree:
    """Return the suite that a Hypertuner file stands for."""
    places = document.places
    for key in document.keys() - set(_KEYS):
        hint = suggest(key, _KEYS)
        if "sweep" in key and hint.startswith(" Did"):
            raise places[key].error(f"Unknown key '{key}'.{hint}")
    if not isinstance(document.get("app"), str):
        raise origin.error("A Hypertuner file needs 'app: PATH', the script to run.")
    place = places["app"]
    app = (place.folder / expanded(document["app"])).resolve()
    if not app.is_file():
        raise place.error(f"There is no file {app}. 'app' is a path, from this file's folder.")
    # As a command, an app that gives no rate is tuned for its wall time.
    command = [app.name]
    if app.suffix == ".py":
        command = ["python", "-m", "benchprobe", "voir", app.name]
    sweep = _sweep(document, origin)
    entry = Tree()
    entry.put("definition", str(app.parent), place)
    entry.put("command", command, place)
    entry.put("argv", [word for key in _ARGUMENTS for word in _words(document, key)], place)
    entry.put("sweep", sweep, place)
    if "env" in document:
        entry.put("env", document["env"], places["env"])
    return Tree().put(app.stem.lstrip("_.") or "app", entry, place)


def _sweep(document: Tree, origin: Place) -> Tree:
    def place_of(key: str) -> Place:
        return document.places.get(key, document.places["app"])

    sweep = Tree().put("parameters", _parameters(document, origin), place_of(_PARAMETERS))
    for name, default in _SETTINGS.items():
        key = f"parameter-sweep-{name}"
        value = default if key not in document or is_null(document[key]) else document[key]
        if name == "batch" and value in ("false", "False"):
            value = "1"
        sweep.put(name, value, place_of(key))
    return sweep


def _words(document: Tree, key: str) -> list[str]:
    text = document.get(key, "")
    try:
        words = [] if is_null(text) else shlex.split(text.replace("\xa0", " "))
    except (ValueError, AttributeError) as error:
        raise document.places[key].error(f"{key} must be a shell-style string ({error}).") from None
    return [word.replace("${", "\\${") for word in words]


def _parameters(document: Tree, origin: Place) -> Tree:
    written = document.get(_PARAMETERS)
    if not isinstance(written, Tree):
        raise document.places.get(_PARAMETERS, origin).error(
            f"{_PARAMETERS} must map names to lists, such as 'batch-size: [1, 4, 10]'."
        )
    parameters = Tree()
    for key, values in written.items():
        name = key.lstrip("-")
        place = written.places[key]
        choices = values if isinstance(values, list) else [values]
        checked = [_checked(name, choice, place) for choice in choices]
        parameters.put(f"--{name}", checked, place)
    return parameters


def _checked(name: str, value: Any, place: Place) -> Any:
    text = value if isinstance(value, str) else ""
    is_a_count = text.isdecimal() and len(text) < 9
    if name in _LOWEST and not (is_a_count and _LOWEST[name] <= int(text) <= 65535):
        raise place.error(
            f"{name} must be a whole number from {_LOWEST[name]} to 65535, not '{value}'."
        )
    if name in _BOOLEANS:
        if text.lower() not in ("true", "false"):
            raise place.error(f"{name} must be true or false, not '{value}'.")
        return Plain(text.lower())
    if name == "tensor-parallel" and (text.lower() == "none" or is_null(value)):
        return Plain("null")
    if name in _CHOICES and text not in _CHOICES[name]:
        raise place.error(f"{name} must be one of {', '.join(_CHOICES[name])}, not '{value}'.")
    return value
