"""The package indexes that an entry or a project adds to the site's."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from benchbase.core.files import read_text
from benchbase.core.records import Struct
from benchbase.envs.pyproject import FILE, parse_toml

_ADDRESS = re.compile(r"""https?://[^\s"',]+""")
_UV_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")


class Index(Struct, frozen=True):
    """An index on top of the site's. Only an optional one may be done without."""

    address: str
    variable: str | None = None  # with which a site replaces it
    is_optional: bool = False


def variant_index(variant: str, address: str | None, is_optional: bool) -> Index | None:
    """Return an entry's index for a variant, or the one that the site has put in its place."""
    variable = f"BENCHBASE_INDEX_{variant.upper()}"
    chosen = os.environ.get(variable, address)
    if not chosen:
        return None
    return Index(chosen, variable, is_optional=is_optional and chosen == address)


def indexes_among(options: Collection[str]) -> list[Index]:
    """Return the indexes that the options of requirements files name."""
    if "--no-index" in options:
        return []
    pattern = re.compile(r"(?:--(?:extra-)?index-url|-i)[=\s]*(\S+)")
    return [Index(match[1]) for match in map(pattern.fullmatch, options) if match]


def without_login(address: str) -> str:
    return re.sub(r"://[^/]*@", "://", address)


def options_for_named_indexes(folders: Iterable[Path]) -> dict[str, str]:
    """Return an installer's option for each index that uv knows of in these folders.

    They are keyed by the address as a lock spells it, which has no login and no last slash.
    """
    user_settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    paths = [Path("/etc/uv/uv.toml"), Path(user_settings, "uv", "uv.toml")]
    paths += [folder / name for folder in folders for name in (FILE, "uv.toml")]
    texts = {path: read_text(path) for path in paths if os.path.isfile(path)}

    # Other tools write locks too, so any address in a project's settings may be an index.
    stated = [*texts.values(), *(os.environ.get(name, "") for name in _UV_VARIABLES)]
    places = [("--extra-index-url", url) for text in stated for url in _ADDRESS.findall(text)]
    for path, text in texts.items():
        settings = parse_toml(text, path)
        if path.name == FILE:
            settings = settings.get("tool", {}).get("uv", {})
        places += _uv_places(settings)

    # Of two spellings of one address, the one with a login wins.
    places.sort(key=lambda place: place[1] != without_login(place[1]))
    return {without_login(url).rstrip("/"): f"{flag} {url}" for flag, url in places}


def _uv_places(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield an installer's flag and the address of each index in uv's settings."""
    for address in settings.get("find-links", ()):
        yield "--find-links", address
    for index in settings.get("index", ()):
        flag = "--find-links" if index.get("format") == "flat" else "--extra-index-url"
        yield flag, _with_login(index.get("url", ""), index.get("name", ""))


def _with_login(address: str, name: str) -> str:
    """Add the login that uv takes from the variables of a named index."""
    prefix = f"UV_INDEX_{re.sub('[^A-Z0-9]', '_', name.upper())}"
    user = os.environ.get(f"{prefix}_USERNAME", "")
    password = os.environ.get(f"{prefix}_PASSWORD", "")
    if not (user or password):
        return address
    login = f"{quote(user, safe='')}:{quote(password, safe='')}"
    return without_login(address).replace("://", f"://{login}@", 1)
