"""Times every feature, small and large: `python -m benchmarks.survey [--only WORD]`.

A survey finds gaps and sets no targets. Python's times are those of a warm process; the command
line's include starting one. Large models have about a million transitions, or a tenth of that
where the job is a loop over Python objects, spreadsheet cells or a linear program's pivots.
"""

import argparse
import math
import pickle
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import polars as pl
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import sparse

import mdpkit as mk
from benchmarks.timing import row, table, timed
from mdpkit import textbook
from mdpkit.runtime.compiler import compile_from_now_on

Jobs = Iterator[tuple[str, Callable[[], Any]]]

SMALL, LARGE = 1_000, 1_000_000  # transitions
_ACTIONS, _BRANCHES = 4, 5
_SLOWEST = 12


def model(size: int) -> mk.MDP:
    """A random model with about `size` transitions, and a target."""
    n_states = max(size // (_ACTIONS * _BRANCHES), 10)
    mdp = mk.examples.random(n_states, _ACTIONS, _BRANCHES, seed=7)
    return mdp.replace(labels={"goal": np.arange(n_states) % 10 == 9})


def maze(size: int) -> mk.MDP:
    side = math.isqrt(size // 12)
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    return mk.examples.gridworld(rows, slip=0.2)


def walk(size: int) -> mk.MDP:
    """States that are pairs of numbers."""
    side = math.isqrt(size // 4)

    def outcomes(at: tuple[int, int], axis: int) -> list[tuple[Any, ...]]:
        moved = min(at[0] + 1 - axis, side), min(at[1] + axis, side)
        return [(moved, 0.8, -1), (at, 0.2, -1)]

    return mk.from_function((0, 0), lambda at: (0, 1) * (at != (side, side)), outcomes)


def frame_of(size: int) -> pl.DataFrame:
    mk.save(model(size), "frame.parquet")
    return pl.read_parquet("frame.parquet")


def builders(size: int) -> Jobs:
    frame = frame_of(size)
    state, action, target, chance, _ = (column.to_numpy() for column in frame)
    pairs = sparse.csr_array((chance, (state * _ACTIONS + action, target)))
    n_states = pairs.shape[1]
    rewards, side = np.ones((n_states, _ACTIONS)), math.isqrt(size // _ACTIONS)
    dense = np.full((side, _ACTIONS, side), 1 / side)
    by_action = [pairs[a::_ACTIONS] for a in range(_ACTIONS)]
    named = frame.with_columns(pl.format("s{}", c).alias(c) for c in ("state", "next_state"))
    lake = gymnasium.make("FrozenLake-v1", desc=generate_random_map(side // 5 + 2, 0.9, seed=1))
    owners = np.arange(n_states).repeat(_ACTIONS)
    yield "from_arrays, dense", partial(mk.from_arrays, dense, 1.0, layout="sas")
    yield "from_arrays, sparse", partial(mk.from_arrays, by_action, rewards)
    yield "from_pairs", partial(mk.from_pairs, pairs, rewards.ravel(), owners)
    yield "from_table, frame", partial(mk.from_table, frame)
    yield "from_table, named states", partial(mk.from_table, named)
    yield "from_table, tuples", partial(mk.from_table, frame.rows())
    yield "from_table, dicts (tenth)", partial(mk.from_table, frame_of(size // 10).to_dicts())
    yield "from_function (tenth)", partial(walk, size // 10)
    yield "from_gym (tenth)", partial(mk.from_gym, lake)
    yield "discretize", partial(mk.discretize, "MountainCar-v0", bins=math.isqrt(size // 12))


def write_foreign_files(frame: pl.DataFrame) -> list[str]:
    """The model in the formats that mdpkit only reads."""
    s, a, t, p, r = frame.columns
    n = frame[s].max() + 1

    def text(name: str, head: str, line: pl.Expr, foot: str = "") -> str:
        Path(name).write_text(head + frame.select(line.str.join("\n")).item() + "\n" + foot)
        return name

    def opening(label: str, column: str, *keys: str) -> pl.Expr:
        first = pl.struct(keys).is_first_distinct()
        return pl.when(first).then(pl.format(label + " {}\n", column)).otherwise(pl.lit(""))

    counts = f"@nr_states\n{n}\n@nr_choices\n{n * _ACTIONS}\n"
    drn = pl.format("{}{}\t\t{} : {}", opening("state", s, s), opening("\taction", a, s, a), t, p)
    plain = pl.format("{} {} {} {}", s, a, t, p)
    side = math.isqrt(len(frame) // _ACTIONS)
    np.savez("m.npz", P=np.full((side, _ACTIONS, side), 1 / side), R=np.ones(side))
    frame.write_csv("european.csv", separator=";", decimal_comma=True)
    return [
        "m.npz",
        "european.csv",
        text("m.drn", f"@type: MDP\n@parameters\n\n@reward_models\n\n{counts}@model\n", drn),
        text("prism.tra", f"{n} {n * _ACTIONS} {len(frame)}\n", plain),
        text("storm.tra", "mdp\n", plain),
        text(
            "cassandra.mdp",
            f"discount: 0.9\nvalues: reward\nstates: {n}\nactions: {_ACTIONS}\n",
            pl.format("T: {} : {} : {} {}", a, s, t, p),
        ),
        text(
            "cs747.txt",
            f"numStates {n}\nnumActions {_ACTIONS}\nend -1\n",
            pl.format("transition {} {} {} {} {}", s, a, t, r, p),
            "mdptype continuing\ndiscount 0.9\n",
        ),
    ]


def files(size: int) -> Jobs:
    mdp = model(size)
    for suffix in "csv", "tsv", "parquet", "mdpk", "umb", "xlsx":
        saved, part = (model(size // 10), " (tenth)") if suffix == "xlsx" else (mdp, "")
        yield f"save m.{suffix}{part}", partial(mk.save, saved, f"m.{suffix}")
        yield f"load m.{suffix}{part}", partial(mk.load, f"m.{suffix}")
    for name in write_foreign_files(frame_of(size)):
        yield f"load {name}", partial(mk.load, name)
    mk.solve(mdp).to_frame().write_csv("policy.csv")
    yield "read_policy", partial(mk.read_policy, "policy.csv", mdp)


def questions(size: int) -> Jobs:
    mdp, grid = model(size), maze(size)
    yield "discounted", partial(mk.solve, mdp)
    yield "total", partial(mk.solve, grid)
    yield "horizon", partial(mk.solve, mdp, horizon=100)
    yield "average", partial(mk.solve, mdp, average=True)
    yield "until", partial(mk.solve, mdp, until="goal", minimize=True)
    yield "reach", partial(mk.solve, mdp, reach="goal", minimize=True)
    for method in "value_iteration", "truncated_policy_iteration", "policy_iteration":
        yield method, partial(mk.solve, mdp, method=method)
    yield (
        "linear_program (hundredth)",
        partial(mk.solve, model(size // 100), method="linear_program"),
    )
    yield "evaluate, uniform", partial(mk.evaluate, mdp, "uniform")
    yield "evaluate, dict", partial(mk.evaluate, mdp, dict.fromkeys(mdp.states, 0))
    yield "steps, 20 in place", partial(mk.steps, mdp, in_place=True, max_sweeps=20)
    yield "policy_improvement", partial(textbook.policy_improvement, mdp, np.ones(mdp.n_states))


def answers(size: int) -> Jobs:
    mdp = model(size)
    best, staged = mk.solve(mdp), mk.solve(mdp, horizon=20)
    pictured = {"ranking": best, "map": mk.solve(maze(size)), "surface": mk.solve(walk(size // 10))}
    pictured["line"] = mk.solve(mk.examples.forest(size // 20))
    yield "policy", lambda: best.policy
    yield "policy, with ties", lambda: pictured["map"].policy
    yield "q", lambda: best.q
    yield "repr", partial(repr, best)
    yield "occupancy", best.occupancy
    yield "to_frame", best.to_frame
    yield "to_frame, 20 steps", staged.to_frame
    for kind, solution in pictured.items():
        yield f"plot, {kind}", partial(solution.plot, path="plot.png")
        yield f"report, {kind}", partial(solution.report, "report.html")
    episodes = size // 1000
    yield "play, Taxi", partial(mk.play, "Taxi-v4", episodes=episodes)
    yield "play, a model", partial(mk.play, mdp, best, episodes=episodes, max_steps=100)


SHOP = """
import numpy as np
import mdpkit as mk

def model(side=10):
    def day(shelf, store, price, order, demand):
        sold = np.minimum(shelf, demand)
        moved = np.minimum(store, side - 1 - shelf + sold)
        bill = (2 + price) * order + 5 * (order > 0) + 0.05 * (shelf + store)
        stored = np.minimum(store - moved + order, side - 1)
        after = {"shelf": shelf - sold + moved, "store": stored}
        return after | {"reward": 8 * sold - bill, "lost": demand - sold, "bought": order}

    price = mk.markov([0, 1], [[0.8, 0.2], [0.3, 0.7]])
    return mk.from_rules(
        day,
        state={"shelf": range(side), "store": range(side), "price": price},
        action={"order": [0, 2, 4, 8]},
        noise={"demand": {0: 0.2, 2: 0.3, 3: 0.3, 6: 0.2}},
        discount=0.95,
        start=(0, 0, 0),
    )
"""


def shop_side(size: int) -> int:
    return math.isqrt(size // 64)


def shop(size: int) -> mk.MDP:
    """A model from rules, made from the very file that the command line is given."""
    Path("shop.py").write_text(SHOP)
    return runpy.run_path("shop.py")["model"](shop_side(size))


def log_of(size: int) -> pl.DataFrame:
    """About `size` steps, a hundred for each state and action."""
    steps = mk.evaluate(model(size // 20), "uniform").simulate(
        episodes=size // 100, steps=100, seed=0
    )
    after = pl.col("state").shift(-1).over("episode").alias("next_state")
    return steps.select("state", "action", after, "reward").drop_nulls()


def rules(size: int) -> Jobs:
    mdp = shop(size)
    best = mk.solve(mdp)
    yield "from_rules", partial(shop, size)
    yield "rules, discounted", partial(mk.solve, mdp)
    yield "rules, horizon", partial(mk.solve, mdp, horizon=100)
    yield "rules, average", partial(mk.solve, mdp, average=True)
    yield "rules, evaluate a function", partial(mk.evaluate, mdp, lambda store: 4 * (store < 2))
    yield "rules, repr", partial(repr, best)
    yield "rules, total", partial(best.total, "lost")
    yield "rules, occupancy", best.occupancy
    yield "rules, to_frame", best.to_frame
    yield "rules, simulate", partial(best.simulate, episodes=size // 100, steps=100, seed=0)
    yield "rules, plot", partial(best.plot, path="plot.png")
    yield "rules, report", partial(best.report, "report.html")
    yield "rules, pickle", lambda: pickle.loads(pickle.dumps(best))
    yield "rules, save m.mdpk", partial(mk.save, mdp, "m.mdpk")
    yield "rules, load m.mdpk", partial(mk.load, "m.mdpk")
    yield "rules, save m.csv", partial(mk.save, mdp, "m.csv")


def choices(size: int) -> Jobs:
    mdp, ruled, log = model(size), shop(size), log_of(size)
    fitted = mk.from_samples(log, discount=0.9)
    yield "at_most", partial(mk.solve, ruled, at_most={"bought": 25})
    yield "at_most, horizon", partial(mk.solve, ruled, at_most={"bought": 25}, horizon=50)
    yield "at_most, average", partial(mk.solve, ruled, at_most={"bought": 1}, average=True)
    yield (
        "frontier (hundredth)",
        partial(mk.frontier, shop(max(size // 100, SMALL)), "reward", "bought"),
    )
    for name, doubt in {"Intervals": mk.Intervals(0.05), "L1": mk.L1(0.1)}.items():
        yield name, partial(mk.solve, mdp, uncertainty=doubt)
        yield f"{name}, rules", partial(mk.solve, ruled, uncertainty=doubt)
    yield "temperature", partial(mk.solve, mdp, temperature=0.1)
    yield "temperature, rules", partial(mk.solve, ruled, temperature=0.1)
    yield "from_samples", partial(mk.from_samples, log)
    yield "Confidence", partial(mk.solve, fitted, uncertainty=mk.Confidence(0.95))


def learners(size: int) -> Jobs:
    mdp, rng = model(size), np.random.default_rng(0)
    side = math.isqrt(size // 400) + 2
    lake = gymnasium.make(
        "FrozenLake-v1", desc=generate_random_map(side, 0.9, 1), is_slippery=False
    )
    greedy = mk.greedy(rng.random((mdp.n_states, _ACTIONS)), epsilon=0.1)
    batch = rng.dirichlet(np.ones(10), size=(size // 200, 10, 2))
    agent = mk.examples.QLearningAgent(500, 6)
    yield "explore (hundredth)", partial(mk.explore, lake)
    yield "evaluate, greedy", partial(mk.evaluate, mdp, greedy)
    yield "play, Q-learning", partial(mk.play, "Taxi-v4", agent, episodes=size // 1000, train=True)
    yield "textbook.value_iteration", partial(textbook.value_iteration, mdp)
    yield "textbook.policy_iteration", partial(textbook.policy_iteration, mdp)
    yield "to_arrays, sparse", partial(mdp.to_arrays, sparse=True)
    yield "solve_many", partial(mk.solve_many, batch, rng.random((10, 2)), discount=0.95)


def commands(size: int) -> Jobs:
    mk.save(model(size), "m.mdpk")
    mk.save(model(size), "m.csv")
    log_of(size).write_csv("log.csv")
    Path("shop.py").write_text(SHOP)
    ruled = f"shop.py --env side={shop_side(size)}"
    for line in (
        "info m.mdpk",
        "convert m.csv copy.umb",
        "solve m.csv --discount 0.9 --output best.csv",
        "solve m.mdpk --horizon 20 --json",
        "solve m.mdpk --average --output best.xlsx",
        "solve m.mdpk --until goal --minimize --plot best.png",
        "evaluate m.mdpk --policy best.csv --report loss.html",
        "solve m.mdpk --uncertainty 0.05",
        "solve m.mdpk --temperature 0.1",
        "solve log.csv --samples --discount 0.9",
        f"solve {ruled} --output shop.csv",
        f"solve {ruled} --at-most bought=25",
        f"play FrozenLake8x8-v1 --episodes {size // 1000}",
    ):
        command = [sys.executable, "-m", "mdpkit", *line.split()]
        name = f"mdpkit {line.partition(' --episodes')[0]}"
        yield name, partial(subprocess.run, command, check=True, capture_output=True)


def main() -> None:
    groups = builders, files, questions, answers, rules, choices, learners, commands
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[group.__name__ for group in groups])
    only, lines = parser.parse_args().only, []
    compile_from_now_on()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for group in (group for group in groups if only in (None, group.__name__)):
            if group is not commands:
                for _, job in group(SMALL):  # imports, and loads the kernels
                    job()
            small = [timed(job)[1] for _, job in group(SMALL)]
            table(group.__name__, "small, s", "large, s")
            for (name, job), seconds in zip(group(LARGE), small, strict=True):
                lines.append((name, seconds, timed(job)[1]))
                row(*lines[-1])
    table("the slowest", "small, s", "large, s")
    for line in sorted(lines, key=lambda line: -line[2])[:_SLOWEST]:
        row(*line)


if __name__ == "__main__":
    main()
