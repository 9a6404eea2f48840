"""Limits, against Storm and a linear program: `python -m benchmarks.limits [WORD ...]`.

mdpkit's time includes the policy and the proof, to 1e-6. Storm's sound multi-objective query runs
at precision 1e-4, and gives a value but no policy. No side's time includes converting the model.
"""

import sys
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

import mdpkit as mk
from benchmarks.timing import Side, Targets, row, table, take_turns
from mdpkit.runtime.compiler import compile_from_now_on

ACTIONS = 4
EACH, MEAN = 1.0, 3.0  # times the peer's speed


class Race(NamedTuple):
    """Maximise from state 0, with the same limit on each cost."""

    P: sparse.csr_array  # a row for each state and action
    rewards: np.ndarray
    costs: list[np.ndarray]
    limit: float
    discount: float

    @property
    def states(self) -> np.ndarray:
        return np.arange(len(self.rewards)) // ACTIONS


def _rows(targets: np.ndarray, chances) -> sparse.csr_array:
    m, width = targets.shape
    entries = np.broadcast_to(chances, targets.shape).ravel()
    places = np.arange(m).repeat(width), targets.ravel()
    return sparse.csr_array((entries, places), shape=(m, m // ACTIONS))


def grid(side: int, limits: int) -> Race:
    """Rewards rise towards the far corner, with hazards on the way. 3 moves in 10 slip."""
    rng, n = np.random.default_rng(0), side * side
    y, x = np.divmod(np.arange(n), side)
    ys, xs = y[:, None] + [-1, 0, 1, 0], x[:, None] + [0, 1, 0, -1]
    near = ys.clip(0, side - 1) * side + xs.clip(0, side - 1)
    ways = (np.arange(ACTIONS)[:, None] + np.arange(ACTIONS)) % ACTIONS
    P = _rows(near[:, ways].reshape(-1, ACTIONS), [0.7, 0.1, 0.1, 0.1])
    costs = [((rng.random(n) < 0.2) * rng.random(n)).repeat(ACTIONS) for _ in range(limits)]
    return Race(P, ((x + y) / (2 * side)).repeat(ACTIONS), costs, 0.055 * side, 1 - 1 / side)


def garnet(n: int, limits: int) -> Race:
    """Costs rise with rewards, so that each limit binds."""
    rng, m = np.random.default_rng(0), ACTIONS * n
    chances = rng.dirichlet(np.ones(5), m)
    P, rewards = _rows(rng.integers(n, size=(m, 5)), chances), rng.random(m)
    return Race(P, rewards, [(rewards + rng.random(m)) / 2 for _ in range(limits)], 10.0, 0.95)


def ours(race: Race) -> Side:
    named = {f"cost{i}": cost for i, cost in enumerate(race.costs)}

    def prepare() -> mk.MDP:
        given = race.P, race.rewards, race.states
        return mk.from_pairs(*given, discount=race.discount, start=0, named_rewards=named)

    def run(mdp: mk.MDP) -> float:
        plan = mk.solve(mdp, at_most=dict.fromkeys(named, race.limit))
        plan.policy_at(0)
        return plan.start_value

    return Side(prepare, run)


def storm(race: Race) -> Side:
    """The discount becomes a chance of ending, in one more state."""
    import stormpy
    from stormpy import models

    m, n = race.P.shape
    blocks = [[race.discount * race.P, np.full((m, 1), 1 - race.discount)], [None, np.ones((1, 1))]]
    P = sparse.block_array(blocks, format="csr").tocoo()
    builder = stormpy.datastructures.SparseMatrixBuilder[float](
        rows=m + 1, columns=n + 1, entries=P.nnz, has_custom_row_grouping=True, row_groups=n + 1
    )
    firsts = [*range(0, m + 1, ACTIONS)]
    builder.add_next_values(P.row.tolist(), P.col.tolist(), P.data.tolist(), firsts)
    labels = models.StateLabeling(n + 1)
    labels.add_label("init")
    labels.add_label_to_state("init", 0)
    paid = {
        f"r{i}": models.SparseRewardModel[float](None, [*rewards.tolist(), 0.0])
        for i, rewards in enumerate([race.rewards, *race.costs])
    }
    parts = models.SparseModelComponents[float](builder.build(), labels, paid)
    model = models.SparseMdp[float](parts)
    limits = ", ".join(f'R{{"{name}"}}<={race.limit:.12g} [C]' for name in [*paid][1:])
    question = stormpy.parse_property(f'multi(R{{"r0"}}max=? [C], {limits})')
    env = stormpy.environments.sound()
    env.modelchecker().multi().precision = stormpy.Rational(1e-4)
    return Side(
        lambda: model,
        lambda model: float(stormpy.model_checking(model, question, environment=env).get_value(0)),
    )


def highs(race: Race) -> Side:
    """The linear program over occupancies, by the interior-point method."""
    m, n = race.P.shape
    own = sparse.csr_array((np.ones(m), (np.arange(m), race.states)))
    program = (
        *(-race.rewards, sparse.csr_array(np.array(race.costs)), [race.limit] * len(race.costs)),
        *((own - race.discount * race.P).T.tocsr(), np.eye(1, n)[0]),
    )
    return Side(lambda: program, lambda program: -linprog(*program, method="highs-ipm").fun)


RACES = {
    "grid of 10,000, 1 limit": (lambda: grid(100, 1), storm),
    "grid of 10,000, 2 limits": (lambda: grid(100, 2), storm),
    "garnet of 10,000, 1 limit": (lambda: garnet(10_000, 1), storm),
    "grid of 2,500, 1 limit": (lambda: grid(50, 1), highs),
}


def main(words: list[str]) -> int:
    compile_from_now_on()
    targets, ratios = Targets(), []
    table("Model", "Peer", "Peer, s", "mdpkit, s", "Ratio", "Values differ by")
    for name, (make, peer) in RACES.items():
        if all(word in f"{name} {peer.__name__}" for word in words):
            race = make()
            mine, theirs = take_turns(ours(race), peer(race))
            ratio, difference = theirs.run / mine.run, abs(mine.result - theirs.result)
            ratios += [ratio] * (peer is storm)  # the best peer; the other would flatter the mean
            row(name, peer.__name__, theirs.run, mine.run, ratio, f"{difference:.0e}")
            targets.check(name, ratio, EACH)
            if not difference <= 2e-4:
                targets.missed.append(f"{name}: the values differ by {difference:.2g}")
    if ratios:
        targets.mean("against Storm", ratios, MEAN)
    return targets.status()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
