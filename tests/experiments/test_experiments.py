"""reproduce, ab, bisect and pin --verify, with wheels that the tests build."""

import json
import shutil
import signal

import pytest
from harness import IN_EXTRA, SLEEPS, build_wheel, wait_until

from benchbase.envs.venv import installed_packages

# Its rate follows from what is installed, with 0.1% of noise.
MAIN = """
import importlib, pkgutil, random, sys
from giving import give
found = [importlib.import_module(m.name) for m in pkgutil.iter_modules() if "bbfix" in m.name]
rate = float(sys.argv[2]) if sys.argv[1:] else 100
for module in found:
    rate *= getattr(module, "SPEED", 1)
if sum(hasattr(module, "CLASHES") for module in found) == 2:
    rate *= 0.6
give(task="train", rate=rate * random.gauss(1, 0.001), units="items/s")
"""


@pytest.fixture
def lab(project):
    project.wheels = project.root / "wheels"
    project.wheels.mkdir()
    project.env["PIP_FIND_LINKS"] = str(project.wheels)
    project.current_env = False
    project.add("a", MAIN, installer="uv")
    return project


@pytest.fixture
def without_voir(lab):
    """It takes most of the time of a search's many installs and jobs."""
    main = MAIN.replace("from giving import give", "give = lambda rate, **_: print('rate:', rate)")
    rule = {"speed": {"stdout": r"rate: (\S+)", "units": "items/s"}}
    lab.add("a", main, command=["python", "main.py"], metrics=rule)


def release(lab, name, *codes, first=1, requires=()):
    for number, code in enumerate(codes, start=first):
        build_wheel(lab.wheels, name, f"{number}.0", code, requires)


def night(lab, run, expect=0, **versions):
    lab.write("a/requirements.in", "".join(f"{n}=={v}.0\n" for n, v in versions.items()))
    lab.bench("run", "--run", run, expect=expect)


def culprits(document):
    return [(c["package"], c["good"], c["bad"]) for c in document["culprits"]]


@pytest.mark.slow
def test_a_copied_run_is_rebuilt_after_everything_has_moved_on(lab):
    release(lab, "bbfixtureone", "", "SPEED = 0.5")
    release(lab, "bbfixturetwo", "", "")
    prepare = "import os\nopen(os.environ['BENCHBASE_DIR_DATA'] + '/set', 'w').write('old')"
    files = {"prepare.py": prepare, ".env": "PASSWORD=hunter22", "creds.py": "KEY = 'sesame-123'"}
    lab.env["MY_TOKEN"] = "sesame-123"
    lab.add("a", MAIN, files, argv={"--rate": 80}, dataset="{data}/set")
    night(lab, "old", bbfixtureone=1, bbfixturetwo=1)
    lab.write("a/main.py", "raise SystemExit(1)")
    lab.set("a", argv={"--rate": 1})
    (lab.base / "data" / "set").write_text("new")
    assert "its data, since" in lab.bench("reproduce", "old", "--dry-run").out

    copy = shutil.copytree(lab.base / "runs" / "old", lab.root / "copy")
    shutil.rmtree(lab.root / "a")
    (lab.wheels / "bbfixturetwo-1.0-py3-none-any.whl").unlink()
    document = lab.json("reproduce", copy, "--base", "elsewhere")
    assert document["benchmarks"]["a"]["new"] == pytest.approx(80, rel=0.01)
    assert not any(line.startswith("settings") for line in document["differences"])
    files, withdrawn = document["not_restored"]
    assert ".env" in files and "creds.py" in files
    assert "bbfixturetwo 1.0, which is no longer available: 2.0 stands in" in withdrawn
    assert not any((lab.root / "elsewhere" / "experiments").iterdir())


