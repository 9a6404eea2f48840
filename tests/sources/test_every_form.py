"""One model, written in every form with shuffled rows, columns and labels, has one answer."""

import csv
import json
import os
import random
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io
import scipy.sparse

import mdpkit as mk
from tests import oracle
from tests.sources.table.books import HEAD, workbook

DISCOUNT = 0.75
NAMES = [
    (["good", "fair", "poor", "scrapped", "sold"], ["keep", "mend", "trade in"]),
    ([0, 1, 2, 3, 4], [0, 1, 2]),
    ([10, 20, 35, 40, -1], ["up", "down", "hold"]),
    (["s1", "s2", "s3", "s10", "s0"], ["a1", "a2", "a3"]),
    (["a", "b", "c", "r", "d"], ["left", "R", "stay"]),
    (["low", "high", "next", "done", "loss"], ["buy", "sell", "cut costs"]),
]


class Model(NamedTuple):
    moves: dict  # (state, action): {next state: probability}
    rewards: dict  # by (state, action)
    payoffs: dict  # by terminal state
    rng: random.Random
    states: list  # shuffled; the forms without names number them in this order
    actions: list

    def shuffled(self, items):
        return self.rng.sample([*items], len([*items]))

    def table(self, header, rows, fixed=0):
        order = [*range(fixed), *self.shuffled(range(fixed, len(header)))]
        return [[row[at] for at in order] for row in [header, *self.shuffled(rows)]]

    def long(self, paid=True):
        rows = [[*k, t, p, self.rewards[k]] for k, to in self.moves.items() for t, p in to.items()]
        rows += [[state, None, None, None, amount] for state, amount in self.payoffs.items()] * paid
        return self.table(HEAD[: 4 + paid], rows)

    def wide(self, blank):
        def chances(to):
            return [to.get(state, blank) for state in self.states]

        rows = [[*pair, self.rewards[pair], *chances(to)] for pair, to in self.moves.items()]
        rows += [[state, None, amount, *chances({})] for state, amount in self.payoffs.items()]
        return self.table(["State", "Action", "Reward", *self.states], rows)

    def by_action(self, blank):
        def row(state, action):
            return [
                state,
                *(self.moves.get((state, action), {}).get(t, blank) for t in self.states),
            ]

        return {
            str(action): self.table([None, *self.states], [row(s, action) for s in self.states], 1)
            for action in self.shuffled(self.actions)
        }

    def reward_list(self):
        rows = [[*pair, amount] for pair, amount in self.rewards.items()]
        rows += [[state, None, amount] for state, amount in self.payoffs.items()]
        return {"Money": self.table(["State", "Action", "Reward"], rows)}

    def reward_matrix(self):
        rows = [[s, *(self.rewards.get((s, a)) for a in self.actions)] for s in self.states]
        return {
            "Rewards": self.table([None, *self.actions], rows, 1),
            "At the end": self.table(["State", "Payoff"], self.payoffs.items()),
        }

    def looped(self):
        """For the forms without payoffs: a terminal state stays, and earns as much in all."""
        stays = {(state, self.actions[0]): paid for state, paid in self.payoffs.items()}
        return self._replace(
            moves=self.moves | {pair: {pair[0]: 1.0} for pair in stays},
            rewards=self.rewards | {pair: (1 - DISCOUNT) * paid for pair, paid in stays.items()},
            payoffs={},
        )

    def numbered(self):
        """Each pair's state, action, {next state: probability} and reward, by number."""
        state, action = self.states.index, self.actions.index
        return [
            (state(s), action(a), {state(t): p for t, p in to.items()}, self.rewards[s, a])
            for (s, a), to in self.shuffled(self.moves.items())
        ]

    def choices(self):
        """As the model checkers list them: by state, with actions that count from 0 in each."""
        pairs = sorted(self.looped().numbered(), key=lambda pair: pair[0])
        return [
            (s, sum(other[0] == s for other in pairs[:at]), to, r)
            for at, (s, _, to, r) in enumerate(pairs)
        ]

    def arrays(self, layout="sas"):
        P = np.zeros((len(self.states), len(self.actions), len(self.states)))
        R = np.full(P.shape[:2], -np.inf)
        for s, a, to, r in self.numbered():
            P[s, a, [*to]], R[s, a] = [*to.values()], r
        for state, paid in self.payoffs.items():
            R[self.states.index(state)] = paid
        return P.transpose({"sas": (0, 1, 2), "ass": (1, 0, 2), "ssa": (0, 2, 1)}[layout]), R

    def frame(self, values, columns):
        frame = pd.DataFrame(values, self.states, columns)
        return frame.loc[self.shuffled(self.states), self.shuffled(columns)]

    def nested(self, by_pair):
        pairs = self.shuffled(by_pair)
        return {
            state: {a: by_pair[s, a] for s, a in pairs if s == state}
            for state in self.shuffled(self.states)
        }

    def exact_values(self):
        pairs = self.looped().numbered()
        rows = [(s, a, t, p, r, False) for s, a, to, r in pairs for t, p in to.items()]
        question = {"criterion": "discounted", "discount": DISCOUNT, "sense": "max"}
        case = {"n_states": len(self.states), "transitions": rows} | question
        return [*map(float, oracle.solve(case))]


