"""`steps`: the history of a classic algorithm, one plain sweep at a time."""

from itertools import chain, islice, pairwise
from typing import Any

import numpy as np

from mdpkit import classic
from mdpkit.api.arguments import as_model, positive_number, state_values
from mdpkit.api.solve import policy_of
from mdpkit.display.sweeps import Swept, history_text, sweep_text, sweep_view
from mdpkit.display.words import for_stdout
from mdpkit.errors import ModelError, naming_unknown_keywords, setting, warn
from mdpkit.model.arrays import Floats
from mdpkit.model.centring import centred
from mdpkit.model.export import pair_table
from mdpkit.model.mdp import MDP
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.counts import checked_count

METHODS = ("value_iteration", "policy_iteration", "truncated_policy_iteration", "evaluation")
_MOST_SWEEPS, _MOST_POLICIES = 1000, 20  # by default
_THETA = 1e-4


class Sweep(Swept):
    """One sweep of `steps`, which prints and plots like a solution.

    Attributes:
        values: each state's value after the sweep.
        number, change: the sweep's number, from 1, and the largest change of a value in it.
        settled: whether the algorithm stops here.
        improves, cut_short: whether policy iteration now adopts the greedy policy; and whether it
            does so before the evaluation has settled.
        policies: how many have been followed so far.
        mdp, method, in_place, sweeps: what `steps` was asked to run.
    """

    @property
    def q(self) -> Floats:
        """States x actions: the Q values that `values` imply, laid out as in `Solution.q`."""
        return q_table(self.mdp, self.pair_q)

    @property
    def policy(self) -> Floats:
        """The greedy policy, as a states x actions table of probabilities."""
        return pair_table(self.mdp, self.weights)

    def value(self, state: Any) -> float:
        """The value of the state with this name."""
        return float(self.values[self.mdp.state_index.position(state)])

    def plot(self, **keywords: Any) -> Any:
        """A figure of the values and the greedy policy; takes the keywords of `Solution.plot`."""
        from mdpkit.display.plots import plot_view

        return plot_view(sweep_view(self), **keywords)

    def __repr__(self) -> str:
        return for_stdout(sweep_text(self, 80))


class History(list[Sweep]):
    """A list of sweeps that prints as a short table."""

    def __repr__(self) -> str:
        return for_stdout(history_text(self, 80)) if self else "[]"


def swept_model(model: Any) -> MDP:
    """The model, if plain sweeps answer its own question."""
    (mdp := as_model(model)).require_one_period("A plain sweep")
    if mdp.horizon is not None:
        raise ModelError("Plain sweeps have no horizon, but the model has one; use solve.")
    return centred(mdp, "a plain sweep")


def q_table(mdp: MDP, Q: Floats) -> Floats:
    """An action that a state lacks has the worst infinity, and a terminal state has its value."""
    worst = np.inf if mdp.minimize else -np.inf
    return pair_table(mdp, Q, worst, classic.terminal_values(mdp))


@naming_unknown_keywords
def steps(
    model: Any,
    policy: Any = None,
    *,
    method: str | None = None,
    discount: float | None = None,
    minimize: bool | None = None,
    in_place: bool = False,
    sweeps: int | None = None,
    initial_values: Any = 0,
    theta: float | None = None,
    max_sweeps: int | None = None,
) -> History:
    """Run a loop of `classic.py`, and list every sweep with its `values`, `q` and greedy `policy`.

    `method` is "value_iteration", or "evaluation" if there is a `policy`. "policy_iteration"
    and "truncated_policy_iteration" (which improves every 10 `sweeps`) begin with `policy`, or
    else the uniform one. An `in_place` sweep uses each new value at once.

    The history ends when every value changes by less than `theta`, which is 1e-4 by default, or a
    thousandth of the largest reward if that is less. It also ends after `max_sweeps`: by default
    1,000, or 20,000 for policy iteration. So `theta=0` gives exactly `max_sweeps`. A small change
    proves nothing about the error: `solve` and `evaluate` give proven values.
    """
    mdp = swept_model(model).replace(discount=discount, minimize=minimize)
    method = method or ("value_iteration" if policy is None else "evaluation")
    most = _MOST_POLICIES * classic.PATIENCE if method == "policy_iteration" else _MOST_SWEEPS
    most = checked_count(most if max_sweeps is None else max_sweeps, "max_sweeps", least=1)
    usual = _usual_theta(mdp)
    theta = usual if theta is None else 0.0 if theta == 0 else positive_number(theta, "theta")
    old = np.array(state_values(mdp, initial_values, "initial_values"))
    if method == "truncated_policy_iteration":
        sweeps = checked_count(10 if sweeps is None else sweeps, "sweeps", least=1)
    loop = _loop(mdp, method, policy, old, theta, bool(in_place), sweeps)

    history, policies = History(), 1
    # Only the next sweep shows whether the loop goes on, and with which policy.
    for now, following in islice(pairwise(chain(loop, [None])), most):
        assert now is not None
        (V, followed), number = now, len(history) + 1
        if number.bit_count() == 1:
            more = min(number, most - number) * V.nbytes
            require_memory(more, "The history", "Ask for fewer sweeps.")
        change, ends = classic.largest_change(V, old), following is None
        improves = following is not None and following[1] is not followed
        short = improves and not classic.settled(V, old, theta or usual)
        events = improves, short, ends, policies, sweeps
        history.append(Sweep(mdp, V, method, bool(in_place), number, change, *events))
        old, policies = V, policies + improves
    if theta and max_sweeps is None and not history[-1].settled:
        warn(f"The values had not settled after {most:,} sweeps; raise {setting('max_sweeps')}.")
    return history


def _usual_theta(mdp: MDP) -> float:
    paid = np.abs(np.append(mdp.row_rewards, classic.terminal_values(mdp)))
    return min(_THETA, float(paid[paid < np.inf].max()) / 1000 or _THETA)


def _loop(
    mdp: MDP, method: str, policy: Any, V: Floats, theta: float, in_place: bool, sweeps: int | None
) -> classic.Sweeps:
    if method not in METHODS:
        raise ModelError(f"{method!r} has no sweeps to show; choose from {', '.join(METHODS)}.")
    if sweeps is not None and method != "truncated_policy_iteration":
        raise ModelError(
            f"{setting('sweeps')} is for truncated policy iteration; to stop early, give "
            f"{setting('max_sweeps', sweeps)}."
        )
    if method == "value_iteration":
        if policy is not None:
            raise ModelError(
                "Value iteration follows no policy; leave out the policy or the method."
            )
        return classic.value_iteration(mdp, V, theta, in_place)
    weights = np.array(policy_of(mdp, "uniform" if policy is None else policy).weights())
    if method == "evaluation":
        return classic.policy_evaluation(mdp, weights, V, theta, in_place)
    if sweeps is None:
        loop = classic.policy_iteration(mdp, weights, V, theta or _usual_theta(mdp), in_place)
        return loop if theta else _without_end(mdp, loop, in_place)
    return classic.truncated_policy_iteration(mdp, weights, V, theta, in_place, sweeps)


def _without_end(mdp: MDP, loop: classic.Sweeps, in_place: bool) -> classic.Sweeps:
    """Each evaluation must end for the policy to improve; after the last, the sweeps go on."""
    for V, policy in loop:
        yield V, policy
    assert policy is not None
    yield from classic.policy_iteration(mdp, policy, V, 0.0, in_place)
