"""A model as the plain arrays that other solvers and learners take."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mdpkit.model.arrays import Floats
from mdpkit.model.centring import centred
from mdpkit.runtime.memory import require_memory

if TYPE_CHECKING:
    from mdpkit.model.mdp import MDP


def dense_arrays(mdp: "MDP") -> tuple[Any, Any]:
    """An absent pair stays put, so that every row sums to 1."""
    needed = 8 * mdp.n_actions * (mdp.n_states + 1) ** 2
    require_memory(needed, "A dense array of transitions", "Use to_arrays(sparse=True).")
    matrix, rewards, states, actions = pair_arrays(mdp)
    n, entries = matrix.shape[1], matrix.tocoo()
    P = np.zeros((n, max(mdp.n_actions, 1), n))
    R = np.full(P.shape[:2], np.inf if mdp.minimize else -np.inf)
    P[states[entries.row], actions[entries.row], entries.col] = entries.data
    R[states, actions] = rewards
    ended = np.flatnonzero(np.append(mdp.rows.terminal, True)[:n])
    P[ended], R[ended] = P[ended, :1], R[ended, :1]
    absent, action = np.nonzero(~P.any(axis=2))
    P[absent, action, absent] = 1
    return P, R


def pair_arrays(mdp: "MDP") -> tuple[Any, Any, Any, Any]:
    """Each terminal state gets one pair. With a reward, it pays that and moves on to the end."""
    from scipy.sparse import coo_array

    mdp.require_one_period("One set of arrays")
    mdp = centred(mdp, "to_arrays").written_out()
    end, terminal = mdp.n_states, mdp.rows.terminal
    rows = mdp.rows.arriving(mdp.endings, terminal)
    paid = np.zeros(end) if mdp.terminal_rewards is None else mdp.terminal_rewards
    pays = np.append(np.isfinite(paid) & (paid != 0), False)
    ending = np.flatnonzero(rows.ending)
    n = end + bool(len(ending) or pays.any())
    idle = np.flatnonzero(np.append(terminal, True)[:n])

    states = np.append(rows.row_states, idle)
    order = np.argsort(states, kind="stable")
    sources = np.arange(rows.n_rows).repeat(np.diff(rows.row_ptr))
    sources = np.concatenate([sources, ending, rows.n_rows + np.arange(len(idle))])
    targets = [rows.targets, np.full(len(ending), end), np.where(pays[idle], end, idle)]
    chances = np.concatenate([rows.probabilities, rows.ending[ending], np.ones(len(idle))])
    places = order.argsort()[sources], np.concatenate(targets)
    return (
        coo_array((chances, places), shape=(len(states), n)).tocsr(),
        np.append(mdp.row_rewards, np.append(paid, 0.0)[idle])[order],
        states[order],
        np.append(mdp.row_actions, np.zeros_like(idle))[order],
    )


def pair_table(
    mdp: "MDP", numbers: Floats, absent: float = 0.0, terminal: Floats | None = None
) -> Floats:
    """Each pair's number, as states x actions. `terminal`, by state, fills those states' rows."""
    table = np.full((mdp.n_states, mdp.n_actions), absent)
    table[mdp.rows.row_states, mdp.row_actions] = numbers
    if terminal is not None:
        table[mdp.rows.terminal] = terminal[mdp.rows.terminal, None]
    return table
