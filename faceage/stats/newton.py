"""Newton's method on many small, smooth problems at once."""

from collections.abc import Callable

import numpy as np

# Takes points (n, m) and the problem that each belongs to (n,); gives values and gradients.
Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

TOLERANCE = 1e-9  # on the Newton decrement, which is twice the gain still to be had
STALL_TOLERANCE = 1e-5  # accepted where rounding hides any further gain
ITERATIONS = 200
HALVINGS = 30
REACH = 1e6  # a point farther out is running off to infinity


def hessians(
    objective: Objective, points: np.ndarray, problems: np.ndarray, gradients: np.ndarray
) -> np.ndarray:
    """Hessians (n, m, m), by forward differences of the exact gradient."""
    size = 1e-7 * (1 + np.linalg.norm(points, axis=1, keepdims=True))
    columns = [
        (objective(points + size * axis, problems)[1] - gradients) / size
        for axis in np.eye(points.shape[1])
    ]
    hessian = np.nan_to_num(np.stack(columns, axis=1))
    return (hessian + hessian.swapaxes(1, 2)) / 2


def minimize(
    objective: Objective, starts: np.ndarray, hessian: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each problem's local minimum, its value, and whether it was reached.

    A Hessian is kept while it shrinks the decrement twentyfold a step. So problems close to
    one already solved, given its `hessian`, cost a few gradients each and no Hessian.
    """
    count, size = starts.shape
    points = starts.copy()
    values, gradients = objective(points, np.arange(count))
    curvature = np.tile(np.eye(size) if hessian is None else hessian, (count, 1, 1))
    expected = np.full(count, -1.0 if hessian is None else np.inf)
    converged = np.zeros(count, bool)
    active = np.flatnonzero(np.isfinite(values))

    for _ in range(ITERATIONS):
        _, decrement, saddle = _newton_step(curvature[active], gradients[active])
        renewed = saddle | (decrement > expected[active])
        if (rows := active[renewed]).size:
            curvature[rows] = hessians(objective, points[rows], rows, gradients[rows])
        steps, decrement, saddle = _newton_step(curvature[active], gradients[active])
        expected[active] = decrement / 20

        done = (decrement < TOLERANCE) & ~saddle
        stuck = _descend(objective, points, values, gradients, active, steps, ~done)
        expected[active[stuck]] = -1
        converged[active] = done | (stuck & renewed & (decrement < STALL_TOLERANCE))
        lost = (stuck & renewed) | (np.linalg.norm(points[active], axis=1) > REACH)
        points[active[done]] += steps[done]  # too small a gain to check, but it doubles the digits
        active = active[~(done | lost)]
        if not active.size:
            break
    return points, values, converged


def _newton_step(hessian: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, ...]:
    """The downhill step, its decrement, and whether the surface curves down in some direction."""
    spectrum, axes = np.linalg.eigh(hessian)
    scale = np.abs(spectrum).max(axis=1, keepdims=True, initial=1e-30)
    slope = np.einsum("rab,ra->rb", axes, gradient)
    length = np.abs(slope) / np.maximum(np.abs(spectrum), 1e-12 * scale)
    decrement = np.vecdot(length, np.abs(slope))
    # A zero variance is always a stationary point. Where it is a saddle, push off it.
    concave = spectrum < -1e-5 * scale
    length = np.where(concave, np.maximum(length, 0.1), length)
    return np.einsum("rab,rb->ra", axes, -np.copysign(length, slope)), decrement, concave.any(1)


def _descend(
    objective: Objective,
    points: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    problems: np.ndarray,
    steps: np.ndarray,
    pending: np.ndarray,
) -> np.ndarray:
    """Halve each pending step until it gains, and take it in place. Return which never gained."""
    radius = 1 + np.linalg.norm(points[problems], axis=1, keepdims=True)
    steps = steps * radius / np.maximum(radius, np.linalg.norm(steps, axis=1, keepdims=True))
    for halving in range(HALVINGS):
        if not pending.any():
            break
        rows = problems[pending]
        trial = points[rows] + steps[pending] / 2**halving
        value, gradient = objective(trial, rows)
        gained = (value < values[rows]) & np.isfinite(value + gradient.sum(axis=1))
        rows = rows[gained]
        points[rows], values[rows], gradients[rows] = trial[gained], value[gained], gradient[gained]
        pending[pending] = ~gained
    return pending
