"""The site file: what a cluster needs of every job, kept out of the suites."""

import os
from typing import Any

from pydantic import Field, ValidationError

from benchbase.core.errors import BenchError, suggest
from benchbase.core.files import read_text
from benchbase.core.users import expanded, user_folder
from benchbase.suite.fields import Settings, Word, Words
from benchbase.suite.model import SlurmSettings
from benchbase.suite.programs import Launching
from benchbase.suite.tree import Parser, Place, Tree, is_null


class SshSettings(Settings):
    options: Words = ()
    at_once: int = Field(default=32, ge=1, le=200)  # each holds some of this process's files open
    base: Word | None = None


class SiteSettings(Settings):
    slurm: SlurmSettings = Field(default_factory=SlurmSettings)
    mpi: Launching = Field(default_factory=Launching)
    ssh: SshSettings = Field(default_factory=SshSettings)


def load_site(given: str | None) -> SiteSettings:
    """Return the site file that was named, or else the user's. Without one, nothing is set."""
    if named := given or os.environ.get("BENCHBASE_SITE"):
        path = expanded(named)
    elif (folder := user_folder("config")) and os.path.exists(folder / "site.yaml"):
        path = folder / "site.yaml"
    else:
        return SiteSettings()
    origin = Place(str(path), 1, path.parent)
    site = Parser().parse(read_text(path), origin) or Tree()
    if not isinstance(site, Tree):
        raise origin.error("A site file is a mapping, such as 'slurm: {account: NAME}'.")
    sections = {name: _without_nulls(keys) for name, keys in _without_nulls(site).items()}
    try:
        return SiteSettings.model_validate(sections)
    except ValidationError as error:
        raise _first_mistake(error, site) from None


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: item for key, item in value.items() if not is_null(item)}


def _first_mistake(error: ValidationError, site: Tree) -> BenchError:
    detail = error.errors()[0]
    path = detail["loc"]
    place = site.place_of(*path)
    key = str(path[-1])
    if detail["type"] != "extra_forbidden":
        wanted = detail["msg"].partition(" or instance")[0].replace("dictionary", "mapping")
        return place.error(f"{key}: {wanted}.")
    sections: dict[object, type[Settings]] = {"mpi": Launching, "ssh": SshSettings}
    section = sections[path[0]] if len(path) > 1 else SiteSettings
    return place.error(f"Unknown key '{key}'.{suggest(key, section.model_fields)}")
