"""Secrets that only a name's words and a value's look together give away. All are made up."""

import gzip
import io
import json
import random
import string
import tarfile
import zipfile

import pytest

from benchbase.core.credential_files import fit_to_share, is_credential
from benchbase.core.masked_stream import MaskedStream
from benchbase.core.secret_forms import find_secrets
from benchbase.core.secret_values import looks_random
from benchbase.core.secrets import Secrets

RANDOM = "Zq7h" + "T4mPx2aVb9"
HEXADECIMAL = "7a9c1b7d4e" * 4
CHOSEN = "Summer" + "2031!"

TELLING_NAMES = [
    "HF_TOKEN_READ",
    "API_TOKEN_2",
    "OPENAI_API_KEY_PROD",
    "DB_PASSWORD_ANALYTICS",
    "AZURE_STORAGE_KEY",
    "SECRET_KEY_BASE",
    "GROQ_KEY",
    "TOKEN_FOR_CI",
    "SLACK_CREDENTIALS",
    "DB_PW",
    "PASS",
    "API_TOKENS",
    "SMTP_PASS_2",
    "apiKeyStaging",
    "--api-keys",
    "--pwd",
    "--auth",
    "--key",
]
SETTINGS = {
    "TOKEN_FILE": f"/run/{RANDOM}",
    "PASSWORD_MIN_LENGTH": "8",
    "PASSWORD_ENCRYPTION": "scram-sha-256",
    "PASSWORD_HASHER": "argon2id",
    "token_budget": "4096x16",
    "TOKENIZERS_PARALLELISM": "false",
    "TOKEN_MERGING": "Mixtral-8x22B-v0.1",
    "max_tokens": "128",
    "sort_key": "p99LatencyMs",
    "CACHE_KEY": HEXADECIMAL,
    "key": HEXADECIMAL,
    "KEY_DISTRIBUTION": "zipfian0.99",
    "SSH_PUBLIC_KEY": RANDOM,
    "SECRET_NAME": "database1credentials",
    "SSH_AUTH_SOCK": f"/tmp/ssh-{RANDOM}/agent.12",
    "PWD": "/Users/Lab2024x",
    "--pwd": "/workspace/run",
    "--auth": "localhost:8000",
    "STREAM_TOKEN": "true",
    "USE_AUTH_TOKEN": "False",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    "WARMUP_TOKEN": "256",
    "ALLOW_EMPTY_PASSWORD": "yes",
    "--ask-password": "disabled",
    "OPENAI_API_KEY": "EMPTY",
}
IN_FILES = [
    ("a.py", 'API_KEY: str = "{}"'),
    ("a.py", 'password: Optional[str] = Field(default="{}")'),
    ("a.py", 'os.environ.get("DB_PASSWORD", "{}")'),
    ("a.py", 'os.getenv("MY_TOKEN") or "{}"'),
    ("a.py", 'os.environ.setdefault(\n    "DB_PASSWORD",\n    "{}",\n)'),
    ("a.py", 'add_argument("--api-key", default="{}")'),
    ("a.py", 'add_argument("--api-key", "-k", type=str, help="the key, if any", default="{}")'),
    ("a.py", 'API_KEY = (\n    "{}"\n)'),
    ("a.py", 'SCRIPT = """\nexport DB_PASSWORD={}\n"""'),
    ("a.py", 'requests.get(url, auth=("me", "{}"))'),
    ("a.js", 'const apiKey = process.env.API_KEY || "{}";'),
    ("a.go", 'var apiKey string = "{}"'),
    ("a.h", '#define API_KEY "{}"'),
    ("a.c", 'char password[] = "{}";'),
    ("a.ipynb", '{{"source":["password = \\"{}\\"\\n"]}}'),
    ("a.ipynb", '  "os.environ[\\"MY_TOKEN\\"] = \\"{}\\"\\n",'),
    ("a.sh", 'KEY="${{API_TOKEN:-{}}}"'),
    ("a.yaml", "- name: API_TOKEN\n  value: {}\n"),
    ("a.yaml", "password: >-\n  {}\n"),
    ("a.yaml", "api_keys:\n  - {}\n"),
    ("a.yaml", "key: ${{oc.env:API_TOKEN,{}}}"),
    ("a.yaml", "argv:\n- --api-keys\n- {}\n"),
    ("a.yaml", "command:\n  - curl\n  - -s\n  - -u\n  - me:{}\n  - localhost\n"),
    ("a.json", '{{"name": "DB_PASSWORD", "value": "{}"}}'),
    ("a.xml", "<password>{}</password>"),
    ("a.xml", "<name>db.password</name>\n<value>{}</value>"),
    ("a.xml", '<add key="ApiKey" value="{}"/>'),
    ("a.yaml", "source: me:{}@tcp(db:3306)/shop"),
    ("a.sh", "sqlplus scott/{}@db:1521/shop"),
    ("Dockerfile", "ENV API_TOKEN {}"),
    ("Makefile", "API_TOKEN ?= {}"),
    ("users.csv", "user,Secret access key,quota\r\nme,{},5\r\n"),
]
PRINTED = [
    "+ docker login -u me -p {} registry",
    "+ helm registry login localhost -u me -p '{}'",
    "+ mysql -u root -p{} shop",
    "+ sshpass -p {} ssh -p 2222 host",
    "+ redis-benchmark -h localhost -a {} -n 1000",
    "opening me:{}@tcp(db:3306)/shop",
    "sqlplus scott/{}@db:1521/shop",
    "+ lftp -u me,{} host",
    "+ mc alias set lab https://localhost admin {}",
    'echo "{}" | sudo -S nvidia-smi -pm 1',
    "RCLONE_CONFIG_PASS={}",
    "+ ipmitool -U admin -P {} sdr",
    "+ curl -sSu 'me:{}' localhost",
    "+ aws configure set aws_secret_access_key {}",
    "echo '{}' | docker login --password-stdin",
    "CREATE USER me IDENTIFIED BY '{}';",
    "client --auth me:{} --steps 3",
    '["curl", "-u", "me:{}"]',
    "  api_key ........ {}",
    "| password | {} |",
    "│ hf_token_read │ {} │",
    "DB_PASSWORD_PROD={}",
    "password\t{}",
    "the API key is {}.",
]
ORDINARY = [
    f"cache key: {HEXADECIMAL}, key={HEXADECIMAL}, Merge auth {HEXADECIMAL}",
    "tokenizer_type ........ GPT2BPETokenizer\nhf_token ........ None\nseed ........ 1234",
    "| token | 4096x4096 | time_to_first_token | 12.5ms |\n| password | | a1b2c3d4e5f6 |",
    "secret: 2031-01-02T10:11:12Z token 1h2m30s key 0x7f3a2b4c5d6e password bfloat16",
    f'{{"api_key": "", "{RANDOM}": 5}}\nenter a token\n{RANDOM}\n<password></password>{RANDOM}',
    '__all__ = [\n    "MLKEM768X25519PrivateKey",\n    "MLKEM768X25519Cipher",\n]',
    "| token | Llama-3.1-8B | key=model.layers.0.q_proj key: sm90_xmma_gemm_bf16bf16_f32",
    "mysql -u root -p shop; mkdir -p out2031; docker run -p 80:80 x; srun -w login -p gpu_a100",
    "mysql -p$PASS --port 3306; sshpass -p $PASS ssh; wandb login --relogin; curl -u me:$PASS",
    "MEAN_TOKEN_GAP concurrency16 12.5\nAUTH_LATENCY h100x8nvl72a1 3.5",
    f'PASS {RANDOM}\nfields = ("usable_password", "password1", "password2")',
    '{"input_token": "NextToken"}',
    "pulled lab/torch2cuda@sha256:1234abcd and scp data/run2031@host:/tmp",
    "script:\n- docker login\n- mkdir -p build",
    "docker login --password-stdin; mkdir -p build",
]


