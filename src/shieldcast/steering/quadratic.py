"""The planner's quadratic programme, with hard and soft constraints that are known by name."""

from typing import NamedTuple

import numpy as np

from shieldcast.arrays import Array

SLACK_COST = 3000.0
"""Each mm beyond the lightest limit costs this many mm², which no return is worth."""
TOLERANCE = 0.1
"""The solver's own tolerance may make a limit seem exceeded by this many mm or bar."""
MOST_ITERATIONS = 20_000


class Limit(NamedTuple):
    """An upper bound, named by its key under [steering] in drive.toml."""

    name: str
    values: Array
    """The first row is what no move gives, and each later row what one unit move gives."""
    most: Array | float
    weight: float
    """Where not all can be kept, the lighter gives way. An infinite one never does."""


class UnsolvedError(Exception):
    """The solver did not converge, so its answer is no plan."""


def at(values: Array, solution: Array) -> Array:
    """Return what some moves give, from the `values` under no move and under each unit move."""
    found: Array = values[0] + np.tensordot(solution, values[1:] - values[0], axes=1)
    return found


def exceeded(limits: list[Limit], solution: Array) -> dict[str, float]:
    """Return the limits that some moves exceed, and by how much."""
    excess = {each.name: float((at(each.values, solution) - each.most).max()) for each in limits}
    return {name: by for name, by in excess.items() if by > TOLERANCE}


def solve(hessian: Array, gradient: Array, limits: list[Limit]) -> tuple[Array, list[str]]:
    """Return the moves x of least x·hessian·x / 2 + gradient·x, and the limits that bind.

    A soft limit has a slack, which costs so much that it is used only where nothing else will do.
    It is one for each row, so that a breach that is here already does not excuse a later one.
    """
    values = np.hstack([each.values.reshape(len(gradient) + 1, -1) for each in limits])
    rows = (values[1:] - values[0]).T
    room = np.concatenate([(each.most - each.values[0]).ravel() for each in limits])
    owner = np.repeat(np.arange(len(limits)), [each.values[0].size for each in limits])
    weight = np.array([each.weight for each in limits])[owner]

    # Most rows are never near, so they are added as they are violated.
    solution = np.asarray(np.linalg.solve(hessian, -gradient), dtype=float)
    active = np.zeros(len(rows), dtype=bool)
    while (broken := (rows @ solution > room + TOLERANCE / 10) & ~active).any():
        active |= broken
        solution = _solve_with_slacks(hessian, gradient, rows[active], room[active], weight[active])
    tight = owner[active & (rows @ solution > room - TOLERANCE)]
    return solution, list(dict.fromkeys(limits[each].name for each in tight))


def _solve_with_slacks(
    hessian: Array, gradient: Array, rows: Array, room: Array, weight: Array
) -> Array:
    """Solve the quadratic programme, with a costly slack on each row of finite weight."""
    import osqp  # It is slow to import, and most commands never steer.
    from scipy.sparse import csc_matrix

    # In these coordinates the hessian is the identity, which takes far fewer iterations.
    whitening = np.linalg.inv(np.linalg.cholesky(hessian)).T
    rows, gradient = rows @ whitening, gradient @ whitening
    soft = np.isfinite(weight)
    count, slacks = len(gradient), soft.sum()
    # Slacks counted in mm, or in their cost, often fail to converge. Halfway between, they do.
    scale = np.sqrt(SLACK_COST * weight[soft])
    apart = np.zeros((slacks, count))
    solver = osqp.OSQP(algebra="builtin")
    solver.setup(
        P=csc_matrix(np.diag([1.0] * count + [0.2] * slacks)),
        q=np.concatenate((gradient, scale)),
        A=csc_matrix(
            np.block([[rows, -np.eye(len(room))[:, soft] / scale], [apart, -np.eye(slacks)]])
        ),
        l=np.full(len(room) + slacks, -np.inf),
        u=np.concatenate((room, np.zeros(slacks))),
        eps_abs=1e-4,
        eps_rel=1e-4,
        eps_prim_inf=1e-14,  # There is always a solution, but large slacks can pass for none.
        max_iter=MOST_ITERATIONS,
        verbose=False,
    )
    found = solver.solve(raise_error=False)
    if found.info.status_val != osqp.SolverStatus.OSQP_SOLVED:
        raise UnsolvedError
    moves: Array = whitening @ found.x[:count]
    return moves
