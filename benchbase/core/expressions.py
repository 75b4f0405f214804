"""Arithmetic and conditions that users write, evaluated by simpleeval and never by eval."""

import ast
import math
from collections.abc import Collection, Mapping
from typing import Any

from benchbase.core.errors import BenchError, suggest

_LONGEST = 1000
_FUNCTIONS = {
    "min": min,
    "max": max,
    "abs": abs,
    "len": len,
    "int": int,
    "float": float,
    "round": round,
    "log": math.log,
    "log2": math.log2,
    "sqrt": math.sqrt,
    "ceil": math.ceil,
    "floor": math.floor,
}
_CONSTANTS = {"true": True, "false": False, "null": None}
_SYNTAX = (
    ast.Expr,
    ast.Name,
    ast.Constant,
    ast.Call,
    ast.List,
    ast.Tuple,
    ast.Subscript,
    ast.IfExp,
    ast.BinOp,
    ast.UnaryOp,
    ast.BoolOp,
    ast.Compare,
    ast.operator,
    ast.unaryop,
    ast.boolop,
    ast.cmpop,
    ast.expr_context,
)


def _power(base: float, exponent: float) -> float:
    result = math.pow(base, exponent)  # overflows at once, where integers would compute for ever
    is_whole = isinstance(base, int) and isinstance(exponent, int) and exponent >= 0
    return int(result) if is_whole else result


class Expression:
    def __init__(
        self, text: str, names: Collection[str], functions: Mapping[str, Any] | None = None
    ) -> None:
        """Parse the text, in which `^` is a power. Raise BenchError for bad syntax or an unknown name."""
        import simpleeval

        self.text = text
        functions = {**_FUNCTIONS, **(functions or {})}
        source = text.replace("^", "**").strip()
        try:
            if len(text) > _LONGEST:
                raise ValueError(f"it is over the limit of {_LONGEST} characters")
            self._tree = ast.Expr(ast.parse(source, mode="eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise BenchError(
                f"'{text[:100]}' is not an expression: {getattr(error, 'msg', error)}."
            ) from None
        self.names = set()
        for node in ast.walk(self._tree):
            if not isinstance(node, _SYNTAX):
                raise BenchError(
                    f"'{text}' may hold only arithmetic, comparisons and {', '.join(functions)}."
                )
            if isinstance(node, ast.Name) and node.id in names:
                self.names.add(node.id)
            elif isinstance(node, ast.Name) and node.id not in {*functions, *_CONSTANTS}:
                raise BenchError(
                    f"'{text}' has the unknown name '{node.id}'.{suggest(node.id, names)}"
                )
        operators = {**simpleeval.DEFAULT_OPERATORS, ast.Pow: _power}
        self._evaluator = simpleeval.EvalWithCompoundTypes(operators, functions)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        import simpleeval

        self._evaluator.names = {**_CONSTANTS, "None": None, **values}
        try:
            return self._evaluator.eval(self.text, previously_parsed=self._tree)
        except (
            simpleeval.InvalidExpression,
            ArithmeticError,
            LookupError,
            TypeError,
            ValueError,
            RecursionError,
        ) as error:
            given = ", ".join(f"{name}={values.get(name)!r}"[:60] for name in sorted(self.names))
            where = f" at {given}" if given else ""
            raise BenchError(f"'{self.text}' has no value{where}: {error}.") from None
