"""Models from rules on several ranks, and as environments."""

import json

import numpy as np
import pytest

import mdpkit as mk
from benchmarks.rule_families import fleet_by_hand
from tests.hardware.test_mpi import launch, needs_mpi


@needs_mpi
def test_ranks_agree_with_the_oracle():
    done = launch(2, "mpi4py", "-m", "tests.sources.rules.rank_checks")
    assert done.stdout.count("all checks passed") == 2, done.stderr


@needs_mpi
def test_two_ranks_solve_a_file_of_rules(tmp_path):
    (tmp_path / "fleet.py").write_text(
        "import mdpkit as mk\n"
        "from benchmarks.rule_families import fleet\n"
        "rule, keywords, question = fleet(4)\n"
        "model = mk.from_rules(rule, **keywords, **question)\n"
    )
    done = launch(2, "mdpkit", "solve", tmp_path / "fleet.py", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["values"][0] == pytest.approx(fleet_by_hand(4), abs=2e-6)


def test_playing_earns_the_value():
    walk = mk.from_rules(
        lambda left, pace, slips: {
            "left": np.maximum(left - pace * (1 - slips), 0),
            "reward": -1,
            "done": left <= pace * (1 - slips),
        },
        state={"left": range(7)},
        action={"pace": [1, 2]},
        noise={"slips": {0: 0.5, 1: 0.5}},
        start=6,
    )
    # Three strides of two tries each, with a variance of 6: the mean's deviation is 0.055.
    assert mk.play(walk, mk.solve(walk), episodes=2000, seed=0).mean == pytest.approx(-6, abs=0.2)
