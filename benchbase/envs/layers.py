"""An environment that holds only local projects, and takes all else from one that others share."""

import os
from pathlib import Path


def inherit(layer: Path, shared: Path) -> None:
    """Give the environment `layer` the packages and the programs of the environment `shared`."""
    [layer_packages] = layer.glob("lib/python*/site-packages")
    [shared_packages] = shared.glob("lib/python*/site-packages")
    # Unlike a bare path, this also follows the .pth files there.
    line = f"import site; site.addsitedir({str(shared_packages)!a})\n"
    (layer_packages / "shared.pth").write_text(line)
    for program in (shared / "bin").iterdir():
        copy = layer / "bin" / program.name
        if os.path.lexists(copy) or not program.is_file():
            continue
        with program.open("rb") as file:
            is_script = file.read(2) == b"#!"
        if is_script:  # it has to start this Python, or it would not see the projects
            copy.write_bytes(program.read_bytes().replace(os.fsencode(shared), os.fsencode(layer)))
            copy.chmod(program.stat().st_mode)
        else:
            copy.symlink_to(program)
