"""P with three axes: of the state, the action and the next state."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.draft import Draft, Rewards
from mdpkit.sources.matrices.blocks import is_nested
from mdpkit.sources.matrices.entries import (
    GivenRows,
    counted_names,
    is_listed,
    is_sparse,
    numbers,
    sparse_rows,
    transition_rewards,
)
from mdpkit.sources.matrices.layouts import AXES, choices, chosen_layout
from mdpkit.sources.matrices.nested import names_in_rewards, nested_draft, nested_rewards
from mdpkit.sources.matrices.paying import Payment, paid


class _Cube(NamedTuple):
    """A three-dimensional argument: a dense array, or a list of sparse matrices."""

    parts: Any
    shape: tuple[int, ...]

    def by_pair(self, layout: str) -> Any:
        """A matrix whose rows along the last axis come by state, then by action."""
        if not isinstance(self.parts, list):
            return self.parts.transpose(AXES[layout])
        from scipy.sparse import csr_array, vstack

        parts = [csr_array(part.T if layout == "ssa" else part) for part in self.parts]
        stacked = vstack(parts, format="csr")
        if layout != "ass":
            return stacked
        return stacked[np.arange(stacked.shape[0]).reshape(self.shape[:2]).T.ravel()]


def arrays_draft(
    P: Any,
    R: Any,
    layout: str | None,
    states: Iterable[Any] | None,
    actions: Iterable[Any] | None,
    named_rewards: Mapping[str, Any],
    rescale: bool,
) -> Draft:
    """The draft behind `from_arrays`."""
    if is_nested(P):
        draft, chosen, absent = nested_draft(P, R, layout, states, actions)
        draft.rescale = rescale
        payment = lambda given, what: nested_rewards(given, what, draft, chosen)  # noqa: E731
        return paid(draft, payment, R, "R", named_rewards, absent)
    cube = _cube(P, "P")
    chosen = _layout(cube, layout)
    n_states, n_actions = _counts(cube.shape, chosen)
    rows = sparse_rows(cube.by_pair(chosen))
    states = names_in_rewards(R, 0, n_states) if states is None else states
    actions = names_in_rewards(R, 1, n_actions) if actions is None else actions
    row_states = np.arange(n_states).repeat(n_actions)
    row_actions = np.arange(n_actions)[None].repeat(n_states, axis=0).ravel()
    states = counted_names(states, n_states, "state")
    actions = counted_names(actions, n_actions, "action")
    draft = Draft(states, actions, row_states, row_actions, *rows, rescale=rescale, owned=True)

    def payment_in(given: Any, what: str) -> Payment:
        if is_nested(given):
            return nested_rewards(given, what, draft, chosen)
        return _payment(_cube(given, what), what, cube.shape, chosen, rows)

    return paid(draft, payment_in, R, "R", named_rewards)


def _counts(shape: tuple[int, ...], layout: str) -> tuple[int, int]:
    state, action, _ = AXES[layout]
    return shape[state], shape[action]


def _payment(table: _Cube, what: str, shape: Any, layout: str, rows: GivenRows) -> Payment:
    n_states, n_actions = _counts(shape, layout)
    if table.shape == shape:
        return Payment(transition_rewards(table.by_pair(layout), rows))
    if table.shape not in ((), (n_states,), (n_states, 1), (n_states, n_actions)):
        cure = " Transpose it." if table.shape == (n_actions, n_states) else ""
        raise ModelError(
            f"{what} has shape {table.shape}; give ({n_states},) for states, "
            f"{n_states, n_actions} for states x actions or {shape} for transitions.{cure}"
        )
    values = table.parts.toarray() if is_sparse(table.parts) else table.parts
    by_state = values[:, None] if values.ndim == 1 else values
    by_pair = np.empty((n_states, n_actions))
    by_pair[:] = by_state
    rewards = Rewards(by_pair.ravel())
    if by_state.shape == (n_states, 1):
        return Payment(rewards, values.ravel())
    return Payment(rewards, by_pair=values.ndim > 0)


def _cube(given: Any, what: str) -> _Cube:
    listed = is_listed(given)
    if listed and any(map(is_sparse, given)):
        parts = [numbers(part, what) for part in given]
        shapes = sorted({part.shape for part in parts})
        if len(shapes) > 1 or len(shapes[0]) != 2:
            raise ModelError(f"The matrices in {what} have shapes {shapes}; give them one shape.")
        return _Cube(parts, (len(parts), *shapes[0]))
    array = numbers(list(given) if listed else given, what)
    if is_sparse(array) and array.ndim == 3:
        return _cube([array[part] for part in range(array.shape[0])], what)
    return _Cube(array, array.shape)


def _layout(cube: _Cube, asked: str | None) -> str:
    shape = cube.shape
    if len(shape) != 3:
        raise ModelError(
            f"P has shape {shape}; it needs three axes: {choices()}. For a matrix with one row per "
            "state-action pair, use from_pairs."
        )
    fitting = [name for name, (state, _, to) in AXES.items() if shape[state] == shape[to]]
    if not asked and len(fitting) > 1:
        if isinstance(cube.parts, list) or shape[0] == 1:
            return "ass"
        # Where the shape allows every layout, the sums may still rule some out.
        summing = [k for k in fitting if np.allclose(cube.parts.sum(AXES[k][2]), 1, atol=1e-4)]
        fitting = summing or fitting
    return chosen_layout(asked, fitting, shape)
