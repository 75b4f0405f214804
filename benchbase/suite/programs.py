"""The keys for programs that are not voir scripts: build, modules, mpi, reader and service."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from benchbase.suite.fields import JobFiles, Keyword, Pattern, Settings, Word, Words


def _module_names(names: tuple[str, ...]) -> tuple[str, ...]:
    words = tuple(word for name in names for word in name.replace(",", " ").split())
    if any(word.startswith("-") for word in words):
        raise ValueError("takes the names of modules, not options")
    return words


Modules = Annotated[Words, AfterValidator(_module_names)]


class Launching(Settings):
    """What a site file may settle for every MPI job."""

    launcher: Annotated[Literal["mpirun", "srun"], Keyword] = "mpirun"
    bind: Annotated[Literal["none", "hwthread", "core", "numa", "socket"], Keyword] | None = None
    flags: Words = Field(default=(), description="For the launcher, after the site's.")


class Mpi(Launching):
    nodes: int = Field(1, ge=1, le=100_000)
    ranks_per_node: int | None = Field(
        None, ge=1, le=10_000, description="The default is one for each GPU, or else one."
    )

    def at(self, site: Launching) -> "Mpi":
        """Return these settings on top of the site's."""
        settings = site.model_dump(exclude_unset=True) | self.model_dump(exclude_unset=True)
        if settings.get("launcher", site.launcher) != site.launcher:  # its flags are for another
            settings["flags"] = self.flags
        elif self.flags[: len(site.flags)] != site.flags:  # a bundled entry has them already
            settings["flags"] = site.flags + self.flags
        return Mpi.model_validate(settings)


class ReaderSettings(Settings):
    name: str
    file: JobFiles | None = Field(None, description="A glob for the file that the tool writes.")
    headline: str | None = Field(None, description="The metric that is the benchmark's value.")

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given


class Readiness(Settings):
    http: Annotated[str, Field(pattern="^https?://")] | None = None
    log: Pattern | None = None
    port: Annotated[int, Field(ge=2, le=65535)] | bool = Field(
        default=False, description="true is {port}."
    )

    @model_validator(mode="after")
    def _has_one_sign(self) -> "Readiness":
        signs = [sign for sign in (self.http, self.log, self.port) if sign]
        if len(signs) != 1:
            raise ValueError("needs exactly one of http, log and port")
        return self


class Service(Settings):
    command: Annotated[Words, Field(min_length=1)]
    ready: Readiness = Field(default_factory=lambda: Readiness(port=True))
    timeout: float = Field(600, gt=0, le=1e8, description="Seconds that it may take to get ready.")
    reuse: bool = Field(default=False, description="All repeats meet one start of the server.")


Build = Word | tuple[Word, ...]


def check_build(build: Build, command: tuple[str, ...]) -> None:
    """Raise ValueError for a build that could not run, or whose program another could replace."""
    if not isinstance(build, str) and re.match(r"[\w+-]+ |\S+ -", build[0]):
        raise ValueError("has whole commands in its build's list. Write them as a text: 'a && b'")
    program = command[0] if command else ""
    shared = re.match(r"\{(data|extra|cache|base)\}", program)
    if shared and shared[0] in str(build):
        raise ValueError(
            f"builds its program into {shared[0]}, where another build could replace it. "
            "Leave it in the build's own folder, and run it as ./NAME"
        )
