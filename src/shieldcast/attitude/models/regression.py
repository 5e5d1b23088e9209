"""Robust regression that keeps learning, shared between the planes of a shield."""

from dataclasses import dataclass

import numpy as np

from shieldcast.streaming import Array, Stream


@dataclass(frozen=True)
class Forgetting:
    """How long rows are remembered and how firmly coefficients are held, all counted in rows.

    A penalty holds a coefficient as that many rows would, whatever the size of its input.
    """

    shared: float
    own: float
    shared_penalty: float
    own_penalty: float


class GaussianPrior:
    """Coefficients from other drives, and how firmly they are held."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.coefficients, self.firmness = np.zeros(shape[:-1]), np.zeros((*shape[:-1], shape[-2]))


class SharedRegression(Stream):
    """One linear model for each plane, target and step ahead.

    A shield steers left much as it steers up, so the planes first fit one model together, with
    a long memory. Each then departs from it as far as its own recent rows justify.
    """

    def __init__(self, shape: tuple[int, ...], memory: Forgetting) -> None:
        """`shape` is (planes, targets, steps ahead, inputs)."""
        _, targets, horizon, inputs = shape
        self.memory = memory
        self.coefficients = np.zeros(shape)
        # The normal equations, with their right-hand side as a last column.
        self.own = np.zeros((*shape, inputs + 1))
        self.shared = np.zeros((targets, horizon, inputs, inputs + 1))
        self.rows = np.zeros((targets, horizon, 1))
        self.belief: GaussianPrior | None = None

    def believe(self, at: tuple[int, int], equations: Array, weight: float, penalty: float) -> None:
        """Take other drives' equations for one target and step, as worth `weight` rows of this."""
        self.belief = belief = self.belief or GaussianPrior(self.shared.shape)
        sizes = np.diag(equations)
        belief.coefficients[at] = _ridge(
            equations, penalty * sizes + 1e-3 * sizes.mean() + 1e-12, 0.0
        )
        belief.firmness[at] = weight * equations[:, :-1] / max(sizes.mean(), 1.0)
        self.coefficients[:, *at] = belief.coefficients[at]

    def predict(self, inputs: Array) -> Array:
        """Map (rows, planes, inputs) to (rows, planes, targets, steps ahead)."""
        planes, targets, horizon, width = self.coefficients.shape
        flat = inputs.swapaxes(0, 1) @ self.coefficients.reshape(planes, -1, width).swapaxes(1, 2)
        return flat.swapaxes(0, 1).reshape(-1, planes, targets, horizon)

    def learn(self, inputs: Array, outcome: Array, scale: Array) -> None:
        """Learn from a batch of rows, and solve for new coefficients.

        `inputs` is (planes, steps ahead, rows, inputs): what was known that many steps before
        each row. `outcome` is (planes, targets, 1, rows), NaN where unknown. `scale` is
        (planes, targets, steps ahead, rows): the size of an ordinary error, past which the loss
        is absolute instead of squared (Huber's).
        """
        inputs = inputs[:, None]
        residual = outcome - (inputs @ self.coefficients[..., None])[..., 0]
        weight = 1 / np.maximum(np.abs(residual), scale)
        unknown = np.isnan(weight)
        weight[unknown] = 0.0
        weighted = (inputs * weight[..., None]).swapaxes(-1, -2)
        outcome = np.where(np.isnan(outcome), 0.0, outcome)
        batch = np.concatenate((weighted @ inputs, weighted @ outcome[..., None]), axis=-1)

        count = outcome.shape[-1]
        self.own *= (1 - 1 / self.memory.own) ** count
        self.own += batch
        kept = (1 - 1 / self.memory.shared) ** count
        self.shared *= kept
        self.shared += batch.sum(axis=0)
        self.rows = kept * self.rows + (~unknown).sum(axis=(0, -1))[..., None]

        one_row = np.einsum("...ii->...i", self.shared[..., :-1]) / np.maximum(self.rows, 1) + 1e-9
        equations, towards = self.shared, np.zeros_like(one_row)
        if belief := self.belief:
            firmness, towards = (
                belief.firmness * one_row.mean(axis=-1)[..., None, None],
                belief.coefficients,
            )
            equations = equations + np.concatenate(
                (firmness, firmness @ towards[..., None]), axis=-1
            )
        shared = _ridge(equations, self.memory.shared_penalty * one_row, towards)
        self.coefficients = _ridge(self.own, self.memory.own_penalty * one_row, towards=shared)


def _ridge(equations: Array, penalty: Array, towards: Array | float) -> Array:
    left = equations[..., :-1].copy()
    np.einsum("...ii->...i", left)[...] += penalty
    right = equations[..., -1] + penalty * towards
    return np.asarray(np.linalg.solve(left, right[..., None])[..., 0], dtype=float)
