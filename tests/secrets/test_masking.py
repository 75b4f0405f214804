"""The rules of masking, by calling them. Every secret here is made up, and built from pieces."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchbase.core import ownership
from benchbase.core.credential_files import fit_to_share, is_credential, mask_in_place
from benchbase.core.masked_stream import MaskedStream
from benchbase.core.secrets import Secrets
from benchbase.store.events import masked_lines

VALUE = "madeUp" + "Value42"
FILLER = "madeUp7" * 6
BEGIN, END = (f"-----{edge} RSA {'PRIVATE'} KEY-----" for edge in ("BEGIN", "END"))
NAMED = [
    "> Authorization: Bearer {}",
    "authorization: Basic {}",
    "('Authorization', 'Token {}')",
    "headers={{'x-api-key': '{}'}}",
    "sent Bearer {} to it",
    "Cookie: session={}",
    '{{"api_key": "{}", "rate": 12.5}}',
    '"{{\\"apiKey\\":\\"{}\\"}}"',
    "{{&#34;client_secret&#34;: &#34;{}&#34;}}",
    "kind=http,api_key={},model=m",
    "Namespace(model='m', api_key='{}', seed=0)",
    "os.environ['OPENAI_KEY'] = '{}'",
    "+ HUB_TOKEN={}",
    "password: {}",
    "Using API key: {}",
    "token={}",
    "aws_secret_access_key = {}",
    "Server=db;Pwd={};Timeout=30",
    "\x1b[33mapi_key\x1b[0m=\x1b[32m'{}'\x1b[0m",
    "GET /data?token={}&part=1",
    "GET /data?part=1&X-Amz-Signature={}",
    "GET /models?key={}",
    "https://me:{}@localhost/simple",
    "client --hf-token {} --steps 3",
    "['client', '--api-key', '{}']",
    "argv: [--api-key, {}]",
    "curl -u me:{} localhost",
    "machine localhost login me password {}",
]
PREFIXES = ["hf_", "ghp_", "github_pat_", "glpat-", "sk-", "sk-proj-", "sk-ant-", "nvapi-", "AIza"]
TOKENS = [prefix + FILLER for prefix in PREFIXES]
TOKENS += ["AKIA" + "MADEUP23" * 2, "xoxb-" + "1234-" + FILLER, f"eyJ{FILLER}.eyJ{FILLER}.{FILLER}"]
ORDINARY = [
    "1234.5 tokens/s, max_tokens=128, num_tokens: 4096000",
    "commit 49da0eb1c2d3e4f5a6b7c8d9e0f1a2b3c4d5e6f7",
    "Time to first token: mean=12.5ms p99=30.1ms",
    "time_per_output_token=0.0123456s first_token: 1,234,567 token: 1.5e-05",
    "token: 123456789 token=12ms/step token: p50=12.345 token: 1h2m30s",
    '{"first_token": "12.5 ms", "password": 123456789, "secret": null, "token": 1e-05}',
    '{"eos_token": "<|endoftext|>", "pad_token": "madeupword0001", "next_token": "McDonalds"}',
    '{"Password:": 12345, "rate": 3, "prompt": "api_key=", "other": "abcdefg"}',
    "---------Inter-Token Latency---------",
    "SyntaxError: Unexpected token: identifier",
    "Invalid password: please try again. Password: incorrect",
    "client = OpenAI(api_key=args.api_key, token=hf_token, password=getpass())",
    "usage: x [--api-key API_KEY] [--token TOKEN]; use the --password option",
    "Namespace(api_key=None, token=False) HF_TOKEN=$HF_TOKEN api_key=${KEY} token={token}",
    "PWD=/home/lab TWO_PASS=enabled1 sort_key=timestamp_ms cache_key=49da0eb1c2d3e4f5",
    "secret=/run/secrets/db token_file=hub.txt tokenizer=gpt2-large",
    "docker://ubuntu:22.04@sha256:49da0eb1c2d3 git+ssh://git@localhost/r.git --user 1000:1000",
    "target=http://localhost:8000,mail=me@localhost",
    "task-0123456789abcdef0123456789 hf_hub_download hf_" + "x" * 34,
    f'if line.startswith("{BEGIN}"): rate = 12.5  # up to "{END}"',
]


@pytest.mark.parametrize("form", NAMED)
def test_a_value_is_masked_by_what_stands_before_it_and_nothing_else_is(form):
    assert Secrets().hide(form.format(VALUE)) == form.format("****")
    assert Secrets().hide(form.format("****")) == form.format("****")


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:6])
def test_a_services_token_needs_no_name(token):
    assert Secrets().hide(f"logged in with {token}, 5 ms") == "logged in with ****, 5 ms"


@pytest.mark.parametrize("between", ["\n", "\\n", " ", "\n[rank0]: "])
def test_a_private_key_is_masked(between):
    text = between.join([BEGIN, FILLER, FILLER, "madeUp==", END]) + "\nrate 12.5"
    hidden = Secrets().hide(text)
    assert "madeUp" not in hidden and hidden.endswith(f"{END}\nrate 12.5")


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_stays(text):
    assert Secrets().hide(text) == text


def test_a_value_that_was_named_is_masked_in_any_spelling_without_its_name():
    secrets = Secrets()
    secrets.learn({"env": {"DB_PASSWORD": 'a"b&c d/é'}, "argv": [f"--backend=api_key={VALUE}"]})
    spellings = ['a"b&c d/é', 'a\\"b&c d/\\u00e9', "a%22b%26c%20d%2F%C3%A9", VALUE]
    assert secrets.hide(spellings) == ["****"] * 4
    assert Secrets().hide(f"{VALUE} HF_TOKEN={VALUE}") == "**** HF_TOKEN=****"


def test_a_password_that_is_a_number_is_masked_only_in_its_own_place():
    entry = {"command": ["client", "--password", "123456", "--steps", "123456"]}
    secrets = Secrets()
    secrets.learn(entry)
    assert secrets.hide(entry) == {"command": ["client", "--password", "****", "--steps", "123456"]}


def test_rules_and_thresholds_are_no_secrets_and_a_weak_password_breaks_none():
    rules = {"first_token": {"stdout": r"postgres first_token=(\d+\.\d+)"}}
    entry = {"metrics": rules, "thresholds": {"first_token": "5%"}}
    secrets = Secrets()
    secrets.learn({**entry, "env": {"PGPASSWORD": "postgres"}})
    assert secrets.hide(entry) == entry
    assert secrets.hide("postgres first_token=1.5") == "postgres first_token=1.5"


@given(
    st.sampled_from(["token", "first_token", "password", "api_key", "secret", "HF_TOKEN"]),
    st.sampled_from(["{}={}", "{}: {} ms", '"{}": {}', '"{}": "{}"', "--{} {}", "{} = {},"]),
    st.floats(allow_nan=False, allow_infinity=False) | st.integers(),
)
def test_no_number_is_masked_in_output(name, form, number):
    assert Secrets().hide(text := form.format(name, number)) == text
    line = json.dumps({"event": "data", "data": {name: number, "url": f"/?token={VALUE}"}})
    stored = json.loads(masked_lines(line.encode(), Secrets()))
    assert stored["data"] == {name: number, "url": "/?token=****"}


def through_a_stream(content, cuts):
    stream, edges = MaskedStream(Secrets()), [0, *sorted(cuts), len(content)]
    pieces = [content[start:end] for start, end in pairwise(edges)]
    return b"".join(map(stream.feed, pieces)) + stream.finish()


LINES = [form.format(VALUE) for form in NAMED] + TOKENS + [f"{BEGIN}\n{FILLER}\n{END}"]


@given(st.sampled_from(LINES), st.sampled_from(ORDINARY))
def test_a_stream_may_break_anywhere(secret, ordinary):
    content = f"{ordinary}\r{secret}\n{ordinary}".encode()
    output = through_a_stream(content, range(len(content))).decode()
    assert "madeup" not in output.replace(ordinary, "").lower()
    assert output.startswith(f"{ordinary}\r") and output.endswith(f"\n{ordinary}")


def test_a_line_without_end_is_masked_in_bounded_memory():
    unit = f"api_key={VALUE} rate=12.5 {TOKENS[0]} " + "." * 937
    content = (unit * 1000).encode()
    output = through_a_stream(content, range(0, len(content), 50_021))
    assert output.decode() == unit.replace(VALUE, "****").replace(TOKENS[0], "****") * 1000
    assert len(MaskedStream(Secrets()).feed(content)) > len(output) - 50_000


@pytest.mark.parametrize("prompt", [b"....", b"ready", b"Listening on http://127.0.0.1:8000"])
def test_an_unfinished_line_shows_at_once(prompt):
    assert MaskedStream(Secrets()).feed(prompt) == prompt


def test_files_of_credentials_are_known_by_name():
    credentials = (
        "token .env .env.local .envrc id_ed25519 keys/id_rsa .git-credentials hf_token.txt"
    )
    credentials += " .aws/config .netrc secrets.yaml tls.key credentials.json .docker/config.json"
    others = (
        "tokens.txt tokenizer.json token.py secrets.py first_token.json id_rsa.pub .env.example"
    )
    assert all(map(is_credential, credentials.split()))
    assert not any(map(is_credential, others.split()))


@pytest.mark.parametrize(
    ("name", "text", "shared"),
    [
        ("main.py", f'KEY = {{"api_key": "{VALUE}"}}', 'KEY = {"api_key": "****"}'),
        ("main.py", "token = nextToken42\npassword = 'password'", None),
        ("main.py", 'END_TOKEN = "end_of_text"\nSPLIT_PAT = "[a-z]+|x+ y?"', None),
        ("run.sh", f"export HF_TOKEN={VALUE}", "export HF_TOKEN=****"),
        ("pyproject.toml", f'url = "https://me:{VALUE}@localhost"', 'url = "https://localhost"'),
        ("prompts.jsonl", f'{{"prompt": "my password: {VALUE}"}}', None),
    ],
)
def test_a_source_file_loses_only_its_secrets(name, text, shared):
    assert fit_to_share(name, text.encode(), Secrets()).decode() == (shared or text)


def test_a_suites_file_loses_a_password_that_is_a_plain_word_and_no_other_use_of_that_word():
    secrets = Secrets()
    secrets.learn({"PGPASSWORD": "postgres"})
    text = "postgres:\n  env: {{PGPASSWORD: {0}}}\n  argv:\n  - --password\n  - {0}\n"
    shared = fit_to_share("suite.yaml", text.format("postgres").encode(), secrets)
    assert shared.decode() == text.format("****")


def test_a_private_key_stays_behind_under_any_name():
    assert fit_to_share("deploy", f"{BEGIN}\n{FILLER}\n{END}".encode(), Secrets()) is None


def test_masking_a_file_keeps_its_time_and_leaves_a_clean_one_alone(tmp_path):
    ownership.claim(tmp_path)
    clean, tainted = tmp_path / "clean", tmp_path / "tainted"
    clean.write_text("rate 12.5 token")
    tainted.write_text(f"rate 12.5 token={VALUE}")
    before = clean.stat().st_ino, tainted.stat().st_mtime_ns
    for path in (clean, tainted):
        mask_in_place(path, Secrets())
    assert (clean.stat().st_ino, tainted.stat().st_mtime_ns) == before
    assert tainted.read_text() == "rate 12.5 token=****"