def random_model(seed):
    """Each set of names comes in turn."""
    (states, actions), rng = NAMES[seed % len(NAMES)], random.Random(seed)
    pairs = [
        (s, a)
        for at, s in enumerate(states[:3])
        for a in actions
        if a == actions[at] or rng.random() < 0.7
    ]
    moves = {
        pair: dict(zip(rng.sample(states, 3), (0.125, 0.375, 0.5), strict=True)) for pair in pairs
    }
    moves[pairs[0]] = {states[3]: 0.75, states[4]: 0.25}
    rewards = {pair: rng.randint(-99, 99) / 8 for pair in pairs}
    payoffs = {state: rng.randint(1, 9) * 1.125 for state in states[3:]}
    return Model(moves, rewards, payoffs, rng, rng.sample(states, 5), rng.sample(actions, 3))


@cache
def exact_values(seed):
    return random_model(seed).exact_values()


def as_csv(folder, rows):
    with open(folder / "m.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    return mk.load(folder / "m.csv")


def as_book(folder, sheets):
    return mk.load(workbook(folder / "m.xlsx", sheets))


def records(rows):
    return [{k: v for k, v in zip(rows[0], row, strict=True) if v is not None} for row in rows[1:]]


def as_json(folder, document):
    (folder / "m.json").write_text(json.dumps(document))
    return mk.load(folder / "m.json")


def as_pandas(rows):
    return pd.DataFrame(rows[1:], columns=pd.Index(rows[0], dtype=object), dtype=object)


def as_polars(rows):
    return pl.DataFrame(rows[1:], [*map(str, rows[0])], orient="row", infer_schema_length=None)


def labelled(sheets):
    frames = {name: as_pandas(rows) for name, rows in sheets.items()}
    return {
        name: f.set_index(f.columns[:1].tolist()).rename_axis(None) if f.columns[0] is None else f
        for name, f in frames.items()
    }


def saved(folder, model, suffix):
    mk.save(mk.from_table(records(model.long())), folder / f"saved.{suffix}")
    return mk.load(folder / f"saved.{suffix}")


def as_frames(model):
    P, R = model.arrays("ass")
    frames = {a: model.frame(P[at], model.states) for at, a in enumerate(model.actions)}
    return mk.from_arrays(frames, model.frame(R, model.actions), layout="ass")


def as_lists(model):
    P, R = model.arrays()
    rows = [[row.tolist() if row.any() else None for row in own] for own in P]
    return mk.from_arrays(rows, np.where(np.isinf(R), 0, R))


def as_sparse(model):
    P, R = model.arrays("ass")
    return mk.from_arrays([*map(scipy.sparse.csr_array, P)], R)


def as_pairs(model):
    (states, actions, _, r), P = (
        zip(*model.looped().numbered(), strict=True),
        model.looped().arrays()[0],
    )
    return mk.from_pairs(scipy.sparse.csr_array(P[states, actions]), r, states, actions)


def as_function(model):
    model = model.looped()
    moves = model.nested(model.moves)
    start = dict.fromkeys(moves, 1 / len(moves))
    return mk.from_function(
        start, moves.get, lambda s, a: [(t, p, model.rewards[s, a]) for t, p in moves[s][a].items()]
    )


def as_gym(model):
    model = model.looped()
    outcomes = {
        pair: [(p, t, model.rewards[pair], False) for t, p in to.items()]
        for pair, to in model.moves.items()
    }
    return mk.from_gym(model.nested(outcomes))


def as_variables(path, write, P, R):
    write(path, {"P": P, "R": R})
    return mk.load(path)


def as_text(folder, files):
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    return mk.load(folder / next(iter(files)))


def as_course(folder, model):
    pairs = model.looped().numbered()
    moves = [f"transition {s} {a} {t} {r} {p}" for s, a, to, r in pairs for t, p in to.items()]
    head = ["numStates 5", "numActions 3", "end -1", "discount 0.5"]
    return as_text(folder, {"m.txt": head + model.shuffled(moves)})


def as_cassandra(folder, model):
    """Every state has every action there, so those that it lacks are ruinous."""
    lines = ["states: 5", "actions: 3", "T: * identity", "R: * : * : * : * -1000"]
    for s, a, to, r in model.looped().numbered():
        lines += [f"T: {a} : {s} : {t} {to.get(t, 0)}" for t in model.shuffled(range(5))]
        lines.append(f"R: {a} : {s} : * : * {r}")
    return as_text(folder, {"m.mdp": lines})


def as_drn(folder, model):
    lines = ["@type: MDP", "@reward_models", "pay", "@nr_states", "5", "@model"]
    for s, choice, to, r in model.choices():
        lines += [f"state {s} [0]"] * (not choice) + [f"action {choice} [{r}]"]
        lines += [f"{t} : {p}" for t, p in to.items()]
    return as_text(folder, {"m.drn": lines})


def as_explicit(folder, model, prism):
    pairs = model.choices()
    entries = [(f"{s} {c} {t}", p, r) for s, c, to, r in pairs for t, p in to.items()]
    head = f"5 {len(pairs)} {len(entries)}" if prism else "mdp"
    moves, paid = ([f"{e[0]} {e[at]}" for e in model.shuffled(entries)] for at in (1, 2))
    rewards = {"m.trew": [head, *paid]} if prism else {"m.trans.rew": paid}
    return as_text(folder, {"m.tra": [head, *moves]} | rewards)


def saved_arrays(folder, model, suffix):
    mk.save(mk.from_arrays(*model.arrays()), folder / f"saved.{suffix}")
    return mk.load(folder / f"saved.{suffix}")


TABLES = {
    "csv": lambda f, m: as_csv(f, m.long()),
    "workbook": lambda f, m: as_book(f, {"Data": m.long()}),
    "dicts": lambda f, m: mk.from_table(records(m.long())),
    "json": lambda f, m: as_json(f, records(m.long())),
    "json with rewards": lambda f, m: as_json(
        f, {"T": records(m.long(paid=False)), "R": records(m.reward_list()["Money"])}
    ),
    "wide csv": lambda f, m: as_csv(f, m.wide(0)),
    "wide csv with blanks": lambda f, m: as_csv(f, m.wide(None)),
    "wide workbook": lambda f, m: as_book(f, {"Data": m.wide(None), "Notes": [["By", "Jo"]]}),
    "wide polars": lambda f, m: mk.from_table(as_polars(m.wide(0.0))),
    "wide pandas": lambda f, m: mk.from_table(as_pandas(m.wide(0.0))),
    "list of rewards": lambda f, m: as_book(f, m.reward_list() | {"T": m.long(paid=False)}),
    "matrix of rewards": lambda f, m: as_book(f, {"T": m.long(paid=False)} | m.reward_matrix()),
    "by action": lambda f, m: as_book(f, m.by_action(0) | m.reward_matrix()),
    "by action with blanks": lambda f, m: as_book(f, m.reward_list() | m.by_action(None)),
    "frames by action": lambda f, m: mk.from_table(labelled(m.by_action(0) | m.reward_matrix())),
    "saved csv": lambda f, m: saved(f, m, "csv"),
    "saved workbook": lambda f, m: saved(f, m, "xlsx"),
    "saved tsv": lambda f, m: saved(f, m, "tsv"),
    "saved parquet": lambda f, m: saved(f, m, "parquet"),
    "long pandas": lambda f, m: mk.from_table(as_pandas(m.long())),
    "long polars": lambda f, m: mk.from_table(as_polars(m.long())),
    "tuples": lambda f, m: mk.from_table([tuple(map(r.get, HEAD)) for r in records(m.long())]),
}
NAMED = {
    "frames": lambda f, m: as_frames(m),
    "nested dicts": lambda f, m: mk.from_arrays(m.nested(m.moves), m.nested(m.rewards) | m.payoffs),
    "function": lambda f, m: as_function(m),
    "gymnasium": lambda f, m: as_gym(m),
    "mdpk": lambda f, m: saved(f, m, "mdpk"),
}
NUMBERED = {
    "sas": lambda f, m: mk.from_arrays(*m.arrays("sas")),
    "ass": lambda f, m: mk.from_arrays(*m.arrays("ass")),
    "ssa": lambda f, m: mk.from_arrays(*m.arrays("ssa")),
    "lists with None": lambda f, m: as_lists(m),
    "sparse": lambda f, m: as_sparse(m),
    "pairs": lambda f, m: as_pairs(m),
    "npz": lambda f, m: as_variables(f / "m.npz", lambda to, v: np.savez(to, **v), *m.arrays()),
    "mat": lambda f, m: as_variables(f / "m.mat", scipy.io.savemat, *m.arrays("ssa")),
    "course": as_course,
    "cassandra": as_cassandra,
    "drn": as_drn,
    "prism": lambda f, m: as_explicit(f, m, prism=True),
    "storm": lambda f, m: as_explicit(f, m, prism=False),
    "umb": lambda f, m: saved_arrays(f, m.looped(), "umb"),
}
FORMS = TABLES | NAMED | NUMBERED


@pytest.mark.parametrize("form", FORMS)
def test_one_model_in_every_form(tmp_path, parquet_in_process, form):
    for seed in range(2 * len(NAMES)):
        mdp = FORMS[form](tmp_path, model := random_model(seed))
        best = mk.solve(mdp, discount=DISCOUNT)
        values = [*map(best.value, range(5) if form in NUMBERED else model.states)]
        assert values == pytest.approx(exact_values(seed), abs=1e-5), seed
        if form in TABLES:
            assert_same_transitions(mdp, model)


def assert_same_transitions(mdp, model):
    found = {
        (str(state), str(action), str(target)): (probability, reward)
        for state in mdp.states
        for action in mdp.actions_in(state)
        for target, probability, reward, _ in mdp.transitions(state, action)
    }
    assert found == {
        (*map(str, pair), str(target)): (probability, model.rewards[pair])
        for pair, to in model.moves.items()
        for target, probability in to.items()
    }
    ends = dict(zip(map(str, mdp.states), mdp.terminal_rewards, strict=True))
    assert ends == {str(state): model.payoffs.get(state, 0) for state in model.states}


ODD_CELLS = (
    None,
    "",
    "*",
    "x",
    "#REF!",
    "Total",
    "state",
    "reward",
    "action",
    "to",
    0,
    1,
    -2.5,
    True,
)


@pytest.mark.parametrize("form", ["wide", "long", "by_action"])
def test_a_spoilt_table_is_a_model_or_a_model_error(tmp_path, form):
    for seed in range(int(os.environ.get("MDPKIT_MUTATIONS", 60)) // 3):
        read_spoilt(tmp_path, random_model(seed), form)


def read_spoilt(tmp_path, model, form):
    sheets = model.by_action(0) if form == "by_action" else {"T": getattr(model, form)(False)}
    rng = model.rng
    sheets |= rng.choice([{}, model.reward_list(), model.reward_matrix()])
    for _ in range(rng.randint(1, 3)):
        rows = rng.choice([*sheets.values()])
        rng.choice([rows[0], rng.choice(rows)])[rng.randrange(len(rows[0]))] = rng.choice(ODD_CELLS)
        del rows[rng.choice([1, 2, *[len(rows)] * 8]) :]
    first = next(iter(sheets.values()))
    for read in (
        lambda: as_book(tmp_path, sheets),
        lambda: as_csv(tmp_path, first),
        lambda: as_json(tmp_path, {name: records(rows) for name, rows in sheets.items()}),
        lambda: mk.from_table({name: as_pandas(rows) for name, rows in sheets.items()}),
    ):
        with suppress(mk.ModelError):
            read()
