import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from harness import build_wheel
from hypothesis import given
from hypothesis import strategies as st

from benchbase.bundles.unpacking import unfit_because, unpack
from benchbase.core.errors import BenchError
from benchbase.core.secrets import Secrets
from benchbase.envs.environment import HOST_PYTHON
from benchbase.store import archive, documents
from benchbase.store.base import Base, Context
from benchbase.store.bundle import HEADER, BundledEnvironment, Header

PREPARE = """
    import os, pathlib
    data = pathlib.Path(os.environ["BENCHBASE_DIR_DATA"])
    (data / "blob").write_text(open(os.environ["SOURCE"]).read())
    (data / "link").symlink_to(data / "blob")
    pathlib.Path("made").write_text("1000")
    """
MAIN = """
    import os, sys, bbfixturealpha, bbfixturelib
    from giving import give
    assert sys.argv[1:] == ["${kept}", "010"]
    data = int(open(os.environ["BENCHBASE_DIR_DATA"] + "/link").read()) + int(open("made").read())
    give(rate=data + bbfixturelib.VALUE + float(bbfixturealpha.VERSION))
    """


@pytest.mark.slow
def test_a_bundle_sets_up_benchbase_and_its_suite_with_no_network(project, tmp_path_factory):
    project.current_env = False
    build_wheel(project.root / "wheels", "bbfixturealpha", "1.0")
    project.write("lib/pyproject.toml", '[project]\nname = "bbfixturelib"\nversion = "1"')
    project.write("lib/bbfixturelib.py", "VALUE = 20")
    project.write("common.in", "--find-links wheels\nbbfixturealpha")
    files = {"requirements.in": "-r ../common.in\n../lib", "prepare.py": PREPARE, ".env": "A=1"}
    env = {"SOURCE": str(project.write("source", "300")), "HF_TOKEN": "hush-hush"}
    project.add("a", MAIN, files, env=env, argv=["\\${kept}", "010"])
    project.set("b", command=["echo", "100"], metrics={"m": {"stdout": "100"}})
    project.bench("pin", "--select", "a")
    there = tmp_path_factory.mktemp("there") / "a b"
    there.mkdir()
    warned = project.bench("bundle", "--output", there / "suite.tar").err
    assert all(
        text in warned for text in ("a.env.HF_TOKEN", ".env,", "source, which is not packed")
    )
    assert b"hush-hush" not in (there / "suite.tar").read_bytes()
    assert sorted(path.name for path in (project.root / "lib").iterdir()) == [
        "bbfixturelib.py",
        "pyproject.toml",
    ]
    own = shutil.copytree(
        project.root, there / "own", ignore=shutil.ignore_patterns("base", "source")
    )
    for entry in project.root.iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    def offline(script, expect=0):
        env = {"PATH": "/usr/bin:/bin", "HOME": str(there), "PYTHON": sys.executable}
        env |= {"PIP_CONFIG_FILE": "/dev/null", "BENCHBASE_BASE": "base"}
        words = ["unshare", "--map-root-user", "--net", "sh", "-c", script]
        done = subprocess.run(words, cwd=there, env=env, capture_output=True, text=True)
        assert done.returncode == expect, done.stdout + done.stderr
        return done

    offline("tar xf suite.tar bundle/benchbase && sh bundle/benchbase/install.sh tools")
    offline("head -c 50000000 suite.tar > cut.tar")
    assert "cut.tar is damaged" in offline("tools/bin/bench install --from cut.tar", 2).stderr
    assert not (there / "base" / "bundle").exists()
    offline("tools/bin/bench install --from suite.tar && rm *.tar")
    ran = offline("tools/bin/bench run --format json")
    assert [one["value"] for one in json.loads(ran.stdout)["benchmarks"].values()] == [1321, 100]
    again = offline("tools/bin/bench run --config own/suite.yaml")
    assert "1,321" in again.stdout and "prepare" not in ran.stderr + again.stderr
    assert "install" not in ran.stderr
    (own / "lib" / "bbfixturelib.py").write_text("VALUE = 0")
    offline("tools/bin/bench run --config own/suite.yaml", 1)  # it has no setuptools to build with
    offline(
        "tools/bin/bench install --override a.installer=pip && tools/bin/bench list --config quick"
    )


