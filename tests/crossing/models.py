"""One small world, given to mdpkit in each of the ways that it takes a model.

A glider has a level and a wind, and pushes upwards. Its flight ends at the top or the bottom,
whatever the policy. For the average reward the world is `endless`, and the flight goes on.
"""

import tempfile
from collections import namedtuple
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from scipy import sparse

import mdpkit as mk
from tests.crossing.reference import Outcome, Reference

LEVELS, WINDS, PUSHES, STEPS = range(5), range(2), range(3), 3
WEATHER = [[0.75, 0.25], [0.5, 0.5]]
GUSTS = {-1: 0.125, 0: 0.375, 1: 0.375, 2: 0.125}
CELLS, START = list(product(LEVELS, WINDS)), (2, 0)
LABELS = {"goal": [(4, 0), (4, 1)], "hole": [(0, 0), (0, 1)], "risky": [(1, 1), (3, 1)]}
Place = namedtuple("Place", "level wind")


class Kind(NamedTuple):
    model: Any  # what `solve` is given
    mdp: mk.MDP
    reference: Reference
    env: Any = None  # makes the environment that it came from


def flight(level, wind, push, gust, endless, t=0, stride=1):
    after = np.clip(level + stride * (push - wind - gust), 0, 4)
    return {
        "level": after,
        "reward": 1.5 * after - (0.3 + 0.1 * t) * push * push + 0.7 * wind - 2,
        "done": ((after == 0) | (after == 4)) & (not endless),
        "wear": push + 0.25 * (after - level) + 1 + 0.5 * t,
    }


def allowed(level, push, t=0):
    return (push < 2) | ((level != 3) & (t != 1))


def listed(endless, t=0, stride=1, terminal=False):
    """Every outcome, once. If the top and the bottom are `terminal`, no step needs to be done."""
    found = {}
    for (level, wind), push, gust, later in product(CELLS, PUSHES, GUSTS, WINDS):
        if not allowed(level, push, t) or (terminal and not endless and level in (0, 4)):
            continue
        after, reward, done, wear = map(
            float, flight(level, wind, push, gust, endless, t, stride).values()
        )
        for point, share in (int(after), 1 - after % 1), (int(after) + 1, after % 1):
            if p := share * GUSTS[gust] * WEATHER[wind][later]:
                key = (level, wind), push, (point, later), bool(done) and not terminal
                found[key] = found.get(key, 0) + p * np.array([1, reward, wear])
    return [
        Outcome(*key[:3], float(p), float(reward / p), key[3], float(wear / p))
        for key, (p, reward, wear) in found.items()
    ]


def renamed(outcomes, state, action=int):
    """The outcomes, the labels and the start, under other names."""
    rows = [
        o._replace(state=state(o.state), action=action(o.action), next_state=state(o.next_state))
        for o in outcomes
    ]
    labels = {label: [*map(state, cells)] for label, cells in LABELS.items()}
    return rows, {"labels": labels, "start": state(START)}


def in_words(outcomes):
    return renamed(outcomes, "L{0[0]}w{0[1]}".format, ("glide", "flap", "climb").__getitem__)


def averaged(outcomes, *fields):
    """With each pair's mean of these rewards."""
    means = {o[:2]: dict.fromkeys(fields, 0.0) for o in outcomes}
    for o, field in product(outcomes, fields):
        means[o[:2]][field] += o.probability * getattr(o, field)
    return [o._replace(**means[o[:2]]) for o in outcomes]


def worn_by_pair(outcomes):
    """For the builders whose named rewards have one number for each pair."""
    outcomes = averaged(outcomes, "wear")
    return outcomes, {o[:2]: o.wear for o in outcomes}


def records(outcomes, amount="reward"):
    headers = [{"reward": amount, "wear": "reward:wear"}.get(f, f) for f in Outcome._fields]
    return [dict(zip(headers, o, strict=True)) for o in outcomes]


def kind(mdp, steps, labels, env=None, **more):
    return Kind(mdp, mdp, Reference(mdp, steps, labels, **more), env)


