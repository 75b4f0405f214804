import json

import jsonschema
import pytest
import yaml
from harness import ROOT

from benchbase.core.errors import BenchError
from benchbase.suite.load import load_suite
from benchbase.suite.schema import suite_schema
from benchbase.suite.words import render_argv


@pytest.fixture
def load(project):
    def loader(text, *overrides, arch="cpu"):
        return load_suite(project.write("suite.yaml", text), overrides, arch).benchmarks

    return loader


def test_defaults(load, project):
    entry = load("a: {definition: ./code}", arch="cuda")["a"]
    assert (entry.group, entry.install_group, entry.install_variant) == ("a", "a", "cuda")
    assert (entry.weight, entry.plan.n, entry.definition) == (1, 1, project.root / "code")
    assert load("a: {definition: ., group: g}")["a"].install_group == "g"


def test_layers(load, project):
    project.write(
        "sub/common.yaml",
        """
        _t: {definition: ./code, tags: [x], argv: {--a: 1, --b: 2}, install_variant: "{{arch}}"}
        one: {inherits: _t, tags: [w], argv: {--b: null, --c: 3}}
        two: {inherits: one, enabled: false, plan: nonsense}
        """,
    )
    suite = load(
        """
        include: sub/common.yaml
        _t: {argv: {--a: 9}}
        one: {weight: 2, max_duration: 5}
        "*": {max_duration: 7}
        """
    )
    one = suite["one"]
    assert list(suite) == ["one"]
    assert one.definition == project.root / "sub" / "code"
    assert (one.tags, one.weight, one.max_duration) == (("w", "x"), 2, 7)
    assert (render_argv(one.argv), one.install_variant) == (["--a", "9", "--c", "3"], "cpu")


def test_overrides(load):
    suite = """
        bert-fp16.v2: {definition: ., argv: {--model.name: a}, tags: [x]}
        "*": {max_duration: 7, weight: 3}
        """
    entry = load(
        suite,
        'bert-fp16.v2.argv.--model.name={"a": 1} # b',
        "bert-fp16.v2.argv[--lr]=1e-4",
        "bert-fp16.v2.max_duration=9",
        "*.env.A=010",
        "{bert-fp16.v2: {tags: {append: [y]}}}",
    )["bert-fp16.v2"]
    assert render_argv(entry.argv) == ["--model.name", '{"a": 1} # b', "--lr", "1e-4"]
    assert (entry.max_duration, entry.weight, entry.env, entry.tags) == (
        9,
        3,
        {"A": "010"},
        ("x", "y"),
    )
    with pytest.raises(BenchError, match="no entry 'bret'"):
        load(suite, "bret.weight=2")


def test_interpolation_anchors_and_tags(load, monkeypatch):
    monkeypatch.setenv("SIZE", "12")
    entry = load(
        """
        _shared: &shared {definition: ., depth: 3, old: 1}
        _t: {<<: *shared}
        a: !expand-dot
          inherits: _t
          old: !delete
          plan.n: ${_t.depth}
          argv: ['${..name}', '${system.arch}', '${oc.env:SIZE}', '\\${HOME}']
        """
    )["a"]
    assert (entry.argv, entry.plan.n) == (["a", "cpu", "12", "${HOME}"], 3)
    assert entry.model_extra == {"depth": 3}


def test_a_referenced_value_keeps_its_spelling(load):
    entry = load("a: {definition: ., v: 3.10, argv: ['${..v}'], voir: {options: {stop: 5}}}")["a"]
    assert (entry.argv, entry.model_extra, entry.voir) == (
        ["3.10"],
        {"v": 3.1},
        {"options": {"stop": 5}},
    )


