"""The site file: what a cluster needs of every job, kept out of the suites."""

import os
from pathlib import Path

from pydantic import ValidationError

from benchbase.core.errors import suggest
from benchbase.core.files import read_text
from benchbase.suite.model import SlurmSettings
from benchbase.suite.tree import Parser, Place, Tree, is_null


def load_site(given: str | None) -> SlurmSettings:
    import platformdirs

    default = platformdirs.user_config_path("benchbase") / "site.yaml"
    named = given or os.environ.get("BENCHBASE_SITE")
    path = Path(named).expanduser() if named else default
    if not named and not path.exists():
        return SlurmSettings()
    origin = Place(str(path), 1, path.parent)
    site = Parser().parse(read_text(path), origin) or Tree()
    if not isinstance(site, Tree):
        raise origin.error("A site file is a mapping, such as 'slurm: {account: NAME}'.")
    for key in site.keys() - {"slurm"}:
        raise site.places[key].error(f"Unknown key '{key}'.{suggest(key, ['slurm'])}")
    settings = site.get("slurm", {})
    try:
        return SlurmSettings.model_validate(
            {k: v for k, v in settings.items() if not is_null(v)}
            if isinstance(settings, dict)
            else settings
        )
    except ValidationError as error:
        detail = error.errors()[0]
        raise site.place_of("slurm", *detail["loc"]).error(f"{detail['msg']}.") from None
