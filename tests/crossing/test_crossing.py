"""Every kind of model, with every question and every use: each cell works or is refused by name.

By default every model is asked every question, and the uses get a seeded sample that covers them.
With `MDPKIT_EVERY_CELL=1`, all cells run, which takes several minutes.
"""

import os
import random
from fnmatch import fnmatchcase
from functools import cache
from itertools import product
from typing import NamedTuple

import pytest

import mdpkit as mk
from tests import oracle
from tests.crossing.models import MODELS, STEPS, build, listed, renamed
from tests.crossing.questions import CRITERIA, QUESTIONS, assert_close, case_of
from tests.crossing.uses import USES

pytestmark = pytest.mark.filterwarnings("error")


class Refusal(NamedTuple):
    """Cells, as patterns with `|` between them, and the words of their error, as a regex."""

    models: str
    questions: str
    uses: str
    words: str


@cache
def _fits(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in patterns.split("|"))


def all_but(names, left_out):
    return "|".join(name for name in names if not _fits(name, left_out))


CHANGING = "rules with t|list|periods"
STEADY = all_but(MODELS, f"{CHANGING}|own defaults")  # these have no horizon of their own
RULES = "rules|own defaults|grid|rules with t"
UNCOUNTED = all_but(MODELS, "log|explored")
WITHOUT_WEAR = "gymnasium|explored|discretized"
NO_SUCH_OPTION = "option(: | ')--terminal-values"  # as either version of Click words it
LIMITED = "*limits|*frontier"
IN_DOUBT = "*intervals|*L1|*confidence|*in doubt"
PAID_IN_DOUBT = "total, intervals|horizon, intervals|*confidence|*in doubt"
NOT_AVERAGE = all_but(QUESTIONS, "average*")
CHANCES = "reach*|avoid*|within*"
TABLES = "csv|xlsx|parquet"
WORKS = ""

# The first line that fits a cell gives its refusal. A cell that none fits must work.
# fmt: off
REFUSALS = [Refusal(*line) for line in [
    # Questions, whatever their use
    (CHANGING,       "average*|until*",     "*", "needs a model that is the same at every step"),
    ("intervals",    IN_DOUBT,              "*", "has intervals of its own"),
    ("intervals",    "*temperature",        "*", "temperature= and uncertainty cannot be combined"),
    ("intervals",    "average*",            "*", "combined with average.*uncertainty=False"),
    ("*",            "average, intervals",  "*", "Uncertainty cannot be combined with average"),
    ("*",            "reach, limits",       "*", "cannot be proved for the probability"),
    ("intervals",    LIMITED,               "*", "cannot be combined with uncertainty"),
    ("intervals",    "*value_iteration|*truncated*|*linear_program", "*", "by the method"),
    (WITHOUT_WEAR,   f"{LIMITED}|*wear",    "*", "no reward structure 'wear'"),
    ("no start",     LIMITED,               "*", "from the start, and this model has none"),
    (STEADY,         "total, temperature",  "*", "temperature needs a discount below 1"),
    ("reloaded",     PAID_IN_DOUBT,         "*", "has kept only each pair's mean"),
    (UNCOUNTED,      "*confidence",         "*", "Confidence needs the counts"),
    ("grid",         "total, intervals|*L1", "*", "lets a probability fall to 0"),

    # Reading an answer
    ("*",            NOT_AVERAGE,           "bias",  "Only the average reward has a bias"),
    ("*",            LIMITED,               "loss",  "With limits, .* no loss by state"),
    ("no start",     "*",                   "total", "from the start, and this model has none"),
    (WITHOUT_WEAR,   "*",                   "total", "no reward structure 'wear'"),
    ("reloaded",     "*L1",                 "total", "has kept only each pair's mean"),
    (CHANGING,       "*",                   "*play", "same at every step.*simulate"),
    ("*",            "salvage*",            "command|command --json", NO_SUCH_OPTION),

    # Saving the model, and asking again
    (CHANGING,       "*",                   "umb",   "umb needs a model that is the same"),
    ("intervals",    "*",                   "umb",   "would drop this model's intervals"),
    ("*",            "*confidence",         f"{TABLES}|umb", "dropped .*the samples' counts"),
    (RULES,          PAID_IN_DOUBT,         "mdpk",  "only each pair's mean.*dropped .*the rules"),
    ("discretized",  PAID_IN_DOUBT,         "umb",   WORKS),  # its rewards are by pair
    ("*",            PAID_IN_DOUBT,         "umb",   "dropped .*a worst case would be wrong"),
    ("*",            "salvage*",            "umb",   "dropped .*the ends of episodes"),
    ("pairs",        "average, limits",     "umb",   WORKS),  # the gain is the same everywhere
    ("pairs",        LIMITED,               "umb",   "dropped .*the start's probabilities"),
    ("forbidden",    CHANCES,               "umb",   WORKS),
    ("forbidden",    "average, limits",     "umb",   WORKS),  # the start is safe
    ("forbidden",    "average*",            "umb",   "dropped .*some states are forbidden"),
    ("forbidden",    "*",                   "umb",   "dropped .*terminal states"),
]]
# fmt: on

