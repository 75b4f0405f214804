"""The source keeps clear of habits that make it hard to read."""

import ast
from collections import Counter

from harness import ROOT
from project.plain_code import habits_in, offences

PACKAGE = ROOT / "benchbase"


def test_the_source_has_none_of_the_habits():
    assert list(offences(PACKAGE)) == []


def test_the_habits_are_seen():
    for code in ("found = 1", "if items[1:]: pass", "text = 's' * (count > 1)"):
        assert [habit for node in ast.walk(ast.parse(code)) for habit in habits_in(node)], code


def test_a_public_class_name_has_one_meaning():
    host_files = [path for path in PACKAGE.rglob("*.py") if "guest" not in path.parts]
    names = Counter(
        node.name
        for path in host_files
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []
