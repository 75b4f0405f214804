"""A definition that is a git repository."""

from benchbase.core import ownership
from benchbase.core.errors import PhaseError
from benchbase.core.progress import Progress
from benchbase.envs import lfs
from benchbase.envs.checkout import clone, lacks_submodules
from benchbase.envs.git import GitError
from benchbase.store.scratch import scratch_in
from benchbase.suite.model import Suite


def fetch_definitions(suite: Suite, progress: Progress, update: bool) -> None:
    """Clone each definition that is missing, and with `update` all of them again."""
    fetched = set()
    for name, benchmark in suite.benchmarks.items():
        origin = benchmark.additions.git
        folder = benchmark.definition
        if not origin or not folder or folder in fetched:
            continue
        if folder.exists() and not update and not lacks_submodules(folder):
            continue
        progress.note(f"Fetching {origin.url}")
        place = suite.place(name, "definition")
        failure = f"Cannot fetch {origin.branch} of {origin.url}:"
        ownership.claim(folder.parent, is_known=True)  # it is named after a digest of ours
        with scratch_in(folder.parent) as scratch:
            draft = scratch / "checkout"
            try:
                clone(origin.url, origin.branch, draft)
            except GitError as error:
                remedy = "Check the address and the branch."
                raise place.error(f"{failure} {error.reason}. {remedy}") from None
            except lfs.Unavailable as error:
                remedy = "Check that git-lfs is installed, and can reach its server."
                raise place.error(f"{failure} {error} {remedy}") from None
            except PhaseError as error:
                raise place.error(f"{failure} {error}") from None
            if folder.exists():
                ownership.move(folder, scratch / "earlier")
            ownership.move(draft, folder)
        fetched.add(folder)
