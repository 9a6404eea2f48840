"""What a plain sweep did, and how that reads: its values, Q and greedy policy, or a history."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mdpkit import classic
from mdpkit.display import grids
from mdpkit.display.boards import Board, map_of
from mdpkit.display.groups import grouped_policy
from mdpkit.display.tables import Column, column_of, ends_of, text_table, wrapped
from mdpkit.display.text import MOST_ROWS, most_rows, policy_tables
from mdpkit.display.view import Traits, View, model_name
from mdpkit.display.words import action_name, brief, counted, listed, method_name, state_name
from mdpkit.model.arrays import Floats
from mdpkit.model.mdp import MDP
from mdpkit.runtime.caching import cached_property

_MOST_LISTED = 3  # actions in a state; of more, the best
_HISTORY_ROWS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Swept:
    """The part of a `Sweep` that the displays read; it describes the fields."""

    mdp: MDP
    values: Floats
    method: str
    in_place: bool
    number: int
    change: float
    improves: bool
    cut_short: bool
    settled: bool
    policies: int
    sweeps: int | None

    @cached_property
    def pair_q(self) -> Floats:
        """The Q value of each state-action pair."""
        return classic.q_values(self.mdp, self.values)

    @cached_property
    def weights(self) -> Floats:
        """The greedy policy's probability of each pair."""
        return classic.policy_improvement(self.mdp, self.values)


def sweep_view(sweep: Swept) -> View:
    mdp, rows = sweep.mdp, sweep.mdp.rows.best_rows(sweep.weights)
    adopted = f", improvement {sweep.policies:,}" * sweep.improves
    return View(
        mdp,
        sweep.values,
        np.append(mdp.row_actions, -1)[rows],
        lambda: sweep.weights,
        None,
        not np.isin(sweep.weights, (0, 1)).all(),
        mdp.minimize,
        {**sweep_traits(sweep), "when": f"sweep {sweep.number:,}{adopted}"},
        policy_name="greedy policy",
    )


def sweep_traits(sweep: Swept) -> Traits:
    method, discount = method_name(sweep.method), sweep.mdp.discount
    return {
        "model": model_name(sweep.mdp),
        "method": f"policy {method}" if method == "evaluation" else method,
        "sweeps": f"{counted(sweep.sweeps, 'sweep')} a policy" if sweep.sweeps else "",
        "order": "in place" if sweep.in_place else "synchronous",
        "question": f"discount {discount:.15g}" * (discount < 1),
    }


def sweep_text(sweep: Swept, width: int, q_maps: bool = False) -> str:
    """A heading, then maps where the model has one, and else a table."""
    heading = f"Sweep {sweep.number:,}: the largest change is {brief(sweep.change)}."
    if event := _event(sweep):
        heading += f" {event.capitalize()}."
    board = map_of(sweep.mdp)
    body = _maps(board, sweep, width, q_maps) if board else _table(sweep, width)
    return f"{wrapped(heading, width)}\n{body}"


def history_text(history: Sequence[Swept], width: int) -> str:
    """What ran, and a row for each sweep; of many, those that bring a new policy and the ends."""
    last, shown = history[-1], history
    if len(history) > _HISTORY_ROWS and last.method == "policy_iteration":
        shown = [sweep for sweep in history if sweep.improves or sweep is last]
    rows = ends_of(len(shown), _HISTORY_ROWS)
    columns = [
        column_of("sweep", rows, lambda i: f"{shown[i].number:,}", numeric=True),
        column_of("largest change", rows, lambda i: brief(shown[i].change), numeric=True),
        Column("", ["" if i is None else _event(shown[i]) for i in rows]),
    ]
    what = ", ".join(filter(None, sweep_traits(last).values()))
    heading = f"{what}: {sweeps_done(last, 'sweep')}{', not settled' * (not last.settled)}"
    return f"{wrapped(heading, width)}\n{text_table(columns, width)}"


def sweeps_done(last: Swept, noun: str) -> str:
    """How many a history has; of policy iteration, with its improvements."""
    improvements = f", {counted(last.policies - 1, 'improvement')}" * ("policy" in last.method)
    return counted(last.number, noun) + improvements


def _event(sweep: Swept) -> str:
    if sweep.cut_short and sweep.method == "policy_iteration":
        return "evaluation cut short; the greedy policy takes over"
    if sweep.improves:
        return "the greedy policy takes over"
    if sweep.settled and sweep.method == "truncated_policy_iteration":
        return "the values have settled: a backup would hardly change them"
    return "the values have settled" if sweep.settled else ""


def _maps(board: Board, sweep: Swept, width: int, q_maps: bool) -> str:
    mdp = sweep.mdp

    def q_block(action: int) -> grids.Block:
        def cell(state: int) -> str:
            rows = range(*mdp.rows.state_ptr[state : state + 2])
            return "".join(brief(sweep.pair_q[r]) for r in rows if mdp.row_actions[r] == action)

        return grids.map_block(board, f"Q({action_name(mdp, action)})", cell, width)

    values = grids.value_block(board, sweep.values.tolist(), 4, width)
    shelves = [[values, grids.policy_block(board, "Greedy policy", sweep_view(sweep), width)]]
    if q_maps:
        shelves.append([q_block(action) for action in range(mdp.n_actions)])
    maps = "\n\n".join(grids.side_by_side(blocks, width) for blocks in shelves)
    return "\n".join([maps, *grids.bearings(board)])


def _table(sweep: Swept, width: int) -> str:
    mdp, states = sweep.mdp, ends_of(sweep.mdp.n_states, most_rows(sweep.mdp))

    def pairs(state: int) -> Sequence[int]:
        return range(*mdp.rows.state_ptr[state : state + 2])

    def action(pair: int) -> str:
        return action_name(mdp, mdp.row_actions[pair])

    def greedy(state: int) -> str:
        return listed((action(p) for p in pairs(state) if sweep.weights[p] > 0), _MOST_LISTED)

    def q(state: int) -> str:
        if len(own := pairs(state)) > _MOST_LISTED:
            own = sorted(own, key=lambda pair: sweep.pair_q[pair], reverse=not mdp.minimize)
        return listed((f"{action(p)}: {brief(sweep.pair_q[p], 4)}" for p in own), _MOST_LISTED)

    columns = [
        column_of("state", states, partial(state_name, mdp)),
        column_of("value", states, lambda state: brief(sweep.values[state], 4), numeric=True),
        column_of("greedy policy", states, greedy),
        column_of("Q", states, q),
    ]
    return policy_tables(grouped_policy(sweep_view(sweep), MOST_ROWS, width), columns, width)
