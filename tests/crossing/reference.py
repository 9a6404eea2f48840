"""Every question about a small listed model, answered with dense arrays and none of mdpkit's code.

A pair's outcomes have a column for each state that it moves to, then one for each state in which it
is done, and a last for an end that names no state.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, logsumexp

import mdpkit as mk

NEARLY_ONE = 1 - 1e-9  # the gain is the limit of (1 - discount) times the discounted value


class Outcome(NamedTuple):
    state: Any
    action: Any
    next_state: Any
    probability: float
    reward: float
    done: bool
    wear: float = 0.0


class Step(NamedTuple):
    """The answer at one step."""

    values: np.ndarray
    q: np.ndarray
    chances: np.ndarray  # of each action; none where nothing is chosen
    outcomes: np.ndarray  # their probabilities, as nature leaves them


def mean(chances, numbers):
    return (chances * np.where(chances > 0, numbers, 0)).sum(-1)


class Reference:
    """Of `mdp`, it takes only the order of the names, the start and the defaults of a question."""

    def __init__(self, mdp, steps, labels, terminal_rewards=None, width=None, tries=None):
        states = {name: s for s, name in enumerate(mdp.states)}
        actions = {name: a for a, name in enumerate(mdp.actions)}
        n = self.n = len(states)
        self.P, reward, wear = np.zeros((3, len(steps), n, len(actions), 2 * n + 1))
        for t, outcomes in enumerate(steps):
            for o in outcomes:
                column = -1 if o.next_state is None else states[o.next_state] + n * bool(o.done)
                at = t, states[o.state], actions[o.action], column
                self.P[at] += o.probability
                reward[at] += o.probability * o.reward
                wear[at] += o.probability * o.wear
        total = np.where(self.P > 0, self.P, 1)
        self.paid = {None: reward / total, "wear": wear / total}
        self.open = self.P.any(-1)
        self.terminal = ~self.open[0].any(-1)
        self.ends = np.array([(terminal_rewards or {}).get(name, 0.0) for name in states])
        self.labels = {k: np.array([name in v for name in states]) for k, v in labels.items()}
        self.labels["goal | hole"] = self.labels["goal"] | self.labels["hole"]
        self.horizon, self.discount = mdp.horizon, mdp.discount
        self.start, self.minimize, self.width, self.tries = mdp.start, mdp.minimize, width, tries

    def steps_of(self, question):
        endless = "until" in question or "average" in question
        return None if endless else question.get("horizon", self.horizon)

    def discount_of(self, question):
        if "average" in question:
            return NEARLY_ONE
        return (
            1.0 if question.keys() & {"reach", "until"} else question.get("discount", self.discount)
        )

    def sign(self, question):
        return -1 if question.get("minimize", self.minimize and "reach" not in question) else 1

    def stops(self, question):
        """The states in which nothing is chosen."""
        named = [self.labels[question[k]] for k in ("reach", "until", "avoid") if k in question]
        return np.any([self.terminal, *named], axis=0)

    def at_start(self, steps):
        return float(mean(self.start, steps[0].values))

    def answer(self, question, policy=None, price=0.0, outcomes=None):
        """A `Step` for each step of a horizon, or else one. Each unit of wear loses `price`.

        `policy` has each step's chances; `outcomes` takes the place of nature's reply. A question
        of reaching that has "on the way" asks for the rewards until the episode is decided.
        """
        sign, stops, horizon = self.sign(question), self.stops(question), self.steps_of(question)
        average, name = question.get("average"), question.get("reward")
        discount = self.discount_of(question)
        paid = sign * self.paid[name] - price * self.paid["wear"]
        ends = np.zeros(self.n) if name or average else sign * self.ends
        ends[np.isinf(self.ends)] = -np.inf  # whatever the sense
        if "reach" in question and not question.get("on the way"):
            paid, ends = 0 * paid, sign * 1.0 * self.labels[question["reach"]]
        elif "until" in question:
            ends[self.terminal & ~self.labels[question["until"]]] = -np.inf
        elif average:
            paid = paid * (1 - discount)

        def backup(values, t):
            period = t % len(self.P)
            worth = paid[period] + discount * np.concatenate([values, ends, [0]])
            P = self._reply(question, self.P[period], worth) if outcomes is None else outcomes[t]
            q = np.where(self.open[period], mean(P, worth), -np.inf)
            chances, values = _choose(q, question.get("temperature"), policy and policy[t])
            return Step(np.where(stops, ends, values), q, chances * ~stops[:, None], P)

        with np.errstate(all="ignore"):
            if horizon is None:
                steps = [self._fixed_point(backup, discount, np.where(stops, ends, 0))]
            else:
                steps, values = [], np.where(stops, ends, sign * question.get("terminal_values", 0))
                for t in reversed(range(horizon)):
                    steps.insert(0, backup(values, t))
                    values = steps[0].values
        return [step._replace(values=sign * step.values, q=sign * step.q) for step in steps]

    def _fixed_point(self, backup, discount, values):
        """Newton's method; the models are such that there is only one."""
        for _ in range(40):
            step = backup(values, 0)
            finite = np.isfinite(step.values)
            change = np.where(finite, step.values - values, 0)
            if (finite == np.isfinite(values)).all() and abs(change).max() < 1e-13:
                return step
            chain = discount * self.chain(step)[:, : self.n] * np.outer(finite, finite)
            change = np.linalg.solve(np.eye(self.n) - chain, change)
            values = np.where(finite, values + change, step.values)
        raise AssertionError("The reference has not settled.")

    def chain(self, step):
        return np.einsum("sa,sak->sk", step.chances, step.outcomes)

    def _reply(self, question, P, worth):
        """From the lower ends, nature fills the outcomes in the order that it likes them."""
        doubt = question.get("uncertainty", self.width and mk.Intervals(self.width))
        if not doubt:
            return P
        liking = np.where(P > 0, worth if question.get("optimistic") else -worth, np.nan)
        order = np.argsort(-liking, axis=-1)
        p = np.take_along_axis(P, order, -1)
        if isinstance(doubt, mk.L1):
            low, high = 0 * p, p + doubt.distance / 2 * (np.arange(p.shape[-1]) == 0)
        elif isinstance(doubt, mk.Intervals):
            low, high = np.maximum(p - doubt.width, 0), p + doubt.width
        else:
            hits, tail = np.rint(p * self.tries), (1 - doubt.level) / 2 / ((p > 0) & (p < 1)).sum()
            low = np.nan_to_num(betaincinv(hits, self.tries - hits + 1, tail))
            high = np.nan_to_num(betaincinv(hits + 1, self.tries - hits, 1 - tail), nan=1)
        room, left = (high - low) * (p > 0), 1 - low.sum(-1, keepdims=True)
        filled = low + np.clip(left - (room.cumsum(-1) - room), 0, room)
        return np.take_along_axis(filled, np.argsort(order, axis=-1), -1)

    def visits(self, question, steps):
        """The discounted visits to each state before the horizon; or the share of time in it."""
        n, average = self.n, question.get("average")
        discount = self.discount_of(question)
        shares = np.full(n, 1 / n) if self.start is None else self.start
        moves = [discount * self.chain(step)[:, :n] for step in steps]
        if self.steps_of(question) is None:
            visits = np.linalg.solve(np.eye(n) - moves[0].T, shares)
            return visits * (1 - discount) if average else visits
        visits = np.zeros(n)
        for move in moves:
            visits, shares = visits + shares, shares @ move
        return visits


def _choose(q, temperature, chances):
    """The chance of each action, and what that is worth."""
    if chances is None and temperature:
        chances = np.nan_to_num(np.exp((q - temperature * _soft(q / temperature)) / temperature))
        chances = np.where(chances.any(-1, keepdims=True), chances, np.eye(q.shape[1])[0])
    elif chances is None:
        chances = np.eye(q.shape[1])[q.argmax(-1)]
    return chances, mean(chances, q - temperature * np.log(chances) if temperature else q)


def _soft(q):
    return logsumexp(q, axis=-1, keepdims=True)
