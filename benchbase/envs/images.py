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
    if container.runtime:
        return container.runtime
    is_file = container.image.startswith("/") or "://" in container.image
    choices = ("apptainer", "singularity") if is_file else ("docker", "podman")
    return next(filter(shutil.which, choices), choices[0])


@once_a_command
def image_digest(container: Container, cache_folder: Path) -> str | None:
    """None for an address, which Apptainer fetches anew."""
    runtime, image = runtime_of(container), container.image
    if not shutil.which(runtime):
        raise PhaseError(f"{runtime} is not on PATH. Install it, or load its module.")
    if runtime in ("docker", "podman"):
        words = [runtime, "image", "inspect", "--format={{.Id}}", image]
        asked = subprocess.run(words, capture_output=True, text=True)
        if asked.returncode:
            raise PhaseError(
                f"The container image {image} cannot be opened. Run `{runtime} pull` first."
            )
        return asked.stdout.strip()
    if "://" in image:
        return None
    path = Path(image)
    if not os.access(path, os.R_OK):
        raise PhaseError(f"The container image {path} cannot be opened. Check container.image.")
    if path.is_dir():
        files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
        return "listing:" + digest(
            sorted((str(f), (s := f.lstat()).st_size, s.st_mtime_ns) for f in files)
        )
    version = [path.stat().st_size, path.stat().st_mtime_ns]
    stamp = cache_folder / "images" / f"{digest(image)}.json"
    if read_stamp(stamp).get("version") != version:
        write_stamp(stamp, {"version": version, "digest": f"sha256:{file_digest(path, length=64)}"})
    return str(read_stamp(stamp)["digest"])


def make_venv_for_image(prefix: Path, description: Path) -> None:
    """An environment that works only inside the image. The image's own packages come after ours."""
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
    """The site-packages folder, if this environment was made for an image's Python."""
    return next(
        (file.parent for file in prefix.glob(f"lib/*/site-packages/{_IMAGE_PACKAGES}")), None
    )
