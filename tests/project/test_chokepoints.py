"""What must always be checked is done in one module, and no other does it by itself."""

import ast
import re

import pytest
from harness import ROOT

PACKAGE = ROOT / "benchbase"
REMOVING = re.compile(
    r"os\.(remove|removedirs|rename|renames|replace|truncate)|shutil\.move"
    r"|(.*\.)?(rmtree|unlink|rmdir)|.*\.rename"
)
WRITING = re.compile(r"shutil\.copy(2|file|tree)?|.*\.(write_text|write_bytes|extract|extractall)")

# These write in place, because the file is new in a folder that they have just made or claimed.
WRITE_ONLY_NEW_FILES = {
    "backends/ssh/copies.py",
    "bundles/placing.py",
    "bundles/sources.py",
    "bundles/wheels.py",
    "core/credential_files.py",
    "core/files.py",
    "core/folder_copy.py",
    "core/job_marks.py",
    "engine/install.py",
    "engine/profiling.py",
    "engine/runner.py",
    "envs/checkout.py",
    "envs/code.py",
    "envs/images.py",
    "envs/layers.py",
    "envs/lfs.py",
    "envs/project_copies.py",
    "experiments/kept_sources.py",
    "experiments/own_code.py",
    "experiments/staging.py",
    "experiments/stand_ins.py",
    "store/archive.py",
    "store/code.py",
    "store/writer.py",
    "suite/scaffold.py",
}
WRITE_WHAT_THE_USER_NAMED = {"cli/output.py", "views/render/vega.py"}


def removes(node):
    if isinstance(node, ast.ImportFrom):
        return any(REMOVING.fullmatch(f"{node.module}.{alias.name}") for alias in node.names)
    if isinstance(node, ast.Attribute):
        return bool(REMOVING.fullmatch(ast.unparse(node)))
    # A path's replace takes one argument, and a text's takes two.
    is_replace = isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "replace"
    return is_replace and len(node.args) == 1 and not node.keywords


def removes_in_a_shell(node):
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return is_text and bool(re.search(r"\brm -|--delete\b|-delete\b", node.value))


def writes_in_place(node):
    if not isinstance(node, ast.Call):
        return False
    name = ast.unparse(node.func)
    words = [*node.args, *(keyword.value for keyword in node.keywords)]
    modes = [word.value for word in words if isinstance(word, ast.Constant)]
    is_opened_afresh = name.endswith("open") and any(mode in ("w", "wb", "w+") for mode in modes)
    return is_opened_afresh or bool(WRITING.fullmatch(name))


def runs_git(node):
    if not isinstance(node, ast.List | ast.Tuple) or not node.elts:
        return False
    return getattr(node.elts[0], "value", None) == "git"


def modules_where(is_found):
    """Guests are left out, since they run in a benchmark's process and cannot import ours."""
    sources = (path for path in PACKAGE.rglob("*.py") if PACKAGE / "guest" not in path.parents)
    return {
        str(path.relative_to(PACKAGE))
        for path in sources
        if any(map(is_found, ast.walk(ast.parse(path.read_text()))))
    }


def test_only_one_module_removes_or_moves():
    assert modules_where(removes) == {"core/ownership.py"}
    # On another host, inside the folder that is named after a digest of ours.
    assert modules_where(removes_in_a_shell) == {"backends/ssh/copies.py"}


def test_other_modules_write_with_replace_file():
    allowed = WRITE_ONLY_NEW_FILES | WRITE_WHAT_THE_USER_NAMED
    assert modules_where(writes_in_place) <= allowed


def test_only_one_module_runs_git():
    # The first spells out a remedy, and the second lists the keys of a definition.
    others = {"envs/checkout.py", "suite/load.py"}
    assert modules_where(runs_git) - others == {"envs/git.py"}


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        (removes, "shutil.rmtree(x)"),
        (removes, "stack.callback(shutil.rmtree, x)"),
        (removes, "from os import remove"),
        (removes, "(a / b).unlink()"),
        (removes, "draft.replace(path)"),
        (writes_in_place, "path.open(mode='w')"),
        (writes_in_place, "shutil.copy2(a, b)"),
        (runs_git, "subprocess.run(['git', 'gc'])"),
    ],
)
def test_the_rules_see_what_they_forbid(rule, code):
    assert any(map(rule, ast.walk(ast.parse(code))))
