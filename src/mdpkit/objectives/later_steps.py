"""The answer at the later steps of a horizon, which a solve does not keep."""

import copy
import dataclasses

from mdpkit.control.context import Context
from mdpkit.objectives.dispatch import Verdict, answer
from mdpkit.objectives.objective import Question, Result
from mdpkit.runtime import tuning


class LaterSteps:
    """Walks the horizon again, and keeps the steps around the wanted one, in bounded memory."""

    def __init__(self, question: Question, walked: int) -> None:
        """A solve that `walked` few of the steps is cheaper to repeat, until that has added up."""
        self._question = Question(*question[:3])  # without the start, which may be large
        self._cost, self._spent = walked + 100, 0
        self._walked: tuple[range, Result] | None = None

    def __reduce__(self) -> tuple[type, tuple[Question, int]]:
        return LaterSteps, (self._question, self._cost)

    def at(self, step: int, context: Context) -> Verdict:
        """With values that are discounted to `step`."""
        mdp, objective, policy, *_ = self._question
        assert objective.horizon is not None
        self._spent += self._cost
        if 10 * self._spent > objective.horizon and (found := self._from_walk(step, context)):
            return Verdict(found, None)
        # Ask about the rest by itself.
        left = objective.horizon - step
        if policy is not None and not policy.stationary:
            policy = copy.copy(policy)
            policy.horizon = left
        rest = mdp.from_step(step) if left else mdp
        return answer(Question(rest, dataclasses.replace(objective, horizon=left), policy), context)

    def _from_walk(self, step: int, context: Context) -> Result | None:
        """None if the walk skipped this step, or needs more precision there."""
        if self._walked is None or step not in self._walked[0]:
            count = max(tuning.KEPT_VALUES // (self._question.mdp.n_states + 100), 1)
            steps = range(step - step % count, step - step % count + count)
            self._walked = steps, answer(self._question._replace(steps=steps), context).result
        found = self._walked[1].at_step(step)
        return (
            found if found and found.tolerance.accepts(found.certificate, context.vectors) else None
        )