@pytest.mark.slow
def test_ab_of_overrides_pinned_files_and_runs(lab):
    release(lab, "bbfixtureone", "", "SPEED = 0.5")
    lab.set("a", expect={"value": {"min": 95}})
    night(lab, "old", bbfixtureone=1)
    slower = lab.json("ab", "a.argv.--rate=90", "--fail-on-regression", expect=1)["benchmarks"]["a"]
    assert slower["verdict"] == "worse" and slower["ci"][0] < 0.9 < slower["ci"][1]
    assert (
        lab.json("ab", "current", "old", "--min-effect", "5%")["benchmarks"]["a"]["verdict"]
        == "same"
    )
    lab.write("new.txt", "bbfixtureone==2.0\r\n")
    assert lab.json("ab", "new.txt")["benchmarks"]["a"]["ratio"] == pytest.approx(0.5, rel=0.01)
    for version in (1, 2):
        lab.write(
            f"{version}.txt",
            f"voir==0.2.24\n{lab.wheels}/bbfixtureone-{version}.0-py3-none-any.whl",
        )
    assert lab.json("ab", "1.txt", "2.txt")["benchmarks"]["a"]["verdict"] == "worse"
    assert "the budget ended" in lab.bench("ab", "a.argv.--rate=90", "--max-pairs", "2").out
    assert "a@b raised" in lab.bench("ab", "a.argv.--rate=fast", expect=1).out
    assert installed_packages(lab.base / "venv" / "a")["bbfixtureone"] == "1.0"


@pytest.mark.slow
def test_one_culprit_among_32_and_its_first_bad_release_after_an_interruption(lab, without_voir):
    names = [f"bbfixture{number:02}" for number in range(32)]
    for name in names:
        release(
            lab,
            name,
            *(["", "", "SPEED = 0.7", "SPEED = 0.7"] if name == "bbfixture21" else ["", ""]),
        )
    night(lab, "good", **dict.fromkeys(names, 1))
    night(lab, "bad", **dict.fromkeys(names, 2) | {"bbfixture21": 4})
    stamp = (lab.base / "venv" / "a" / "benchbase-stamp.json").read_bytes()
    first = lab.start("bisect", "good", "bad", "--run", "search")
    wait_until(lambda: any(lab.file("", "search").glob("a@c3*")), seconds=200)
    first.send_signal(signal.SIGTERM)
    assert first.wait() == 128 + signal.SIGTERM
    process = lab.bench("bisect", "good", "bad", "--format", "json")
    assert "Resuming search" in process.err and "Comparison 2:" not in process.err
    document = lab.parsed(process.out)
    assert culprits(document) == [("bbfixture21", "2.0", "3.0")]
    assert document["culprits"][0]["ratio"] == pytest.approx(0.7, rel=0.01)
    assert document["comparisons"] <= 7 + 2  # and two for the releases between
    assert (lab.base / "venv" / "a" / "benchbase-stamp.json").read_bytes() == stamp


@pytest.mark.slow
def test_two_packages_that_are_slow_only_together_among_crashes(lab, without_voir):
    for name in ("bbfixturea", "bbfixtured"):
        release(lab, name, "", "CLASHES = True")
    release(lab, "bbfixtureb", "", "import bbfixturec\nassert bbfixturec.VERSION == '2.0'")
    release(lab, "bbfixturec", "", "")
    night(lab, "good", bbfixturea=1, bbfixtureb=1, bbfixturec=1, bbfixtured=1)
    night(lab, "bad", bbfixturea=2, bbfixtureb=2, bbfixturec=2, bbfixtured=2)
    document = lab.json("bisect", "good", "bad")
    assert sorted(culprits(document)) == [
        ("bbfixturea", "1.0", "2.0"),
        ("bbfixtured", "1.0", "2.0"),
    ]
    assert "bbfixtureb 2.0" in document["skipped"][0] and "status 1" in document["skipped"][0]


@pytest.mark.slow
def test_a_package_is_not_blamed_for_what_it_drags_along(lab, without_voir):
    release(lab, "bbfixturea", "")
    release(lab, "bbfixturea", "", first=2, requires=["bbfixturez>=2"])
    release(lab, "bbfixturez", "", "SPEED = 0.5")
    night(lab, "good", bbfixturea=1, bbfixturez=1)
    night(lab, "bad", bbfixturea=2, bbfixturez=2)
    assert culprits(lab.json("bisect", "good", "bad")) == [("bbfixturez", "1.0", "2.0")]


