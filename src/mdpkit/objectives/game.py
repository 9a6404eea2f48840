"""Between a model with its uncertainty, and nature's operator."""

import dataclasses

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Bools, Floats
from mdpkit.model.build import build
from mdpkit.model.doubt import Doubt, Outcomes
from mdpkit.model.draft import Draft, Rewards
from mdpkit.model.equation import Equation
from mdpkit.model.mdp import MDP
from mdpkit.model.means import AS_GIVEN, Averaging
from mdpkit.model.transitions import Transitions
from mdpkit.objectives.objective import Objective
from mdpkit.operators.nature import Nature

_REPLIED = "rows", "endings", "entry_rewards", "ending_rewards", "row_rewards", "named_row_rewards"


def nature_of(mdp: MDP, objective: Objective, threads: int | None = None) -> Nature:
    """If some transitions are `done`, it has one more state, in which the episode has ended."""
    assert objective.uncertainty is not None
    rows, outcomes, doubt = mdp.rows, Outcomes.of(mdp.rows, mdp.endings), mdp.doubt or Doubt()
    state_ptr, targets = rows.state_ptr, outcomes.targets
    if outcomes.done.any():
        ended = outcomes.done & ~objective.settled(mdp)[targets]
        targets = np.where(ended, np.int32(mdp.n_states), targets)
        state_ptr = np.append(state_ptr, rows.n_rows)
    entries = outcomes.row_ptr, targets, outcomes.probabilities
    listed = Transitions(state_ptr, *entries, np.zeros(rows.n_rows), rows.errors)
    rewards, paid, averaging = np.zeros(rows.n_rows), None, AS_GIVEN
    if objective.has_rewards:
        averaging = Averaging(mdp.averaging.get(None, AS_GIVEN).errors)
        if (paid := outcomes.joined(mdp.entry_rewards, mdp.ending_rewards)) is not None:
            paid = objective.sign * paid
        elif mdp.averaged_away(None):
            raise ModelError(
                "Nature weighs each transition's reward, but this model has kept only each "
                "pair's mean of these rewards. Build it anew from its rules, or its table."
            )
        else:
            rewards = objective.sign * mdp.row_rewards
    equation = Equation(listed, rewards, objective.discount, averaging)
    ends = objective.uncertainty.ends(outcomes, doubt)
    return Nature(equation, ends, paid, objective.optimistic, threads)


def replied(mdp: MDP, chances: Floats, endless: Bools | None) -> MDP:
    """One period with these probabilities. It lacks the rewards that cannot be weighed anew.

    The `endless` rows, which nature need only leave as they are, keep their own.
    """
    outcomes, by_name = Outcomes.of(mdp.rows, mdp.endings), (mdp.doubt or Doubt()).rewards
    if endless is not None:
        unmoved = endless.repeat(np.diff(outcomes.row_ptr))
        chances = np.where(unmoved, outcomes.probabilities, chances)

    def rewards(means: Floats, each: Floats | None) -> Rewards:
        return Rewards(means) if each is None else Rewards(per_entry=each)

    own = outcomes.joined(mdp.entry_rewards, mdp.ending_rewards)
    draft = Draft(
        *(range(mdp.n_states), range(mdp.n_actions), mdp.rows.row_states, mdp.row_actions),
        *(outcomes.row_ptr, outcomes.targets, chances, rewards(mdp.row_rewards, own)),
        outcomes.done,
        named_rewards={
            name: rewards(means, by_name.get(name))
            for name, means in mdp.named_row_rewards.items()
            if not mdp.averaged_away(name)
        },
    )
    built = build(draft)
    fields = {name: getattr(built, name) for name in (*_REPLIED, "averaging", "doubt")}
    about = dataclasses.replace(mdp.about, sampler=None)
    return dataclasses.replace(mdp, **fields, about=about, periods=None)