def arrays(endless, start=True):
    rows, given = renamed(listed(endless, terminal=True), CELLS.index)
    rows, wear = worn_by_pair(rows)
    (P, R), worn = np.zeros((2, 10, 3, 10)), np.zeros((10, 3))
    for o in rows:
        P[o[:3]], R[o[:3]], worn[o[:2]] = o.probability, o.reward, wear[o[:2]]
    R[~P.any(-1) & P.any((1, 2))[:, None]] = -np.inf
    given["start"] = given["start"] if start else None
    mdp = mk.from_arrays(P, R, layout="sas", named_rewards={"wear": worn}, **given)
    return kind(mdp, [rows], given["labels"])


def pairs(endless):
    """In the reverse of the model's own order. Some episodes start where they end."""
    rows, given = renamed(listed(endless, terminal=True), CELLS.index)
    rows, wear = worn_by_pair(rows)
    given["start"] = {given["start"]: 0.75, given["labels"]["goal"][0]: 0.25}
    order = [*wear][::-1]
    P, R = np.zeros((2, len(order), 10))
    for o in rows:
        at = order.index(o[:2]), o.next_state
        P[at], R[at] = o.probability, o.reward
    named = {"wear": [wear[pair] for pair in order]}
    mdp = mk.from_pairs(sparse.csr_array(P), R, *np.array(order).T, named_rewards=named, **given)
    return kind(mdp, [rows], given["labels"])


def costs(endless):
    rows, given = in_words([o._replace(reward=1 - o.reward) for o in listed(endless)])
    return kind(mk.from_table(records(rows, "cost"), **given), [rows], given["labels"])


def function(endless):
    rows, given = renamed(listed(endless, terminal=True), Place._make)
    rows, wear = worn_by_pair(rows)
    mdp = mk.from_function(
        actions=lambda state: [a for s, a in wear if s == state],
        outcomes=lambda *pair: [o[2:6] for o in rows if o[:2] == pair],
        named_rewards={"wear": lambda *pair: wear[pair]},
        **given,
    )
    return kind(mdp, [rows], given["labels"])


def _from_rules(rule, levels=LEVELS, **given):
    given = {"allowed": lambda level, push: allowed(level, push), "noise": {"gust": GUSTS}} | given
    state = {"level": levels, "wind": mk.markov(WINDS, WEATHER)}
    return mk.from_rules(
        rule, state=state, action={"push": PUSHES}, start=START, labels=LABELS, **given
    )


def rules(endless, **defaults):
    def rule(level, wind, push, gust):
        return flight(level, wind, push, gust, endless)

    mdp = _from_rules(rule, **defaults)
    assert len(mdp.rows.sharing.stages) > 1, "the rows should be shared"
    return kind(mdp, [listed(endless)], LABELS)


def grid(endless):
    def rule(level, wind, push, gust):
        return flight(level, wind, push, gust, endless, stride=1.25)

    mdp = _from_rules(rule, mk.grid(np.arange(5.0)))
    return kind(mdp, [listed(endless, stride=1.25)], LABELS)


def timed_rules(endless):
    def rule(level, wind, push, gust, t):
        return flight(level, wind, push, gust, endless, t)

    mdp = _from_rules(rule, allowed=allowed, horizon=STEPS)
    return kind(mdp, [listed(endless, t) for t in range(STEPS)], LABELS)


def _seasons(endless):
    steps, given = zip(*(in_words(listed(endless, t)) for t in range(STEPS)), strict=True)
    return steps, given[0]


def model_list(endless):
    steps, given = _seasons(endless)
    models = [mk.from_table(records(rows), **given) for rows in steps]
    return kind(mk.solve(models).mdp, steps, given["labels"])._replace(model=models)


def periods(endless):
    steps, given = _seasons(endless)
    table = [row | {"period": t} for t, rows in enumerate(steps) for row in records(rows)]
    return kind(mk.from_table(table, **given), steps, given["labels"])


def intervals(endless, width=1 / 64):
    rows, given = in_words(listed(endless))
    table = [
        row | {"low": row["probability"] - width, "high": row["probability"] + width}
        for row in records(rows)
    ]
    return kind(mk.from_table(table, **given), [rows], given["labels"], width=width)


def log(endless, tries=320):
    rows, given = in_words(listed(endless))
    table = [
        {header: cell for header, cell in row.items() if header != "probability"}
        | {"count": round(row["probability"] * tries)}
        for row in records(rows)
    ]
    return kind(mk.from_samples(table, **given), [rows], given["labels"], tries=tries)