SLOW_USES = "plot", "pickle", "csv", "umb", "policy file", "command --json", "command play"
SLOWEST_USES = "report", "xlsx", "parquet", "command"  # each shares most of its code with another
KINDRED = {"salvage": "horizon", "within": "horizon", "avoid": "reach", "until": "total"}
# The sample may miss these, which need one model and one question together.
ALWAYS = {
    "play": [("rules", "within, best"), ("own defaults", "avoid, best")],
    "total": [("own defaults", "reach, best"), ("list", "avoid, best")],
}


@cache
def _lines_for(model, question):
    return [r for r in REFUSALS if _fits(model, r.models) and _fits(question, r.questions)]


def refusal_of(model, question, use):
    return next((r.words for r in _lines_for(model, question) if _fits(use, r.uses)), WORKS)


def _covered(use, model, question):
    """What a use must meet: each model and each question, or less if it is slow."""
    criterion, manner = question.split(", ")
    if use in SLOWEST_USES:
        return {KINDRED.get(criterion, criterion)}
    return {("model", model), *((criterion, manner) if use in SLOW_USES else (question,))}


def sample(use, cases):
    """Few cells that work and cover all that can be covered, and one for each refusal."""
    cases = random.Random(use).sample(cases, len(cases))
    chosen = [*{words: c for c in cases if (words := refusal_of(*c, use))}.values()]
    working = {case: _covered(use, *case) for case in cases if not refusal_of(*case, use)}
    missing = set().union(*working.values())
    while missing:
        chosen.append(max(working, key=lambda case: len(working[case] & missing)))
        missing -= working[chosen[-1]]
    return dict.fromkeys(chosen + ALWAYS.get(use, []))


def cells():
    cases = [*product(MODELS, QUESTIONS)]
    answered = [case for case in cases if not refusal_of(*case, "answer")]
    for use in USES:
        if use == "answer":
            chosen = cases
        else:
            chosen = answered if os.environ.get("MDPKIT_EVERY_CELL") else sample(use, answered)
        yield from (pytest.param(*case, use, id=" / ".join([*case, use])) for case in chosen)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("crossing")


@pytest.mark.parametrize(("model", "question", "use"), [*cells()])
def test_cell(model, question, use, folder):
    case = case_of(model, question)
    if words := refusal_of(model, question, use):
        with pytest.raises(mk.ModelError, match=words):
            USES[use](case, folder)
    else:
        USES[use](case, folder)


def test_each_line_of_the_table_decides_some_cell():
    first = {
        next((r for r in _lines_for(*case) if _fits(use, r.uses)), None)
        for case in product(MODELS, QUESTIONS)
        for use in USES
    }
    assert first == {*REFUSALS, None}


@pytest.mark.parametrize("criterion", ["discounted", "total", "horizon", "average"])
def test_the_reference_agrees_with_the_oracle(criterion):
    endless, question = criterion == "average", CRITERIA[criterion]
    kind = build("rules", endless)
    outcomes, _ = renamed(listed(endless), kind.mdp.states.index)
    exact = oracle.solve(
        {
            "criterion": criterion.replace("horizon", "finite"),
            "n_states": kind.mdp.n_states,
            "sense": "max",
            "discount": question.get("discount", 1),
            "horizon": STEPS,
            "transitions": [outcome[:6] for outcome in outcomes],
        }
    )
    assert_close(kind.reference.answer(question)[0].values, [*map(float, exact)])