@pytest.mark.parametrize("name", TELLING_NAMES)
def test_a_telling_word_anywhere_in_a_name_marks_a_random_value(name):
    settings = {"argv": [name, RANDOM]} if name.startswith("-") else {"env": {name: RANDOM}}
    secrets = Secrets()
    secrets.learn(settings)
    assert secrets.hide(f"it printed {RANDOM}") == "it printed ****"
    assert Secrets().hide(f"{name}={RANDOM}") == f"{name}=****"


@pytest.mark.parametrize(("name", "value"), SETTINGS.items())
def test_a_setting_about_a_secret_or_a_switch_is_no_secret(name, value):
    settings = {"env": {name: value}, "argv": [name, value, f"{name}={value}"]}
    secrets = Secrets()
    secrets.learn(settings)
    assert secrets.values == [] and secrets.hide(settings) == settings


@pytest.mark.parametrize("words", [[f"{RANDOM},{RANDOM[::-1]}"], [RANDOM, RANDOM[::-1]]])
def test_each_key_of_a_list_is_masked(words):
    secrets = Secrets()
    secrets.learn_words(["--api-keys", *words, "model"])
    assert secrets.hide([RANDOM[::-1], RANDOM, "model"]) == ["****", "****", "model"]
    assert RANDOM[::-1] not in Secrets().hide(" ".join(["--api-keys", *words]))