@pytest.mark.slow
def test_code_settings_a_crash_or_nothing(lab, without_voir):
    release(lab, "bbfixturea", "", "", "raise ImportError")
    night(lab, "good", bbfixturea=1)
    night(lab, "again", bbfixturea=1)
    assert lab.json("bisect", "good", "again")["cause"] == "none"
    manifest = lab.file("manifest.json", "again")
    manifest.write_text(manifest.read_text().replace('"image": null', '"image": "other"'))
    assert "image changed" in lab.bench("bisect", "good", "again", "--run", "x", expect=1).out
    assert json.loads(lab.file("bisect.json", "x").read_text())["diagnosis"]["cause"] == "undecided"
    night(lab, "crash", expect=1, bbfixturea=3)
    assert culprits(lab.json("bisect", "good", "crash")) == [("bbfixturea", "2.0", "3.0")]
    lab.write("a/main.py", (lab.root / "a" / "main.py").read_text().replace("else 100", "else 70"))
    night(lab, "edited", bbfixturea=2)
    document = lab.json("bisect", "good", "edited")
    assert (document["cause"], document["culprits"]) == ("code", [])
    lab.set("a", argv={"--rate": 30})
    night(lab, "set", bbfixturea=2)
    assert "argv.--rate: none -> 30" in lab.bench("bisect", "edited", "set").out


@pytest.mark.slow
def test_a_wheel_rebuilt_under_its_version_is_a_difference_and_leaves_bisect_undecided(lab):
    for run, code in (("good", ""), ("bad", "SPEED = 0.5")):
        lab.write("a/requirements.in", str(build_wheel(lab.wheels, "bbfixturea", "1.0", code)))
        lab.bench("run", "--run", run)
    [difference] = lab.json("compare", "good", "bad")["differences"]
    assert difference.startswith("builds.bbfixturea: ")
    assert "the build of bbfixturea changed" in lab.bench("bisect", "good", "bad", expect=1).out


@pytest.mark.slow
def test_new_pins_are_written_only_if_nothing_regresses(lab, without_voir):
    release(lab, "bbfixturea", "")
    release(lab, "bbfixtureb", "")
    lab.write("a/requirements.in", "bbfixturea\nbbfixtureb\n")
    lab.bench("pin")
    pins = lab.root / "a" / "requirements.cpu.txt"
    before = pins.read_text()
    release(lab, "bbfixturea", "", first=2)
    release(lab, "bbfixtureb", "SPEED = 0.8", first=2)
    refused = lab.bench("pin", "--upgrade", "--verify", expect=1)
    assert "Hold it back with bbfixtureb<=1.0" in refused.out and pins.read_text() == before
    lab.write("a/requirements.in", "bbfixturea\nbbfixtureb<=1.0\n")
    assert "no regression" in lab.bench("pin", "--upgrade", "--verify").out
    assert "bbfixturea==2.0" in pins.read_text()


def test_a_password_in_a_pinned_file_stays_out_of_the_run(lab):
    lab.write(
        "a/requirements.cpu.txt",
        "--trusted-host x\n--find-links file://me:sesame-42@localhost/none\nvoir==0.2.24",
    )
    lab.current_env = True
    lab.bench("run", "--run", "r")
    assert (
        "me:****@" in (stored := lab.file("manifest.json").read_text()) and "sesame" not in stored
    )


def test_ab_takes_an_entry_that_an_override_made_and_clears_a_killed_ones_scratch(project):
    project.add("a", SLEEPS.replace(IN_EXTRA, ""))
    scratch = project.base / "experiments"
    killed = project.start("ab", "a.env.X=1")
    wait_until(lambda: any(scratch.glob("**/started")))
    words = ["ab", "--override", "{c: {command: ['true']}}", "--select", "c", "--max-pairs", 1]
    assert project.json(*words, "c.env.X=1")["benchmarks"]["c"]["pairs"] == 1
    assert any(scratch.glob("**/started"))
    killed.kill()
    killed.wait()
    project.bench(*words, "c.env.X=1")
    assert not any(scratch.iterdir())


def test_sides_that_fail_by_turns_are_still_compared(project):
    script = (
        'echo >> "$0/$SIDE"; n=$(wc -l < "$0/$SIDE"); echo 5 ms; ! echo a1 b2 a3 | grep $SIDE$n'
    )
    rule = {"took": {"stdout": r"(\d) ms"}}
    project.set(
        "a", command=["sh", "-c", script, str(project.root)], env={"SIDE": "a"}, metrics=rule
    )
    assert project.json("ab", "a.env.SIDE=b", "--max-pairs", 4)["benchmarks"]["a"]["pairs"] == 4
