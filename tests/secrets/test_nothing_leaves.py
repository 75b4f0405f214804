"""The property: whichever place holds a secret, no byte that a command writes or sends holds it.

Each place has a made-up secret of its own, so that a failure names the place.
"""

import gzip
import io
import json
import re
import tarfile
import zipfile

import pytest
from harness import build_wheel

SIGN = "made" + "Up"
RATE = {"v": {"stdout": "v=([0-9.]+)", "units": "items/s"}}
KEY = "-----{} OPENSSH " + "PRIVATE KEY-----"


def secret(place):
    return f"{SIGN}{place}2718"


def drawn(place):
    """Return a secret that looks random, as one must whose name says little."""
    return f"{SIGN}{place}7q1Zx8k2V"


def contents(name, content):
    """Yield a file's bytes, and those of every file inside it."""
    yield name, content
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.namelist():
                yield from contents(f"{name}/{member}", archive.read(member))
    elif content.startswith(b"\x1f\x8b"):
        yield from contents(name, gzip.decompress(content))
    elif content[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            for member in archive:
                if not re.match(r"bundle/benchbase/(?!benchbase)", member.name):  # from the index
                    yield from contents(f"{name}/{member.name}", archive.extractfile(member).read())


def leaks(*places):
    """Return each file that holds a secret, with those secrets. Links are followed."""
    files = [path for place in places for path in (place, *place.rglob("*")) if path.is_file()]
    assert files
    return {
        name: sorted(set(planted))
        for path in files
        for name, content in contents(str(path), path.read_bytes())
        if (planted := re.findall(rf"{SIGN}\w+".encode(), content))
    }


def outputs_of(project):
    folders = ("runs", "nightly", "logs", "cache", "tuning")
    return [project.root / "out", *(project.base / folder for folder in folders)]


def run_all(project, commands):
    (out := project.root / "out").mkdir(exist_ok=True)
    for words, status in commands:
        done = project.bench(*words, expect=status)
        assert done.returncode == status or done.returncode in (0, 1), done.err
        with (out / "terminal").open("a") as file:
            file.write(done.out + done.err)


def plant_in_files(project, folder):
    files = {
        "token": secret("TokenFile"),
        ".env.local": f"OPENAI_API_KEY={secret('EnvFile')}\n",
        ".aws/credentials": f"aws_secret_access_key = {secret('AwsFile')}\n",
        "id_ed25519": "\n".join([KEY.format("BEGIN"), secret("KeyFile"), KEY.format("END")]),
        "settings.yaml": f"api_key: {secret('Settings')}\n",
        "settings.py": f"""
            API_KEY: str = "{secret("Typed")}"
            TOKEN = os.environ.get("MY_TOKEN", "{secret("Fallback")}")
            parser.add_argument("--api-key", type=str, default="{secret("Default")}")
            wandb.login(key="{drawn("Call")}")
            """,
        "notes.ipynb": json.dumps({"source": [f'password = "{secret("Notebook")}"\n']}),
        "pod.yaml": f"- name: API_TOKEN\n  value: {secret('Pair')}\n",
        "block.yaml": f"password: >-\n  {secret('Block')}\n",
        "settings.xml": f"<password>{secret('Element')}</password>",
        "Dockerfile": f"ENV API_TOKEN {secret('Image')}\n",
        "me_accessKeys.csv": f"Access key ID,Secret access key\nme,{secret('AwsTable')}\n",
        "users.csv": f"user,password\nme,{secret('Column')}\n",
    }
    for name, text in files.items():
        project.write(f"{folder}/{name}", text)
    with tarfile.open(project.root / folder / "backup.tgz", "w:gz") as archive:
        archive.add(project.root / folder / "token", "token")


def plant_in_a_build(project):
    """Add `built`, whose build inherits variables that hold secrets under harmless names."""
    project.env["CFLAGS"] = f"-O2 -DCHECK={secret('Exported')}"
    project.env["CMAKE_ARGS"] = f"-DLICENSE_TOKEN={secret('Cmake')}"
    project.env["MAKEFLAGS"] = f"API_KEY={secret('Make')}"
    project.env["ARTIFACT_URL"] = f"https://ci:{secret('Artifact')}@localhost/x"
    project.write("built/build.sh", "echo $CFLAGS $CMAKE_ARGS $MAKEFLAGS $ARTIFACT_URL")
    project.set("built", definition="./built", build=["sh", "build.sh"])
    project.set("built", command=["echo", "v=100"], metrics=RATE)


def plant_everywhere(project):
    """`good` passes and `bad` fails. Both print and write all the secrets that they can reach."""
    plant_in_files(project, ".")
    project.env["EXPORTED_TOKEN"] = secret("Exported")
    project.env["SECRET_KEY_BASE"] = secret("Base")
    project.env["NPM_CONFIG__AUTH"] = f"{SIGN}Npm=="
    plant_in_a_build(project)
    pieces = f"a={SIGN[:4]}; b={SIGN[4:]}"  # so that only its output gives these away
    script = f"""
        {pieces}
        . ./.env.local; API_KEY={secret("Script")}
        tell() {{
            echo "$@" $EXPORTED_TOKEN $HUB_TOKEN $OPENAI_API_KEY $API_KEY "$(cat token)"
            echo $API_TOKEN_2 $AZURE_STORAGE_KEY $SECRET_KEY_BASE
            echo "api_key ...... $a${{b}}Dotted2718"; echo "| password | $a${{b}}Cell2718 |"
            (set -x; : mysql -u me -p$a${{b}}Mysql2718; : docker login -p $a${{b}}Docker2718)
            (set -x; : wandb login $a${{b}}Traced7q1Zx8k2V; : sshpass -p $a${{b}}Ssh2718 ssh)
            cat id_ed25519; echo; cat settings.yaml .aws/credentials
            echo "> Authorization: Bearer $a${{b}}Header2718, and hf_$a$b$a$b$a$b$a$b$a$b$a$b"
            echo "fetching https://me:$a${{b}}Login2718@localhost/x?token=$a${{b}}Query2718"
        }}
        tell "$@"; tell "$@" >&2; tell "$@" >written.log
        echo $EXPORTED_TOKEN | gzip >token.gz; tar czf logs.tgz token.gz
        cat /proc/self/environ >environ; echo $NPM_CONFIG__AUTH
        echo '{{"w": '$(wc -c <token)', "api_key": "'$a$b'Result2718"}}' >result.json
        echo '{{"note": "password='$a$b'Event2718", "tokens": 5}}' >&$DATA_FD
        echo "1234.5 tokens/s max_tokens=128 v=100"
        exit $STATUS
        """
    project.write("job.sh", script)
    argv = ["--api-key", secret("Option"), f"--backend=kind=http,api_key={secret('Inside')}"]
    argv += [json.dumps({"token": secret("Json")}), "-H", f"X-Api-Key: {secret('Sent')}"]
    argv += ["--api-keys", secret("Keys"), "--pwd", secret("Pwd"), "--auth", f"me:{secret('Auth')}"]
    argv += ["curl", "-u", f"me:{secret('Curl')}"]
    env = {"HUB_TOKEN": secret("Entry"), "API_TOKEN_2": secret("Second")}
    env["AZURE_STORAGE_KEY"] = drawn("Storage")
    for name, status in (("good", "0"), ("bad", "1")):
        project.set(name, definition=".", command=["bash", "job.sh"], argv=argv)
        project.set(name, metrics={**RATE, "w": {"file": "result.json", "units": "items"}})
        project.set(name, env={**env, "STATUS": status})


def test_no_secret_leaves_a_run_or_a_night(project, tmp_path_factory):
    project.base = tmp_path_factory.mktemp("base")
    project.env["BENCHBASE_BASE"] = str(project.base)
    plant_everywhere(project)
    notify = "cat - $BENCHBASE_RESULT >out/notified; echo $BENCHBASE_SUMMARY >>out/notified"
    override = f"good.env.DB_PASSWORD={secret('Override')}"
    run_all(
        project,
        [
            (["run", "--run", "r", "--override", override], 1),
            (["nightly", "--repeat", 1, "--notify", notify], 1),
            (["report", "r", "--format", "junit"], None),
            (["report", "r", "--output", "out/r.html"], None),
            (["list", "--format", "json"], 0),
            (["run", "--dry-run"], 0),
            (["run", f"--tokn=https://me:{secret('Typo')}@localhost"], 2),
        ],
    )
    assert leaks(*outputs_of(project)) == {}
    assert leaks(*project.base.glob("code/*/.benchbase-*.json"), project.base / "locks") == {}
    assert "-O2 -DCHECK=****" in project.file("manifest.json").read_text()
    metrics = project.json("report", "r", expect=None)["benchmarks"]["good"]["metrics"]
    values = {name: metrics[name]["value"] for name in ("v", "w", "tokens")}
    assert values == {"v": 100, "w": len(secret("TokenFile")), "tokens": 5}
    assert "1234.5 tokens/s max_tokens=128 v=100" in project.file("good.0.stdout").read_text()
    assert (project.root / "token").read_text() == secret("TokenFile")


@pytest.mark.slow
def test_no_secret_leaves_by_any_other_command(project, tmp_path_factory):
    project.base = tmp_path_factory.mktemp("base")
    project.env["BENCHBASE_BASE"] = str(project.base)
    plant_everywhere(project)
    project.set("good", sweep={"parameters": {"--size": [1, 2]}})
    timing = {"command": f"curl -H 'Authorization: Bearer {secret('Imported')}'", "mean": 1.0}
    project.write("t.json", json.dumps({"results": [{**timing, "times": [1.0, 1.1, 0.9]}]}))
    good, side = ["--select", "good"], f"good.argv=[--url, 'h?token={secret('Side')}']"
    commands = [
        (["prepare"], 0),
        (["run", "--run", "old", *good], 0),
        (["run", "--run", "new"], 1),
        (["run", "--resume", "new"], 1),
        (["nightly", "--repeat", 1], 1),
        (["nightly", "--accept", "--note", f"token={secret('Note')}"], 0),
        (["import", "t.json", "--reader", "hyperfine"], 0),
        (["ab", *good, "--b", side, "--max-pairs", 2], None),
        (["tune", *good, "--iterations", 2, "--confirm", 2], None),
        (["reproduce", "old"], None),
        (["bisect", "old", "new", *good, "--max-pairs", 2], None),
        (["dashboard", "--output", "out/site"], 0),
        (["doctor"], None),
        (["status"], None),
        (["prune", "--older-than", "1d", "--dry-run"], 0),
    ]
    for form in ("table", "json", "markdown", "html"):
        views = (["report", "new"], ["compare", "old", "new"], ["history"], ["nodes"])
        commands += [([*words, "--format", form], None) for words in views]
    commands += [(["report", "new", "--format", form], None) for form in ("csv", "prometheus")]
    run_all(project, commands)
    assert leaks(*outputs_of(project)) == {}


def test_a_secret_that_an_earlier_release_stored_raises_no_alarm_and_goes_no_further(project):
    stored, exported = secret("Stored"), secret("Exported")
    project.env["WANDB_KEY"] = exported
    script = 'echo v=100; echo "$(echo $1 | cut -d= -f3) was refused" >&2; exit $0'
    for name, status in (("good", "0"), ("bad", "1")):
        project.set(name, command=["sh", "-c", script, status, f"kind=h,api_key={stored}"])
        project.set(name, metrics=RATE)
    project.set("good", argv=["-k", exported])
    project.bench("nightly", "--repeat", 1, expect=1)
    old_runs = list((project.base / "runs").iterdir())
    files = [path for run in old_runs for path in run.iterdir() if path.is_file()]
    for path in [*files, project.base / "nightly" / "ledger.json"]:
        text = re.sub(r'("-k",\s*")\*{4}', rf"\g<1>{exported}", path.read_text())
        path.write_text(text.replace("****", stored))
    assert leaks(*old_runs)
    run_all(
        project,
        [
            (["dashboard", "--output", "out/site"], 0),
            (["report", "--format", "junit"], None),
            (["history", "--format", "json"], None),
            (["nightly", "--repeat", 1, "--notify", "cat >out/notified"], 1),
        ],
    )
    night = json.loads((project.base / "nightly" / "night.json").read_text())
    assert {reason["benchmark"] for reason in night["gate"]["reasons"]} == {"bad"}
    assert leaks(project.root / "out", project.base / "nightly") == {}


@pytest.mark.slow
def test_no_secret_leaves_in_a_bundle_which_still_works(project):
    project.current_env = False
    build_wheel(project.root / "wheels", "bbfixturealpha", "1.0")
    project.env["PIP_FIND_LINKS"] = str(project.root / "wheels")
    settings = f"""
        [project]
        name = "bbfixturelib"
        version = "1"
        dependencies = ["bbfixturealpha"]
        urls = {{index = "https://me:{secret("Url")}@localhost/simple"}}
        [build-system]
        requires = ["setuptools"]
        [tool.setuptools]
        packages = ["bbfixturelib"]
        package-data = {{bbfixturelib = ["token", "*.yaml"]}}
        """
    files = {"pyproject.toml": settings, "bbfixturelib/__init__.py": "RATE = 7"}
    main = (
        f"import bbfixturelib\nAPI_KEY = '{secret('Main')}'\nprint('v=', bbfixturelib.RATE, sep='')"
    )
    project.add("a", main, files, command=["python", "main.py"], metrics=RATE)
    project.set("a", env={"HUB_TOKEN": secret("Entry")})
    script = "echo v=$(printf %s $STREAM_TOKEN$API_TOKEN_2 | wc -c)"
    env = {"STREAM_TOKEN": "true", "API_TOKEN_2": secret("Needed")}
    project.set("b", command=["sh", "-c", script], env=env, metrics=RATE)
    plant_in_files(project, "a")
    plant_in_files(project, "a/bbfixturelib")
    run_all(project, [(["run"], 0), (["bundle", "--output", "out/a.tar"], 0)])
    assert leaks(*outputs_of(project)) == {}
    there = project.root / "there"
    project.env |= {"BENCHBASE_BASE": str(there), "BENCHBASE_CONFIG": "", "PIP_NO_INDEX": "1"}
    del project.env["PIP_FIND_LINKS"]
    project.bench("install", "--from", "out/a.tar")
    assert project.json("run", "--select", "a")["benchmarks"]["a"]["value"] == 7
    assert "b reads API_TOKEN_2" in project.bench("run", "--select", "b", expect=1).err
    project.env["API_TOKEN_2"] = secret("There")
    assert project.json("run")["benchmarks"]["b"]["value"] == len("true" + secret("There"))
    assert leaks(there / "runs") == {}
