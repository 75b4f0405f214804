"""The addresses of a site's pages, and of places within a page."""

import functools
import re
from collections.abc import Container

from benchbase.core.files import digest
from benchbase.core.records import Struct
from benchbase.views.cells import Cell

FOLDER = "pages"
FRONT = "index.html"
SCRIPT = "benchbase.js"
RUNS = "runs.html"
NODES = "nodes.html"


@functools.lru_cache(maxsize=4096)
def slug(name: str) -> str:
    """Make a name fit for a file or an anchor. No two share one, even where case is ignored."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:60]
    return plain if plain == name else f"{plain}.{digest(name)[:8]}"


def anchor(benchmark: str) -> str:
    return f"b-{slug(benchmark)}"


def file_of(kind: str, name: str) -> str:
    return f"{kind}-{slug(name)}.html"


class Links(Struct, frozen=True, kw_only=True):
    """The names that have a page of each kind. The address of any other name is empty."""

    runs: Container[str] = ()
    comparisons: Container[str] = ()
    fleets: Container[str] = ()
    trends: Container[str] = ()
    nodes: Container[str] = ()
    is_front: bool = False  # they are seen from the one page that lies outside FOLDER

    def to(self, file: str) -> str:
        return f"{FOLDER}/{file}" if self.is_front else file

    def _address(self, kind: str, name: str | None, known: Container[str]) -> str:
        return self.to(file_of(kind, name)) if name and name in known else ""

    def run(self, name: str | None) -> str:
        return self._address("run", name, self.runs)

    def logs(self, run: str | None, benchmark: str | None = None) -> str:
        address = self._address("logs", run, self.runs)
        return f"{address}#{anchor(benchmark)}" if address and benchmark else address

    def comparison(self, name: str | None) -> str:
        return self._address("compare", name, self.comparisons)

    def fleet(self, name: str | None) -> str:
        return self._address("nodes", name, self.fleets)

    def trend(self, name: str) -> str:
        return self._address("trend", name, self.trends)

    def node(self, name: str) -> str:
        return self._address("node", name, self.nodes)

    def of_run(self, run: str | None, benchmark: str | None = None) -> list[Cell]:
        """Return a link to each page that a run has."""
        pages = [
            Cell("Report", self.run(run)),
            Cell("Comparison", self.comparison(run)),
            Cell("Nodes", self.fleet(run)),
            Cell("Logs", self.logs(run, benchmark)),
        ]
        return [page for page in pages if page.link]

    def menu(self, run: str | None = None, here: str = "") -> list[Cell]:
        """Return the site's menu, in which the entry that is titled `here` has no link."""
        if not self.runs:
            return []
        entries = [Cell("Overview", f"../{FRONT}"), Cell("Runs", self.to(RUNS)), *self.of_run(run)]
        return [Cell(entry) if entry == here else entry for entry in entries]


NO_LINKS = Links()  # for a result that stands alone
