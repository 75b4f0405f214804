"""With real Apptainer, in images made from this machine's own files."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import RATES

INSIDE = RATES + "import os, sys\n"
INSIDE += "print(open('/marker').read(), os.environ['TEXT'], os.listdir('/bound'), sys.base_prefix)"
TEXT = "$(touch pwned) `id` 'a'"


@pytest.fixture(scope="module")
def root_folder(tmp_path_factory):
    """A shell, Debian's Python and the libraries that they load."""
    if not shutil.which("apptainer") or not Path("/usr/bin/python3").exists():
        pytest.skip("this needs apptainer on PATH, and /usr/bin/python3")
    root, python = tmp_path_factory.mktemp("image"), Path("/usr/bin/python3").resolve()
    shutil.copytree(f"/usr/lib/{python.name}", root / "usr/lib" / python.name, symlinks=True)
    programs = [Path("/bin/sh"), Path("/usr/bin/python3")]
    loaded = subprocess.run(
        ["ldd", *programs, *root.rglob("*.so")], capture_output=True, text=True
    ).stdout
    libraries = {Path(path) for path in re.findall(r"(/\S+) \(0x", loaded)}
    libc = next(path for path in libraries if path.name.startswith("libc.so"))
    libraries |= {
        path
        for name in ("pthread", "dl", "rt", "util")
        for path in libc.parent.glob(f"lib{name}.so.?")
    }
    for file in (*programs, *libraries):
        (root / file.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / file.relative_to("/"))
    for folder in ("etc", "tmp", "proc", "sys", "dev", "root", "bound"):
        (root / folder).mkdir(exist_ok=True)
    for file, text in {"marker": "inside", "etc/passwd": "", "etc/group": ""}.items():
        (root / file).write_text(text)
    return root


def add_contained(project, image):
    project.current_env = False
    project.env.update({"APPTAINER_NO_PRIVS": "1"} if os.geteuid() == 0 else {})
    prepare = "import shutil\nshutil.copy('/marker', '/bound/made')"
    container = {"image": str(image), "bind": ["{data}:/bound"]}
    project.add("a", INSIDE, {"prepare.py": prepare}, container=container, env={"TEXT": TEXT})


def test_a_job_in_an_image_has_a_clean_folder_and_its_linked_data(project, root_folder):
    project.current_env = False
    project.env.update({"APPTAINER_NO_PRIVS": "1"} if os.geteuid() == 0 else {})
    project.env["APPTAINER_CONTAIN"] = "1"  # or it would see all of /tmp
    project.write("dataset/shard", bytes(2 * 2**20))
    project.write("a/run.sh", "test -s data/shard && test ! -e /bound/ckpt && : >/bound/ckpt")
    (project.root / "a" / "data").symlink_to("../dataset")
    container = {"image": str(root_folder), "bind": ["{code}:/bound"]}
    project.set("a", definition="./a", command=["sh", "run.sh"], container=container)
    project.results("--repeat", 2)
    assert project.file("work/a.1/ckpt").exists()


def test_an_image_runs_locally_and_under_slurm_with_its_own_python(cluster, root_folder):
    image = cluster.root / "env.sif"
    subprocess.run(["apptainer", "build", image, root_folder], check=True, capture_output=True)
    add_contained(cluster, "./env.sif")
    for place in ("local", "slurm"):
        assert (
            cluster.json(
                "run", "--run", place, "--on", place, *["--mem", "1G"] * (place == "slurm")
            )["benchmarks"]["a"]["samples"]
            == 5
        )
        output = cluster.file("a.0.stdout", place).read_text()
        assert (
            output.startswith(f"inside {TEXT} ") and "made" in output and output.endswith(" /usr\n")
        )
    [environment] = json.loads(cluster.file("manifest.json", "slurm").read_text())[
        "environments"
    ].values()
    assert environment["image"] == f"sha256:{hashlib.sha256(image.read_bytes()).hexdigest()}"


def test_a_timeout_reaches_into_a_container_and_a_bad_image_is_named(project, root_folder):
    project.env.update({"APPTAINER_NO_PRIVS": "1"} if os.geteuid() == 0 else {})
    project.set(
        "slow",
        command=["sh", "-c", "while :; do :; done"],
        container={"image": str(root_folder)},
        max_duration=3,
    )
    project.set(
        "broken", command=["true"], container={"image": str(project.write("bad.sif", "junk"))}
    )
    project.set("absent", command=["true"], container={"image": "none.sif"})
    results = project.results(expect=1)
    assert results["slow"]["status"] == "timeout"
    assert "cannot be opened" in results["broken"]["job_results"][0]["cause"]
    assert "cannot be opened" in results["absent"]["job_results"][0]["message"]


def test_docker_gets_the_base_and_no_value_on_its_command_line(project):
    project.add("a", container={"image": "lab/torch:1", "runtime": "docker"}, env={"TEXT": TEXT})
    project.env |= dict.fromkeys(["NCCL_ALGO", "OMP_NUM_THREADS", "https_proxy", "CUDA_HOME"], "7")
    command = project.json("run", "--dry-run")["jobs"][0]["command"]
    assert {"--env=NCCL_ALGO", "--env=OMP_NUM_THREADS", "--env=https_proxy"} <= set(command)
    assert not {"--env=CUDA_HOME", "--env=PATH"} & set(command)
    assert command[:2] == ["docker", "run"] and f"--volume={project.base}:{project.base}" in command
    assert "--env=TEXT" in command and TEXT not in " ".join(command)
