"""The site file: what a cluster needs of every job, kept out of the suites."""

import os

from pydantic import Field, ValidationError

from benchbase.core.errors import suggest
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


class Site(Settings):
    slurm: SlurmSettings = Field(default_factory=SlurmSettings)
    mpi: Launching = Field(default_factory=Launching)
    ssh: SshSettings = Field(default_factory=SshSettings)


def load_site(given: str | None) -> Site:
    if named := given or os.environ.get("BENCHBASE_SITE"):
        path = expanded(named)
    elif (folder := user_folder("config")) and os.path.exists(folder / "site.yaml"):
        path = folder / "site.yaml"
    else:
        return Site()
    origin = Place(str(path), 1, path.parent)
    site = Parser().parse(read_text(path), origin) or Tree()
    if not isinstance(site, Tree):
        raise origin.error("A site file is a mapping, such as 'slurm: {account: NAME}'.")
    sections = {
        name: {k: v for k, v in keys.items() if not is_null(v)} if isinstance(keys, dict) else keys
        for name, keys in site.items()
        if not is_null(keys)
    }
    try:
        return Site.model_validate(sections)
    except ValidationError as error:
        detail = error.errors()[0]
        place, key = site.place_of(*detail["loc"]), str(detail["loc"][-1])
        if detail["type"] != "extra_forbidden":
            wanted = detail["msg"].partition(" or instance")[0].replace("dictionary", "mapping")
            raise place.error(f"{key}: {wanted}.") from None
        inner: dict[object, type[Settings]] = {"mpi": Launching, "ssh": SshSettings}
        known = (inner[detail["loc"][0]] if detail["loc"][1:] else Site).model_fields
        raise place.error(f"Unknown key '{key}'.{suggest(key, known)}") from None
