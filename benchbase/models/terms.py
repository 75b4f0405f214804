"""Terms such as M^2*N*log(N), and the search for a few that explain the measurements."""

import itertools
import math
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from benchbase.core.errors import BenchError

Array = Any
Term = tuple[tuple[float, int], ...]  # for each size, its power and the power of its logarithm
MOST_SIZES = 8
_FACTOR = r"(?:log2?\((?P<logged>\w+)\)|sqrt\((?P<rooted>\w+)\)|(?P<plain>[^\W\d]\w*))"
_FACTOR += r"(?:\^\(?(?P<power>-?\d*\.?\d+)\)?)?"
# What it costs to write each factor down, in the units of a log likelihood.
_PRICES: dict[tuple[float, int], float] = {
    (0, 0): 0.0,
    (1, 0): 1.0,
    (2, 0): 1.5,
    (3, 0): 2.0,
    (4, 0): 3.5,
    (-1, 0): 3.5,
    (1, 1): 4.0,
    (0, 1): 4.5,
}
_PRICES |= {(0.5, 0): 5.0, (1.5, 0): 5.0, (2, 1): 5.5, (2.5, 0): 6.0, (3, 1): 6.5}
_TERM_PRICE = 2.5
_LIBRARY = 900
_SHORTLIST = 40


def _factors(text: str) -> list[list[re.Match[str]]]:
    """Return the factors of each term in a text such as "M^2*N, N*log(N)"."""
    terms = []
    for term in filter(str.strip, re.split(r"[,;+]", text.replace("**", "^"))):
        words = re.split(r"[*\s]+", re.sub(r"\s*\^\s*", "^", term.strip()))
        matches = [re.fullmatch(_FACTOR, word) for word in words if word != "1"]
        if None in matches:
            raise BenchError(
                f"'{term.strip()}' is not a term. Write products of powers, such as \"M^2*N, N*log(N)\"."
            )
        if matches:
            terms.append([match for match in matches if match])
    return terms


def _name(match: re.Match[str]) -> str:
    return match["logged"] or match["rooted"] or match["plain"]


def names_in(text: str) -> list[str]:
    return list(dict.fromkeys(_name(match) for term in _factors(text) for match in term))


def parse_terms(text: str, names: list[str]) -> list[Term]:
    positions = {name.lower(): position for position, name in enumerate(names)}
    positions |= {name: position for position, name in enumerate(names)}
    terms = []
    for factors in _factors(text):
        powers, logs = [0.0] * len(names), [0] * len(names)
        for match in factors:
            position = positions.get(_name(match), positions.get(_name(match).lower()))
            if position is None:
                raise BenchError(
                    f"--terms uses '{_name(match)}', but the sizes are {', '.join(names)}."
                )
            power = float(match["power"] or 1)
            if abs(power) > 10 or (match["logged"] and not (power.is_integer() and power > 0)):
                raise BenchError(
                    f"'{match[0]}': a power must be within 10, and that of a logarithm a whole number."
                )
            if match["logged"]:
                logs[position] += int(power)
            elif match["rooted"]:
                powers[position] += power / 2
            else:
                powers[position] += power / 2 if match["rooted"] else power
        terms.append(tuple(zip(powers, logs, strict=True)))
    return list(dict.fromkeys(terms))


def written(term: Term, names: Sequence[str]) -> str:
    parts = []
    for name, (power, log) in zip(names, term, strict=True):
        if power:
            parts.append(name if power == 1 else f"{name}^{power:.4g}")
        if log:
            parts.append(f"log2({name})^{log}" if log > 1 else f"log2({name})")
    return "*".join(parts)


def evaluate(terms: Sequence[Term], sizes: Array) -> Array:
    """Return a column for each term, with its value at each size."""
    if not terms:
        return np.empty((len(sizes), 0))
    powers, logs = np.array(terms).transpose(2, 0, 1)
    columns = np.exp(np.log(sizes) @ powers.T)
    for position in np.flatnonzero(logs.any(axis=0)):
        columns *= np.log2(sizes[:, position, None]) ** logs[:, position]
    return columns


def price(term: Term) -> float:
    return _TERM_PRICE + sum(_PRICES.get(factor, 6.0) for factor in term)


@cache
def _library(count: int) -> list[Term]:
    """Return the simplest terms in up to three of so many sizes."""
    terms = []
    for chosen in itertools.combinations(range(count), min(3, count)):
        for factors in itertools.product(_PRICES, repeat=len(chosen)):
            placed = dict(zip(chosen, factors, strict=True))
            terms.append(tuple(placed.get(position, (0, 0)) for position in range(count)))
    return sorted(set(terms), key=lambda term: (price(term), term))[1 : _LIBRARY + 1]


def shortlist(sizes: Array, values: Array, weights: Array) -> list[list[Term]]:
    """Return promising sets of up to three terms, by their relative error beside a constant."""
    library = _library(sizes.shape[1])
    prices = np.array([price(term) for term in library])
    scale = np.sqrt(weights) / values
    columns = evaluate(library, sizes) * scale[:, None]
    columns /= np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    # With the constant projected out, adding a term to a set is one more projection.
    # Each set in the beam comes with what is left of the columns, and of the values.
    beam: list[tuple[tuple[int, ...], Array, Array]]
    beam = [((), *_project(scale, columns, np.sqrt(weights)))]
    promising: list[list[Term]] = []
    for width in (120, 20, 0)[: max(1, len(values) - 3)]:
        scores = []
        for chosen, rest, residual in beam:
            lengths = np.maximum(np.einsum("ij,ij->j", rest, rest), 1e-12)
            along = residual @ rest
            left = np.maximum(residual @ residual - along**2 / lengths, 1e-12)
            score = len(values) / 2 * np.log(left) + prices + prices[list(chosen)].sum()
            scores.append(np.where((along > 0) & (lengths > 1e-10), score, math.inf))
        flat = np.concatenate(scores)
        best: dict[tuple[int, ...], tuple[int, int]] = {}
        for index in np.argsort(flat)[: 3 * max(width, _SHORTLIST)]:
            if flat[index] < math.inf:
                parent, added = divmod(int(index), len(library))
                best.setdefault(tuple(sorted((*beam[parent][0], added))), (parent, added))
        promising += [[library[i] for i in chosen] for chosen in list(best)[:_SHORTLIST]]
        parents, beam = beam, []
        for chosen, (parent, added) in list(best.items())[:width]:
            _, rest, residual = parents[parent]
            beam.append((chosen, *_project(rest[:, added], rest, residual)))
        if not beam:
            break
    return promising


def _project(direction: Array, columns: Array, residual: Array) -> tuple[Array, Array]:
    unit = direction / np.linalg.norm(direction)
    return columns - np.outer(unit, unit @ columns), residual - unit * (unit @ residual)
