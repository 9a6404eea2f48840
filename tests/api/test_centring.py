import gymnasium
import pytest

import mdpkit as mk
from mdpkit import textbook


@pytest.fixture
def vague():
    """The bet is worth 5 at the centre, and 3 at worst."""
    rows = [("bet", "won", 0.3, 0.7, 10), ("bet", "lost", 0.3, 0.7, 0), ("keep", "lost", 1, 1, 4)]
    keys = "action", "next_state", "low", "high", "reward"
    table = [{"state": "s", **dict(zip(keys, row, strict=True))} for row in rows]
    return mk.from_table(table, states=["s", "won", "lost"], start="s")


@pytest.mark.parametrize(
    "value",
    [
        lambda mdp: mdp.to_arrays()[1][0].max(),
        lambda mdp: mdp.to_arrays(sparse=True)[1].max(),
        lambda mdp: mk.solve(mk.to_env(mdp)).values[0],
        lambda mdp: mk.steps(mdp)[-1].values[0],
        lambda mdp: textbook.value_iteration(mdp)[1][0],
        lambda mdp: textbook.policy_evaluation(mdp, {"s": "bet"})[0],
        lambda mdp: mk.play(mdp, {"s": "bet"}).expected,
    ],
)
def test_what_cannot_hold_intervals_takes_the_centre_and_says_so_once(vague, value, caplog):
    assert [value(vague), value(vague)] == pytest.approx([5, 5])
    assert caplog.text.count("takes the central probabilities") == 1


def test_play_follows_the_policy_for_the_worst_case(vague):
    score = mk.play(vague)
    assert (score.mean, score.optimum) == pytest.approx((4, 5))


class Coin(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        won = int(self.np_random.random() < 0.5)
        return 1 + won, float(won), True, False, {}


def test_an_explored_model_has_the_counts_that_confidence_needs():
    from scipy.stats import binomtest

    mdp = mk.explore(Coin(), samples=200)
    wins = round(200 * mk.solve(mdp).start_value)
    least = binomtest(wins, 200).proportion_ci(0.95).low  # two transitions share the risk
    assert mk.solve(mdp, uncertainty=mk.Confidence(0.9)).start_value == pytest.approx(least)
