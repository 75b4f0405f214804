"""Finds habits that make code hard to read, and for which ruff has no rule.

Run it with files or folders to list the places: `python tests/project/plain_code.py benchbase`.
"""

import ast
import sys
from pathlib import Path

VAGUE_NAMES = {"one", "found", "own"}


def bound_name(node):
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return node.id
    return node.arg if isinstance(node, ast.arg) else None


def conditions_of(node):
    if isinstance(node, ast.If | ast.IfExp | ast.While):
        return [node.test]
    if isinstance(node, ast.BoolOp):
        return node.values[:-1]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return [node.operand]
    return node.ifs if isinstance(node, ast.comprehension) else []


def is_a_tail(node):
    is_a_slice = isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice)
    return is_a_slice and node.slice.lower is not None and node.slice.upper is None


def is_a_condition(node):
    match node:
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
            return True
        case ast.Call(func=ast.Name(id="bool" | "any" | "all" | "isinstance")):
            return True
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name.startswith(("is_", "has_"))
    return False


def habits_in(node):
    if (name := bound_name(node)) in VAGUE_NAMES:
        yield f"`{name}` does not say what it is"
    if any(map(is_a_tail, conditions_of(node))):
        yield "a slice stands for a length: use len()"
    if isinstance(node, ast.Starred) and isinstance(node.value, ast.Tuple):
        yield "a tuple is only made to be unpacked"
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        is_a_sequence = isinstance(node.left, ast.List | ast.Tuple | ast.JoinedStr) or (
            isinstance(node.left, ast.Constant) and isinstance(node.left.value, str)
        )
        if is_a_sequence and is_a_condition(node.right):
            yield "a product stands for an if"


def offences(root):
    for path in sorted(root.rglob("*.py")) if root.is_dir() else [root]:
        for node in ast.walk(ast.parse(path.read_text())):
            line = getattr(node, "lineno", None) or getattr(
                getattr(node, "iter", None), "lineno", 0
            )
            yield from (f"{path}:{line}: {habit}" for habit in habits_in(node))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        for offence in offences(Path(argument)):
            print(offence)
