"""The one filter for files that are copied into a run or a bundle."""

import io
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import IO

from benchbase.core import ownership, packed_files
from benchbase.core import secret_forms as forms
from benchbase.core import secret_names as names
from benchbase.core import secret_values as values
from benchbase.core.files import read_head
from benchbase.core.masked_stream import MaskedStream
from benchbase.core.secret_search import Secret, as_text
from benchbase.core.secrets import Secrets

_FOLDERS = {".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".kaggle", ".secrets", "gcloud"}
_OWNERS = (
    "hf|hub|huggingface|github|gh|gitlab|git|api|access|auth|refresh|bearer|wandb|openai|ngc|slack"
    "|aws|gcp|azure|vault|db|my|client"
)
_NAME = re.compile(
    r"\.env(rc)?([._-](?!example|sample|template).*)?"
    r"|[._]netrc|\.(pypirc|npmrc|pgpass|my\.cnf|htpasswd|s3cfg|boto|dockercfg)"
    r"|kubeconfig|rclone\.conf|kaggle\.json|stored_tokens"
    r"|(.*_)?(accessKeys|credentials|rootkey)( ?\(\d+\))?\.csv"
    r"|(client_secret|service[_-]account|application_default_credentials).*\.json"
    r"|id_(rsa|dsa|ecdsa|ed25519)([_-][\w-]+|\.bak|\.old)?"
    r"|.*\.(pem|key|p12|pfx|jks|keystore|ppk|keytab|token|secret)"
    rf"|\.?(({_OWNERS})[_-]?)?(token|secrets?|credentials?|passwords?|api[_-]?keys?)"
    r"(\.(txt|json|ya?ml|toml|ini|cfg|conf|env|csv))?",
    re.IGNORECASE,
)
_PROGRAMS = re.compile(r"\.(pyx?|pyi|ipynb|c|cc|cpp|cxx|cuh?|h|hpp|rs|go|java|[jt]s|jl|lua|rb)")
_TABLES = (".jsonl", ".csv", ".tsv")
_LOGIN = re.compile(rb"://[^/\s\"']*@")
_PACKAGE_SETTINGS = re.compile(
    r".*requirements.*\.(in|txt)|constraints.*\.txt|(pyproject|uv|pylock.*)\.toml|\w+\.lock"
    r"|setup\.cfg|pip\.conf|METADATA|PKG-INFO"
)
SMALL_BYTES = 64 * 1024  # no file of credentials is larger
_LARGEST_SOURCE_BYTES = 2**20
_CHUNK_BYTES = 2**20


def is_credential(name: str | PurePath) -> bool:
    """Tell by its path inside a folder whether a file is one that credentials are kept in."""
    *folders, file = str(name).split("/")
    return bool(_NAME.fullmatch(file)) or not _FOLDERS.isdisjoint(folders)


def is_private_key(head: bytes) -> bool:
    return bool(re.match(rb"\s*(-----BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File)", head))


def is_text(head: bytes) -> bool:
    return b"\0" not in head[:8192]


def without_logins(content: bytes) -> bytes:
    """Remove the logins from addresses.

    An installer can take them from its own settings or from .netrc, but cannot use a mask.
    """
    return _LOGIN.sub(b"://", content)


def fit_to_share(name: str, content: bytes, secrets: Secrets) -> bytes | None:
    """Return a source file's content with its secrets masked, or None if it has to stay behind."""
    if is_credential(name) or is_private_key(content):
        return None
    distinct = secrets.without_words()
    path = PurePath(name)
    is_archive = packed_files.is_archive(content)
    if is_archive and archive_holds_a_secret(name, io.BytesIO(content), secrets):
        return None
    if is_archive or not is_text(content):
        return None if distinct.values_occur_in(content) else content
    if _PACKAGE_SETTINGS.fullmatch(path.name) and any(_secrets_in_source(path, content)):
        content = without_logins(content)
    places = [*_secrets_in_source(path, content), *_secrets_in_columns(path, content)]
    for word in set(secrets.values) - set(distinct.values):  # such as in the suite's own file
        for place in forms.find_named(content, word):
            if not (_PROGRAMS.fullmatch(path.suffix) and _is_expression(content, place.start)):
                places.append(place)
    return distinct.hide_places(content, sorted(places))


def _secrets_in_source(path: PurePath, content: bytes) -> Iterator[Secret]:
    """Yield the secrets of a source file.

    A mask changes what a benchmark does, so a file needs more evidence than a log.
    """
    is_data = path.suffix in _TABLES or len(content) > _LARGEST_SOURCE_BYTES
    for secret in forms.find_secrets(content):
        value = content[secret.start : secret.end].decode(errors="replace")
        is_harmless = is_data or values.is_plain_word(value)
        if _PROGRAMS.fullmatch(path.suffix):
            is_a_name = bool(re.fullmatch(r"[a-z_]+|[A-Z_]+", value))
            is_code = _is_expression(content, secret.start) and not _is_quoted(content, secret)
            is_harmless = is_harmless or is_a_name or is_code
        if secret.is_unmistakable or not is_harmless:
            yield secret


def _is_quoted(program: bytes, secret: Secret) -> bool:
    """Tell whether a value is in a string, where the quotes of its line do not add up.

    That is so in a notebook, and in a string of several lines.
    """
    value = as_text(program[secret.start : secret.end])
    if program.endswith((b'"', b"'"), 0, secret.start) and value[0].isalnum():
        return True
    is_in_a_long_string = any(
        program.count(quotes, 0, secret.start) % 2 for quotes in (b'"""', b"'''")
    )
    return is_in_a_long_string and values.looks_like_a_password(value)


def _secrets_in_columns(path: PurePath, content: bytes) -> Iterator[Secret]:
    """Yield the secrets in a small table, whose telling names are its columns' headings."""
    if path.suffix not in (".csv", ".tsv") or len(content) > SMALL_BYTES:
        return
    cell = re.compile(rb'(?:^|[,;\t])(?:"([^"]*)"|([^,;\t\r]*))')
    heading, *rows = content.split(b"\n")
    columns = [as_text(quoted or plain) for quoted, plain in cell.findall(heading)]
    position = len(heading) + 1
    for row in rows:
        for column, match in zip(columns, cell.finditer(row), strict=False):
            start, end = match.span(match.lastindex or 0)
            is_telling = names.clearly_suggests_a_secret(column)
            if is_telling and values.looks_like_a_password(as_text(row[start:end])):
                yield Secret(position + start, position + end)
        position += len(row) + 1


def archive_holds_a_secret(name: str, file: IO[bytes], secrets: Secrets) -> bool:
    """Tell whether a file is an archive with a secret in it, or in an archive inside it.

    An archive can only stay behind as a whole. So the certificates and the examples of passwords
    that other people's packages are full of do not count.
    """
    distinct = secrets.without_words()
    for member, content in packed_files.small_members(name, file):
        path = PurePath(member)
        is_public = path.suffix == ".pem" and b"PRIVATE KEY" not in content
        if is_credential(member) and content.strip() and not is_public:
            return True
        if is_private_key(content) or distinct.values_occur_in(content):
            return True
        if is_text(content):
            places = [*_secrets_in_source(path, content), *_secrets_in_columns(path, content)]
            if any(
                values.looks_random(as_text(content[place.start : place.end])) for place in places
            ):
                return True
    return False


def _is_expression(program: bytes, position: int) -> bool:
    """Tell whether a place is neither inside a string nor in a comment, by its line alone."""
    line = program[program.rfind(b"\n", 0, position) + 1 : position]
    is_a_comment = b"#" in line or b"//" in line
    return not is_a_comment and line.count(b'"') % 2 == 0 and line.count(b"'") % 2 == 0


def has_unmistakable_secret(content: bytes) -> bool:
    """Tell whether data holds a service's token, a private key or a login that is no example."""
    for secret in forms.find_secrets(content):
        value = content[secret.start : secret.end].decode(errors="replace")
        if secret.is_unmistakable and not values.is_plain_word(value):
            return True
    return False


def holds_a_secret(name: str, path: Path, secrets: Secrets) -> bool:
    """Tell whether a source file cannot be shared as it is. A large one is taken for data."""
    if is_credential(name):
        return True
    if path.stat().st_size > _LARGEST_SOURCE_BYTES:
        return False
    content = path.read_bytes()
    return fit_to_share(name, content, secrets) != content


def learn_from_credentials(secrets: Secrets, folder: Path, files: Iterable[str]) -> None:
    """Learn what the credential files among these hold, since a job may print it."""
    for name in filter(is_credential, files):
        with suppress(OSError):
            if (folder / name).stat().st_size <= SMALL_BYTES:
                text = read_head(folder / name)
                if "\0" not in text and not is_private_key(text.encode()):
                    secrets.learn_credentials(text)


def can_be_masked(path: Path) -> bool:
    """Tell whether a file is plain text. A mask would damage any other."""
    with path.open("rb") as file:
        head = file.read(8192)
    return is_text(head) and not packed_files.is_archive(head)


def binary_holds_a_secret(path: Path, secrets: Secrets) -> bool:
    """Tell whether a binary file holds a known value, or is an archive with any secret in it."""
    distinct = secrets.without_words()
    with path.open("rb") as file:
        if distinct.values:
            overlap_bytes = max(map(len, distinct.values))
            previous_end = b""
            for piece in packed_files.pieces_to_search(path.name, file):
                searched = previous_end + piece
                if distinct.values_occur_in(searched):
                    return True
                previous_end = searched[-overlap_bytes:]
        file.seek(0)
        return archive_holds_a_secret(path.name, file, secrets)


def mask_in_place(path: Path, secrets: Secrets) -> None:
    """Mask a text file of any size. One that holds no secret is only read."""
    if not can_be_masked(path) or not _changes_when_masked(path, secrets):
        return
    with ownership.drafted(path) as draft:
        with draft.open("wb") as file:
            file.writelines(masked for _, masked in _pieces(path, secrets))
        shutil.copystat(path, draft)  # its time tells whether the job wrote it


def _changes_when_masked(path: Path, secrets: Secrets) -> bool:
    unmatched = b""
    for original, masked in _pieces(path, secrets):
        unmatched += original
        if not unmatched.startswith(masked):
            return True
        unmatched = unmatched[len(masked) :]
    return False


def _pieces(path: Path, secrets: Secrets) -> Iterator[tuple[bytes, bytes]]:
    """Yield each piece of a file, with the masked output that follows from it."""
    stream = MaskedStream(secrets.without_words())
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk, stream.feed(chunk)
    yield b"", stream.finish()
