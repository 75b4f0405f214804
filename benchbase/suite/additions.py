"""What benchbase adds to an entry, and how the stored form of an entry spells it.

The stored form is the JSON in manifests, saved suites, bundles and BENCHBASE_ENTRY. There each
addition has a key that starts with `@`, apart from every name that a benchmark may use itself.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchbase.suite.aoe import SearchOptions
from benchbase.suite.fields import Settings

STORED_KEYS = {
    "variant": "@variant",
    "git": "@git",
    "scaling_series": "@scaling",
    "search": "@search",
    "profiling": "@profile",
    "data_must_match": "@data",
    "shared_packages": "@shared",
    "lists_all_packages": "@listed",
    "restored_variables": "@inherited",
}


class GitOrigin(Settings):
    """The repository that a definition is fetched from."""

    url: str
    branch: str


class InsideSearch(SearchOptions):
    """The search that benchtune makes inside a model, in place of a measurement."""

    scope: str
    budget_s: float | None


class Profiling(Settings):
    """How an extra job is profiled: sampled by py-spy, or else traced by PyTorch."""

    folder: str  # each job writes into a folder of its name under this one
    py_spy: str | None = None  # the program's path
    rate: int | None = None  # py-spy's samples a second


class EntryAdditions(Settings):
    """What benchbase knows of an entry beyond its settings. No suite can write these."""

    # Its name in an experiment, which keeps its results out of the benchmark's history.
    variant: str | None = None
    git: GitOrigin | None = None
    # The name that a matrix's entries share if they differ only in their nodes or ranks.
    scaling_series: str | None = None
    search: InsideSearch | None = None
    profiling: Profiling | None = None
    # The parts of the prepare stamp that an experiment needs to be the same. None means all.
    data_must_match: tuple[str, ...] | None = None
    # The environment whose packages the environments of an experiment share.
    shared_packages: Path | None = None
    # Its pins name every package that it needs, so nothing is left to resolve.
    lists_all_packages: bool = False
    # The variables that a stored run inherited, for an experiment. None unsets one.
    restored_variables: dict[str, str | None] = {}

    def updated(self, changes: "EntryAdditions") -> "EntryAdditions":
        """Return these additions, with those that were given to `changes` in their place."""
        given = {name: getattr(changes, name) for name in changes.model_fields_set}
        return self.model_copy(update=given)

    def as_stored(self) -> dict[str, Any]:
        """Return the additions that were given, under their stored keys."""
        given = self.model_dump(mode="json", exclude_unset=True)
        return {STORED_KEYS[name]: value for name, value in given.items()}


def split_stored(entry: Mapping[str, Any]) -> tuple[dict[str, Any], EntryAdditions]:
    """Return the settings and the additions of an entry in its stored form."""
    settings = dict(entry)
    additions = {name: settings.pop(key) for name, key in STORED_KEYS.items() if key in entry}
    return settings, EntryAdditions.model_validate(additions)
