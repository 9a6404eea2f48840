"""The questions, and the check of each answer against the reference.

A question is a criterion, asked in some manner. Its name has both: "horizon, limits".
"""

from functools import cache, cached_property

import numpy as np

import mdpkit as mk
from tests.crossing.models import STAND_INS, STEPS, build

CRITERIA = {
    "discounted": {"discount": 0.9},
    "total": {},
    "horizon": {"horizon": STEPS},
    "salvage": {"horizon": STEPS - 1, "discount": 0.9, "terminal_values": 2.0},
    "average": {"average": True},
    "reach": {"reach": "goal"},
    "avoid": {"reach": "goal", "avoid": "risky"},
    "within": {"reach": "goal", "horizon": STEPS},
    "until": {"until": "goal | hole"},
}
METHODS = "value_iteration", "policy_iteration", "truncated_policy_iteration", "linear_program"
MANNERS = {
    "best": {},
    "least wear": {"reward": "wear", "minimize": True},
    "limits": {},
    "frontier": {},
    "intervals": {"uncertainty": mk.Intervals(0.02)},
    "optimistic L1": {"uncertainty": mk.L1(0.04), "optimistic": True},
    "confidence": {"uncertainty": mk.Confidence(0.9)},
    "temperature": {"temperature": 0.5},
    "plain policy": {},
    "mixed policy": {},
    "mixed policy in doubt": {"uncertainty": mk.Intervals(0.02)},
    **{method: {"method": method} for method in METHODS},
}
QUESTIONS = [
    f"{criterion}, {manner}"
    for manner, criteria in {
        "best": "discounted total horizon salvage average reach avoid within until",
        "least wear": "discounted",
        "limits": "discounted total horizon average reach until",
        "frontier": "discounted horizon",
        "intervals": "total horizon average",
        "optimistic L1": "reach",
        "confidence": "discounted",
        "temperature": "discounted total horizon",
        "plain policy": "until",
        "mixed policy": "average horizon",
        "mixed policy in doubt": "discounted",
        **dict.fromkeys(METHODS, "total"),
    }.items()
    for criterion in criteria.split()
]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5, equal_nan=False)


class Case:
    """One question about one model."""

    def __init__(self, model, question):
        criterion, self.manner = question.split(", ")
        self.built_from = model, criterion == "average"
        self.model, self.mdp, self.reference, self.env = build(*self.built_from)
        self.stand_in = STAND_INS.get(model, "")
        self.keywords = CRITERIA[criterion] | MANNERS[self.manner]
        self.horizon = self.reference.steps_of(self.keywords)
        self.policy = self._policy() if "policy" in self.manner.split() else None
        if self.manner == "limits":
            self.keywords |= {"at_most": {"wear": self._limit()}}

    def _policy(self):
        """Seeded, among the actions that each state always has."""
        always = self.reference.open.all(0)
        chances = always * np.random.default_rng(0).uniform(0.2, 1, always.shape)
        if self.manner == "plain policy":
            chances = always * np.eye(always.shape[1])[chances.argmax(1)]
        return chances / np.maximum(chances.sum(1, keepdims=True), 1e-9)

    def _limit(self):
        """Half way from the least wear to that of the best policy, so that it binds."""
        if self.reference.start is None or self.reference.width or "reach" in self.keywords:
            return 1.0
        return round((self.least_wear() + self.wear(self.best())) / 2 + 1e-3, 3)

    def ask(self, model):
        if self.manner == "frontier":
            return mk.frontier(model, self.own_reward, "wear", **self.keywords)
        if self.policy is None:
            return mk.solve(model, **self.keywords)
        policy = self.policy.argmax(1) if self.manner == "plain policy" else self.policy
        return mk.evaluate(model, policy, **self.keywords)

    @property
    def own_reward(self):
        return "cost" if self.mdp.minimize else "reward"

    @cached_property
    def answer(self):
        return self.ask(self.model)

    @property
    def solution(self):
        """Of a frontier, the middle corner."""
        return self.answer[len(self.answer) // 2] if self.manner == "frontier" else self.answer

    @property
    def limited(self):
        return self.manner in ("limits", "frontier")

    # What the reference says

    def best(self, price=0.0):
        return self.reference.answer(self.keywords, price=price)

    def following(self, chances):
        by_step = np.broadcast_to(chances, (self.horizon or 1, *np.shape(chances)[-2:]))
        return self.reference.answer(self.keywords, list(by_step))

    @cached_property
    def steps(self):
        """What the solution's policy earns."""
        return self.following(self.solution.probabilities)

    def _about_wear(self):
        dropped = () if "reward" in self.keywords else ("terminal_values", "temperature")
        kept = {name: given for name, given in self.keywords.items() if name not in dropped}
        return kept | {"reward": "wear", "on the way": True}

    def wear(self, steps):
        policy, outcomes = [s.chances for s in steps], [s.outcomes for s in steps]
        found = self.reference.answer(self._about_wear(), policy, outcomes=outcomes)
        return self.reference.at_start(found)

    def least_wear(self):
        thrifty = self.reference.answer(self._about_wear() | {"minimize": True})
        return self.reference.at_start(thrifty)

    def assert_best_at_price(self, solution, price, wear):
        """By duality, no policy with this much wear or less earns more."""
        charged = solution.start_value - self.reference.sign(self.keywords) * price * wear
        assert_close(charged / (1 + price), self.reference.at_start(self.best(price)) / (1 + price))


@cache
def case_of(model, question):
    return Case(model, question)


def check_answer(case, _):
    solution = case.solution
    assert solution.error_bound <= 1e-6
    assert_close(solution.values, case.steps[0].values)
    if case.manner == "frontier":
        _check_corners(case)
    elif case.manner == "limits":
        limit = case.keywords["at_most"]["wear"]
        assert case.wear(case.steps) <= limit + 1e-5
        case.assert_best_at_price(solution, solution.prices["wear"], limit)
    else:
        expected = case.best() if case.policy is None else case.following(case.policy)
        assert_close(solution.values, expected[0].values)


def _check_corners(case):
    """It runs from the least wear to the best value, and nothing lies beyond a line of it."""
    corners, sign = case.answer, case.reference.sign(case.keywords)
    wear = [case.wear(case.following(corner.probabilities)) for corner in corners]
    assert_close(wear[0], case.least_wear())
    assert_close(corners[-1].start_value, case.reference.at_start(case.best()))
    slopes = sign * np.diff([corner.start_value for corner in corners]) / np.diff(wear)
    for corner, price, worn in zip(corners, slopes, wear, strict=False):
        case.assert_best_at_price(corner, price, worn)