@pytest.mark.parametrize("value", [RANDOM, HEXADECIMAL, CHOSEN])
@pytest.mark.parametrize(("name", "form"), IN_FILES)
def test_a_file_loses_a_value_that_follows_a_telling_name(name, form, value):
    shared = fit_to_share(name, form.format(value).encode(), Secrets())
    assert shared.decode() == form.format("****")


@pytest.mark.parametrize("value", [RANDOM, HEXADECIMAL, CHOSEN])
@pytest.mark.parametrize("form", PRINTED)
def test_a_printed_password_is_masked_even_if_it_arrives_byte_by_byte(form, value):
    assert Secrets().hide(form.format(value)) == form.format("****")
    stream, line = MaskedStream(Secrets()), form.format(value).encode()
    output = b"".join(stream.feed(bytes([byte])) for byte in line) + stream.finish()
    assert output.decode() == form.format("****")


@pytest.mark.parametrize("form", ["wandb login --relogin {}", 'wandb.login(key="{}")'])
def test_the_key_of_a_login_may_look_like_a_commit(form):
    assert Secrets().hide(form.format(HEXADECIMAL)) == form.format("****")


@pytest.mark.parametrize("form", ["wandb:\n  entity: lab\n  key: %s\n", '{"wandb": {"key": "%s"}}'])
def test_a_key_in_a_services_section_is_masked(form):
    assert Secrets().hide(form % HEXADECIMAL) == form % "****"


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_stays(text):
    assert Secrets().hide(text) == text


@pytest.mark.parametrize(
    "command", ["curl -u me:{} localhost", "mysql -p{} shop", "sshpass -p {} ssh host"]
)
def test_an_entrys_own_command_loses_its_password_and_so_does_its_output(command):
    words = [word.format("a b;c'd9") for word in command.split()]
    assert Secrets().hide(words) == command.format("****").split()
    secrets = Secrets()
    secrets.learn({"command": words})
    assert secrets.hide("refused a b;c'd9") == "refused ****"


def test_the_place_of_a_line_in_a_long_text_makes_no_difference():
    lines = [(form.format(RANDOM), form.format("****")) for form in PRINTED]
    lines += [(text, text) for text in ORDINARY if RANDOM not in text]
    lines += [("Invalid password: please try again",) * 2, ("--token-budget-- 12",) * 2]
    chosen = random.Random(0).choices(lines, k=3000)
    text, masked = ("\n".join(column) for column in zip(*chosen, strict=True))
    places = list(find_secrets(text.encode()))
    assert len(places) == masked.count("****")
    assert Secrets().hide(text) == masked


def test_no_metric_loses_its_name_or_its_value():
    data = {"token_p99_h100x8": 1.5, "key/a1b2c3d4e5f6": 2, "auth_latency": "12.5ms", "key": "k1"}
    assert Secrets().hide_data(data) == data
    assert Secrets().hide(json.dumps(data)) == json.dumps(data)


@pytest.mark.parametrize("letters", [string.ascii_letters, string.ascii_lowercase, "abcdef"])
def test_nearly_every_drawn_key_looks_random(letters):
    draw = random.Random(0).choices
    keys = ["".join(draw(letters + string.digits, k=32)) for _ in range(1000)]
    assert sum(map(looks_random, keys)) >= 990


def test_the_file_of_keys_that_aws_hands_out_is_a_credential_file():
    assert is_credential("me_accessKeys.csv") and is_credential("accessKeys (1).csv")


def packed(kind, name, content):
    file = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, content)
    else:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        with tarfile.open(fileobj=file, mode=f"w:{kind}") as archive:
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


@pytest.mark.parametrize("kind", ["zip", "", "gz", "bz2", "xz"])
def test_an_archive_stays_behind_only_if_it_holds_a_secret(kind):
    credentials = packed(kind, "./.env", b"A=1")
    settings = packed(kind, "settings.py", f'API_KEY = "{RANDOM}"'.encode())
    nested = packed(kind, "old.bin", credentials)
    for archive in (credentials, settings, nested, gzip.compress(f"token={RANDOM}".encode())):
        assert fit_to_share("backup", archive, Secrets()) is None
    certificates = packed(kind, "cacert.pem", b"-----BEGIN CERTIFICATE-----")
    example = packed(kind, "README", b"https://user:pass@localhost")
    for archive in (certificates, example, certificates[:40], certificates[:300]):
        assert fit_to_share("vendored", archive, Secrets()) == archive
