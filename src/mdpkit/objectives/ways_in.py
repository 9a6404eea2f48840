"""The states outside a model's only end component: all have its gain, but not its bias."""

import numpy as np

from mdpkit.control.context import Context
from mdpkit.methods.auto import Proposer
from mdpkit.methods.iteration import Proposal, Status, StoppingRule
from mdpkit.model.arrays import Ints
from mdpkit.model.equation import Equation
from mdpkit.proof.certificate import finite_size
from mdpkit.proof.gain import OneGain


def best_ways_in(
    whole: Equation, optimum: OneGain, policy: Ints, residual: float, context: Context
) -> tuple[Ints, bool]:
    """Change `policy` to earn the most beyond the gain on the way in, which keeps the gain.

    Also return whether the choices are clear. The gain's error adds up over the steps, so it may
    hide the better of two ways of which one is far longer.
    """
    rows, outside = whole.rows, np.isnan(optimum.potential)
    kept = np.flatnonzero(rows.by_row(outside))
    if len(kept) == np.count_nonzero(outside):
        return policy, True
    ways = rows.take(kept)
    arriving = ways.expectation(np.where(outside, 0.0, optimum.potential))
    rewards = whole.rewards[kept] - optimum.values[0] + arriving
    operator = context.operator(Equation(ways, rewards))
    found = Proposer()(operator, Proposal(), StoppingRule(residual), context)
    if found.values is None:
        return policy, False
    scores = rewards + ways.expectation(found.values)
    best = ways.best_rows(scores)
    policy = np.where(outside, kept[best], policy)
    if found.status is not Status.REACHED:
        return policy, False
    chain = ways.take(best[outside])
    counting = context.operator(Equation(chain, np.ones(chain.n_rows)))
    counted = Proposer()(counting, Proposal(), StoppingRule(0.01), context)
    if counted.values is None or counted.status is not Status.REACHED:
        return policy, False
    held, steps = ways.by_row(best), ways.expectation(counted.values)
    doubt = (residual + np.max(optimum.error)) * np.abs(steps - steps[held])
    allowed = context.settings.tol * max(finite_size(found.values), finite_size(whole.rewards))
    return policy, bool((scores - scores[held] + doubt <= allowed).all())