def forbidden(endless):
    """The goal and the hole pay. From a ledge, one may risk a jail, which has no way out."""
    rows, given = in_words(listed(endless, terminal=True))
    rows += [
        Outcome("ledge", "glide", given["start"], 1, -1, False, 1),
        Outcome("ledge", "flap", "slope", 1, 5, False, 1),
        Outcome("slope", "glide", "jail", 0.5, 1, False, 1),
        Outcome("slope", "glide", given["start"], 0.5, 1, False, 1),
    ]
    ends = {} if endless else {"L4w0": 6, "L4w1": 4, "L0w0": -3}
    table = records([*rows, Outcome("jail", "glide", "jail", 1, -np.inf, False)])
    table += [{"state": state, "reward": reward} for state, reward in ends.items()]
    mdp = mk.from_table(table, **given)
    return kind(mdp, [rows], given["labels"], terminal_rewards=ends | {"jail": -np.inf})


def reloaded(endless):
    """A file keeps only each pair's mean reward, which is all that most questions need."""
    with tempfile.TemporaryDirectory() as folder:
        mk.save(build("rules", endless).mdp, path := Path(folder, "rules.mdpk"))
        mdp = mk.load(path)
    return kind(mdp, [averaged(listed(endless), "reward", "wear")], LABELS)


def gymnasium(_):
    def env():
        return gym.make("FrozenLake-v1", desc=["FFH", "FSF", "HFG"])

    labels = {"goal": [8], "hole": [2, 6], "risky": [5]}
    rows = [
        Outcome(state, action, after, p, reward, done)
        for state, actions in env().unwrapped.P.items()
        for action, outcomes in actions.items()
        for p, after, reward, done in outcomes
        if state not in (2, 6, 8)
    ]
    return kind(mk.from_gym(env()).replace(labels=labels), [rows], labels, env)


class Glider(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)

    def __init__(self, endless):
        self.endless = endless

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = 2
        return self.level, {}

    def step(self, push):
        gust = 2 * int(self.np_random.random() < 0.5) - 1
        level, reward, done, _ = flight(self.level, 0, push, gust, self.endless).values()
        self.level = int(level)
        return self.level, float(reward), bool(done), False, {}


def _as_found(mdp, labels, env=None, **more):
    """A model that stands in for its source is held to the transitions that it lists."""
    mdp = mdp.replace(labels=labels)
    pairs = [(state, action) for state in mdp.states for action in mdp.actions_in(state)]
    rows = [Outcome(*pair, *outcome) for pair in pairs for outcome in mdp.transitions(*pair)]
    return kind(mdp, [rows], labels, env, **more)


def explored(endless, tries=40):
    mdp = mk.explore(Glider(endless), key=lambda env: f"L{env.level}", samples=tries)
    labels = {"goal": ["L4"], "hole": ["L0"], "risky": ["L1"]}
    return _as_found(mdp, labels, lambda: Glider(endless), tries=tries)


def discretized(endless):
    """It drifts to the right until it is done."""

    def step(state, push):
        x, y = state[0] + 0.4 + 0.3 * push, state[1] + 0.6 * push - 0.3
        return (x % 3 if endless else x, y), y - 0.8 * push - 0.3, x > 3 and not endless

    mdp = mk.discretize(step, (4, 3), bounds=[(0, 3), (0, 2)], actions=[0, 1], start=(0.5, 1))
    return _as_found(mdp, {"goal": [10, 11], "hole": [9], "risky": [5]})


MODELS = {
    "arrays": arrays,
    "no start": lambda endless: arrays(endless, start=False),
    "pairs": pairs,
    "costs": costs,
    "function": function,
    "rules": rules,
    "own defaults": lambda endless: rules(endless, discount=0.95, horizon=STEPS),
    "grid": grid,
    "rules with t": timed_rules,
    "list": model_list,
    "periods": periods,
    "intervals": intervals,
    "log": log,
    "forbidden": forbidden,
    "reloaded": reloaded,
    "gymnasium": gymnasium,
    "explored": explored,
    "discretized": discretized,
}

STAND_INS = {
    "grid": "grid model",
    "discretized": "grid model",
    "log": "fitted model",
    "explored": "fitted model",
}


@cache
def build(name, endless):
    return MODELS[name](endless)