def test_matrix(load):
    suite = load(
        """
        m:
          matrix: {size: [1, 2], kind: fast}
          job: {name: "m-{size}-{kind}", definition: ., argv: {--n: "{size}", --d: "{data}/{kind}"}}
        """,
        "m-2-fast.weight=4",
    )
    assert list(suite) == ["m-1-fast", "m-2-fast"]
    assert suite["m-2-fast"].argv == {"--n": "2", "--d": "{data}/fast"}
    assert suite["m-2-fast"].weight == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n  definition: .\n  agrv: [x]", r":3: Unknown key 'agrv'. Did you mean 'argv'"),
        ("a:\n  Definition: .", r":2: .*Did you mean 'definition'"),
        ("a:\n  definition: .\n  plan: {metod: njobs}", r":3: .*Did you mean 'method'"),
        ("a:\n  definition: .\n  voir: {options: {stpo: 1}}", r":3: .*Did you mean 'stop'"),
        ("a:\n  definition: .\n  weight: 1\n  weight: 2", r":4: Duplicate key 'weight'"),
        ("a: {inherits: b}\nb: {inherits: a}", r":2: inherits forms a cycle: a -> b -> a"),
        ("_base: {}\na: {inherits: _bsae}", r":2: .*Did you mean '_base'"),
        ("include: suite.yaml", r":1: include forms a cycle"),
        ("include: nope.yaml", r":1: Cannot include"),
        ("\na: {weight: 1}", r":2: 'a' has no definition"),
        (
            "a:\n  definition: .\n  max_duration: soon",
            r":3: a.max_duration should be a valid number",
        ),
        ("a:\n  definition: .\n  weight: .nan", r":3: a.weight"),
        ("a:\n  definition: .\n  argv: --size 3", r":3: a.argv must be a list"),
        ("a:\n  definition: .\n  argv:\n    --x: {b: 1}", r":4: a.argv.--x .*quotes"),
        ("a:\n  definition: .\n  argv: ['${HOME}']", r":3: .*oc.env"),
        ("a:\n\tdefinition: .", r":2: .*tab"),
        ("# nothing\n", r"is empty"),
        ("- a", r":1: A suite maps names"),
        ("../up: {definition: .}", r"cannot be used in a file name"),
        ("a: {definition: ., group: x/y}", r"cannot be used in a file name"),
        ("a: {definition: ., dirs: {venv: ../out}}", r"under the base"),
        ("a" * 300 + ": {definition: .}", r"limit of 150 bytes"),
        ("a: {definition: ., plan: {n: 1000000}}", r"limit of 1024"),
        ("a: " + "[" * 5000 + "]" * 5000, r"limit of 32 levels"),
        (
            "_0: &a0 [x, x]\n"
            + "".join(f"_{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 12)),
            r"limit of 200,000 values",
        ),
        (
            "m: {job: {name: x}, matrix: {"
            + "".join(f"v{i}: [1, 2, 3, 4], " for i in range(12))
            + "}}",
            r"limit of 10,000",
        ),
        (
            "a:\n  definition: .\n  k0: xxxxxxxx\n"
            + "".join(f"  k{i}: '{f'${{.k{i - 1}}}' * 9}'\n" for i in range(1, 12)),
            r"limit of",
        ),
    ],
    ids=lambda value: value[:25],
)
def test_mistakes_name_their_place(load, text, message):
    with pytest.raises(BenchError, match=message):
        load(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(load, encoding):
    clean = "a:\n  definition: .\n  argv: {--name: café}\n"
    saved = "# réglages\r\n\r\n---\r\n" + clean.replace("\n", "  \r\n")
    assert load(saved.encode(encoding)) == load(clean)


def test_a_reference_past_the_limit_is_refused(load):
    with pytest.raises(BenchError, match="5,000"):
        load(f"_t: {{k: {[1] * 5001}}}\n" + 'a: {command: ["true"], z: "${_t.k}"}')


def test_the_published_schema_is_current_and_fits_the_shipped_suites():
    published = json.loads((ROOT / "config" / "suite.schema.json").read_text())
    assert published.keys() == suite_schema().keys()
    for name, definition in suite_schema()["$defs"].items():
        assert published["$defs"][name]["properties"].keys() == definition["properties"].keys()
    for suite in (ROOT / "config").rglob("*.yaml"):
        jsonschema.validate(yaml.safe_load(suite.read_text()), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"a": {"plan": {"method": "many"}}}, published)