@pytest.mark.slow
def test_prepared_data_that_holds_a_secret_is_not_bundled(project):
    project.current_env = False
    prepare = """import os, pathlib
pathlib.Path(os.environ["BENCHBASE_DIR_DATA"], "login").write_text(os.environ["HF_TOKEN"])"""
    project.add("a", files={"prepare.py": prepare}, env={"HF_TOKEN": "hush-hush"})
    refused = project.bench("bundle", "--output", "suite.tar", expect=2)
    assert "login holds a secret" in refused.err and "hush-hush" not in refused.err
    assert not list(project.root.glob("*suite.tar*"))


@pytest.fixture(scope="module", params=["b.tar", "b.tgz"])
def packed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    with archive.writing(folder / request.param) as writer:
        for name in ("first", "data/file"):
            (folder / "source").write_text(name * 50)
            writer.add(name, folder / "source")
        writer.contents.links["data/link"] = "file"
        writer.contents.copies["copy"] = "first"
    return folder / request.param


@given(place=st.floats(0, 0.999), is_cut=st.booleans())
def test_any_damage_is_refused_or_changes_nothing(packed, tmp_path_factory, place, is_cut):
    content, folder = bytearray(packed.read_bytes().rstrip(b"\0")), tmp_path_factory.mktemp("out")
    at = int(place * len(content))
    content[at] ^= 4
    (folder / "b").write_bytes(content[:at] if is_cut else content.ljust(10240, b"\0"))
    try:
        archive.unpack(folder / "b", folder / "out", "first", lambda _: None)
    except BenchError as error:
        assert f"{folder / 'b'} is damaged" in str(error)
    else:
        texts = [(folder / "out" / name).read_text() for name in ("copy", "data/link")]
        assert texts == ["first" * 50, "data/file" * 50]


@pytest.mark.parametrize(("name", "target"), [("../x", "first"), ("x", "../.."), ("x", "/etc")])
def test_nothing_leads_out_of_an_archive(tmp_path, name, target):
    with archive.writing(tmp_path / "b.tar") as writer:
        (tmp_path / "first").touch()
        writer.add("first", tmp_path / "first")
        writer.contents.links[name] = target
    with pytest.raises(BenchError, match="leads outside"):
        archive.unpack(tmp_path / "b.tar", tmp_path / "out", "first", lambda _: None)


@pytest.mark.parametrize(
    ("platform", "python", "wheel", "named"),
    [
        ("linux-ppc64", HOST_PYTHON, "any", "for linux-ppc64"),
        (None, "3.2", "any", "for Python 3.2"),
        (None, HOST_PYTHON, "manylinux_9_99_x86_64", "x-1-py3-none-manylinux_9_99"),
        (None, HOST_PYTHON, "any", "None"),
    ],
)
def test_another_platform_is_named(platform, python, wheel, named):
    one = BundledEnvironment("a", "cpu", [], [], [], python, "", [f"x-1-py3-none-{wheel}.whl"], [])
    assert named in str(unfit_because(Header("1", platform or sysconfig.get_platform(), [one])))


def test_a_bundle_replaces_the_last_ones_files_and_no_others(tmp_path):
    class Progress(list):
        note = warn = list.append

    context = Context(Base.at(str(tmp_path)), Progress(), Secrets())
    documents.save(header := tmp_path / "header", Header("1", sysconfig.get_platform(), []))
    (tmp_path / "bundle").mkdir()
    for count in (3, 1):
        with archive.writing(file := tmp_path / "bundle" / f"{count}.tar") as writer:
            for name in (HEADER, *(f"data/shards/{n}" for n in range(count))):
                writer.add(name, header)
        unpack(context, file, dry_run=False)
    assert (
        os.listdir(tmp_path / "data" / "shards") == ["0"]
        and (tmp_path / "bundle" / "3.tar").exists()
    )
    assert "not the bundle's" not in str(context.progress)
    (tmp_path / "data" / "shards" / "own").touch()
    unpack(context, file, dry_run=False)
    assert "not the bundle's, such as own" in context.progress[-1]


def test_a_package_that_needs_a_later_patch_is_named():
    needs = {"sieve": f">={HOST_PYTHON}.99"}
    one = BundledEnvironment("a", "cpu", [], [], [], HOST_PYTHON, "", [], [], needs)
    assert "sieve needs Python" in unfit_because(Header("1", sysconfig.get_platform(), [one]))
