"""Container images: which runtime opens one, its digest, and environments for its Python."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from benchbase.core.caches import once_a_command
from benchbase.core.errors import PhaseError
from benchbase.core.files import digest
from benchbase.envs.stamps import file_digest, read_stamp, write_stamp
from benchbase.suite.model import Container

# Run with the image's Python, which may be old.
DESCRIBE_PYTHON = (
    "import json, sys; json.dump({'version': '%d.%d.%d' % sys.version_info[:3], "
    "'executable': sys.executable, 'site': [p for p in sys.path if p.endswith('-packages')]}, "
    "open(sys.argv[1], 'w'))"
)
_IMAGE_PACKAGES = "image-packages.pth"


def runtime_of(container: Container) -> str:
    """Return the program that opens a container's image."""
    if container.runtime:
        return container.runtime
    is_file = container.image.startswith("/") or "://" in container.image
    choices = ("apptainer", "singularity") if is_file else ("docker", "podman")
    return next(filter(shutil.which, choices), choices[0])


@once_a_command
def image_digest(container: Container, cache_folder: Path) -> str | None:
    """Return an image's digest, or None for an address, which Apptainer fetches anew."""
    runtime = runtime_of(container)
    if not shutil.which(runtime):
        raise PhaseError(f"{runtime} is not on PATH. Install it, or load its module.")
    if runtime in ("docker", "podman"):
        return _image_id(runtime, container.image)
    if "://" in container.image:
        return None
    path = Path(container.image)
    if not os.access(path, os.R_OK):
        raise PhaseError(f"The container image {path} cannot be opened. Check container.image.")
    if path.is_dir():
        return _digest_of_sandbox(path)
    return _digest_of_file(path, stamp=cache_folder / "images" / f"{digest(container.image)}.json")


def _image_id(runtime: str, image: str) -> str:
    argv = [runtime, "image", "inspect", "--format={{.Id}}", image]
    answer = subprocess.run(argv, capture_output=True, text=True)
    if answer.returncode:
        raise PhaseError(
            f"The container image {image} cannot be opened. Run `{runtime} pull` first."
        )
    return answer.stdout.strip()


def _digest_of_sandbox(root: Path) -> str:
    """Return a digest of the names, sizes and times in an image that is a folder."""
    listing = []
    for folder, _, names in os.walk(root):
        for name in names:
            file = Path(folder, name)
            status = file.lstat()
            listing.append((str(file), status.st_size, status.st_mtime_ns))
    return f"listing:{digest(sorted(listing))}"


def _digest_of_file(image: Path, stamp: Path) -> str:
    """Return an image file's SHA-256, which the stamp keeps because the file may be huge."""
    version = [image.stat().st_size, image.stat().st_mtime_ns]
    if read_stamp(stamp).get("version") != version:
        sha256 = file_digest(image, length=64)
        write_stamp(stamp, {"version": version, "digest": f"sha256:{sha256}"})
    return str(read_stamp(stamp)["digest"])


def make_venv_for_image(prefix: Path, description: Path) -> None:
    """Make an environment that works only inside an image, whose packages come after ours."""
    python = json.loads(description.read_text())
    minor = python["version"].rpartition(".")[0]
    packages = prefix / "lib" / f"python{minor}" / "site-packages"
    packages.mkdir(parents=True)
    (packages / _IMAGE_PACKAGES).write_text("".join(f"{path}\n" for path in python["site"]))
    (prefix / "lib64").symlink_to("lib")
    (prefix / "bin").mkdir()
    for name in ("python", "python3"):
        (prefix / "bin" / name).symlink_to(python["executable"])
    home = os.path.dirname(python["executable"])
    (prefix / "pyvenv.cfg").write_text(f"home = {home}\nversion = {python['version']}\n")


def packages_for_image(prefix: Path) -> Path | None:
    """Return the site-packages folder, if this environment was made for an image's Python."""
    marker = next(prefix.glob(f"lib/*/site-packages/{_IMAGE_PACKAGES}"), None)
    return marker.parent if marker else None
