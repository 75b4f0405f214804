"""A binary file that a job wrote stays in the run only if it holds no secret. All are made up."""

import base64
import bz2
import gzip
import io
import pickle
import zipfile

import pytest

from benchbase.core.credential_files import binary_holds_a_secret
from benchbase.core.secrets import Secrets

VALUE = b"made" + b"Up2718"
MEBIBYTE = bytes(2**20)


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


FILES = {
    "arguments.pkl": lambda value: pickle.dumps({"hub": value}),
    "across-pieces.bin": lambda value: MEBIBYTE[:-4] + value + MEBIBYTE,
    "large.log.gz": lambda value: gzip.compress(3 * MEBIBYTE + value),
    "cut-off.gz": lambda value: gzip.compress(MEBIBYTE + value + bytes(range(256)))[:-20],
    "model.pt": lambda value: zipped({"m/data/0": 2 * MEBIBYTE, "m/data.pkl": MEBIBYTE + value}),
    "nested.zip": lambda value: zipped({"a.bz2": bz2.compress(2 * MEBIBYTE + value)}),
    "damaged.zip": lambda value: b"PK\x03\x04\0" + value,
    "m.safetensors": lambda value: len(value).to_bytes(8, "little") + value + MEBIBYTE,
}


@pytest.mark.parametrize("name", FILES)
def test_a_known_value_is_found_in_a_binary_file(tmp_path, name):
    secrets = Secrets()
    secrets.learn({"HF_TOKEN": VALUE.decode()})
    for value in (VALUE, b"harmless"):
        (tmp_path / name).write_bytes(FILES[name](value))
        assert binary_holds_a_secret(tmp_path / name, secrets) == (value == VALUE)


def test_such_a_file_is_kept_whole_for_its_owner_and_others_stay(project):
    project.env["HF_TOKEN"] = VALUE.decode()
    script = "printf '\\0%s' $HF_TOKEN >with.bin; printf '\\0' >without.bin; echo v=1"
    project.set("a", command=["sh", "-c", script], metrics={"v": {"stdout": "v=(1)"}})
    assert "outside the run" in project.bench("run", "--run", "r").err
    work = project.file("work/a.0")
    assert {path.name for path in work.iterdir()} == {"with.bin.withheld.txt", "without.bin"}
    (kept,) = (project.base / "withheld").rglob("with.bin")
    assert kept.read_bytes() == b"\0" + VALUE and not kept.stat().st_mode & 0o077
    assert str(kept) in (work / "with.bin.withheld.txt").read_text()
    project.bench("run")
    project.bench("prune", "--older-than", "0.001s", "--keep", 1)
    assert not work.exists() and not kept.exists()


@pytest.mark.parametrize("name", ["NPM_CONFIG__AUTH", "npm_config__auth", "REGISTRY_AUTH"])
def test_a_login_in_base64_is_a_secret(name):
    login = base64.b64encode(b"user:password").decode()
    assert login[:12] not in Secrets().hide(f"{name}={login}\n")
    secrets = Secrets()
    secrets.learn({name: login})
    assert secrets.hide(f"sent {login}") == "sent ****"
