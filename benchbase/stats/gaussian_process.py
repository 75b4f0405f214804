"""A Gaussian process with a Matérn 5/2 kernel and a length scale for each feature."""

import math
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.special import ndtr

Array = Any
_ROOT_5 = math.sqrt(5)
_PRIOR_SPREAD = 1.0  # of the log length scales, around that of the whole range
_BOUNDS = {"scale": (math.log(0.03), math.log(30)), "signal": (-3.0, 3.0), "noise": (-7.0, 0.5)}


def _matern(distance: Array) -> Array:
    return (1 + distance + distance**2 / 3) * np.exp(-distance)


def _distances(a: Array, b: Array) -> Array:
    squared = (a**2).sum(1)[:, None] + (b**2).sum(1)[None, :] - 2 * a @ b.T
    return _ROOT_5 * np.sqrt(np.maximum(squared, 0))


class GaussianProcess:
    """A regression for features in [0, 1] and standardized targets."""

    def __init__(self, features: int) -> None:
        self._logs = np.array([0.0] * features + [0.0, -3.0])  # scales, signal and noise variance

    def learn_scales(self, x: Array, y: Array) -> None:
        gaps = ((x[:, None, :] - x[None, :, :]) ** 2).reshape(-1, x.shape[1])
        identity = np.eye(len(y))

        def cost(logs: Array) -> tuple[float, Array]:
            """Return the negative logarithm of the posterior, and its gradient."""
            weights = np.exp(-2 * logs[:-2])
            signal = math.exp(logs[-2])
            noise = math.exp(logs[-1])
            distance = _ROOT_5 * np.sqrt(gaps @ weights).reshape(identity.shape)
            kernel = signal * _matern(distance)
            factor = cho_factor(kernel + noise * identity, lower=True, check_finite=False)
            inverse = cho_solve(factor, identity, check_finite=False)
            alpha = inverse @ y
            slack = 0.5 * (inverse - np.outer(alpha, alpha))
            slope = slack * signal * 5 / 3 * (1 + distance) * np.exp(-distance)
            gradient = [
                *(slope.ravel() @ gaps * weights),
                (slack * kernel).sum(),
                noise * np.trace(slack),
            ]
            prior = np.append(logs[:-1], 0) / _PRIOR_SPREAD**2
            value = 0.5 * y @ alpha + np.log(np.diag(factor[0])).sum() + 0.5 * prior @ logs
            return float(value), np.array(gradient) + prior

        bounds = [_BOUNDS["scale"]] * x.shape[1] + [_BOUNDS["signal"], _BOUNDS["noise"]]
        self._logs = minimize(cost, self._logs, jac=True, bounds=bounds, options={"maxfun": 25}).x

    def predict(self, x: Array, y: Array, at: Array) -> tuple[Array, Array]:
        """Return the mean and the standard deviation at each row of `at`."""
        scales = np.exp(self._logs[:-2])
        signal = math.exp(self._logs[-2])
        noise = math.exp(self._logs[-1])
        known = x / scales
        lower = np.linalg.cholesky(
            signal * _matern(_distances(known, known)) + noise * np.eye(len(y))
        )
        whiten = solve_triangular(lower, np.eye(len(y)), lower=True)
        cross = signal * _matern(_distances((at / scales).astype("f4"), known.astype("f4")))
        projected = cross @ whiten.T.astype("f4")
        variance = signal - np.einsum("ij,ij->i", projected, projected)
        return projected @ (whiten @ y).astype("f4"), np.sqrt(np.maximum(variance, 1e-8))


def expected_improvement(mean: Array, deviation: Array, lowest: float) -> Array:
    z = (lowest - mean) / deviation
    return deviation * (z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))
