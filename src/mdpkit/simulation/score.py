"""What `play` found."""

import math
import textwrap
from collections.abc import Callable, Sequence

import numpy as np

from mdpkit.model.arrays import Bools, Floats, Ints, frozen
from mdpkit.model.metadata import Metadata
from mdpkit.runtime.caching import cached_property
from mdpkit.simulation.episodes import Episode

CONFIDENCE = 0.95
_PROVEN = 1e-6  # the tolerance to which the optimum is known


class Score:
    """What `play` returns. Print it for a summary. Each array has an entry for each episode.

    Attributes:
        returns, mean: each episode's undiscounted total, and their mean.
        costs: for a model with costs, minus the returns; else None.
        lengths: each episode's steps.
        terminated, truncated, cut_off: whether it reached an end; the environment stopped it, as
            at its step limit; or `play` did.
        name, step_limit, threshold: the environment's.
        fitted: whether the episodes ran in a fitted model, and not in the real environment.
    """

    def __init__(
        self,
        episodes: Sequence[Episode],
        about: Metadata,
        expected: Callable[[], float | None],
        optimum: Callable[[], float | None],
        has_costs: bool = False,
    ) -> None:
        returns, lengths, terminated, truncated = map(np.array, zip(*episodes, strict=True))
        self.name, self.step_limit, self.threshold = about.name, about.step_limit, about.threshold
        self.fitted = about.fitted
        self.returns: Floats = frozen(returns)
        self.lengths: Ints = frozen(lengths)
        self.terminated: Bools = frozen(terminated)
        self.truncated: Bools = frozen(truncated)
        self.cut_off: Bools = frozen(~terminated & ~truncated)
        self.mean = float(returns.mean())
        self.costs: Floats | None = frozen(0.0 - returns) if has_costs else None
        self._expected, self._optimum = expected, optimum

    @cached_property
    def interval(self) -> tuple[float, float]:
        """A 95% confidence interval for the expected return; unbounded after one episode.

        It is Student's, or Clopper and Pearson's where every return is 0 or 1.
        """
        from scipy.special import betaincinv, stdtrit

        n, tail = len(self.returns), (1 - CONFIDENCE) / 2
        if math.isinf(self.mean):  # one episode has shown that this can happen
            return self.mean, self.mean
        if n == 1:
            return -math.inf, math.inf
        if np.isin(self.returns, (0, 1)).all():
            wins = int(self.returns.sum())
            low = float(betaincinv(wins, n - wins + 1, tail)) if wins else 0.0
            return low, float(betaincinv(wins + 1, n - wins, 1 - tail)) if wins < n else 1.0
        margin = float(stdtrit(n - 1, 1 - tail) * self.returns.std(ddof=1)) / math.sqrt(n)
        return self.mean - margin, self.mean + margin

    @cached_property
    def expected(self) -> float | None:
        """The policy's exact expected return within the step limit.

        None unless the environment has an exact model and the policy is a table or a `Solution`.
        """
        return self._expected()

    @cached_property
    def optimum(self) -> float | None:
        """The best expected return of any policy within the step limit, given an exact model."""
        return self._optimum()

    @property
    def solved(self) -> bool | None:
        """Whether whole episodes reach the environment's threshold; None if it has none."""
        if self.threshold is None:
            return None
        return self.mean >= self.threshold and not self.cut_off.any()

    @property
    def verdict(self) -> str:
        """`solved` in words, with what else a reader needs to judge it."""
        if self.threshold is None:
            return "The environment has no threshold for counting as solved."
        if self.cut_off.any():
            return f"Not solved: the threshold, {self.threshold:g}, is for episodes not cut off."
        words = "Solved: the mean reaches" if self.solved else "Not solved: the mean is below"
        verdict = f"{words} the threshold, {self.threshold:g}."
        if self.optimum is not None and self.threshold > self.optimum + _PROVEN:
            return (
                f"{verdict} That is above the optimum, {self.optimum:.6g}, so only luck reaches it."
            )
        if len(self.returns) == 1:
            return f"{verdict} More episodes could say otherwise."
        if self.interval[0] < self.threshold < self.interval[1]:
            return f"{verdict} The interval includes it, so more episodes could say otherwise."
        return verdict

    def __repr__(self) -> str:
        n, (sign, total) = len(self.returns), (1, "return") if self.costs is None else (-1, "cost")
        low, high = sorted(sign * end + 0.0 for end in self.interval)
        spread = f" ({CONFIDENCE:.0%} interval {low:.5g} to {high:.5g})" if n > 1 else ""
        endings = {"terminated": self.terminated, "truncated": self.truncated}
        endings |= {"cut off": self.cut_off} if self.cut_off.any() else {}
        lines = [f"{self.name}: mean {total} {sign * self.mean + 0.0:.5g}{spread}"]
        if self.expected is not None:
            lines.append(f"Exact expected {total}: {sign * self.expected + 0.0:.6g}")
        lines.append(
            f"Episodes: {n:,} ({', '.join(f'{a.sum():,} {name}' for name, a in endings.items())}), "
            f"{self.lengths.mean():,.1f} steps on average"
        )
        if self.fitted:
            lines.append("These episodes ran in the fitted model; real ones may do far worse.")
        return "\n".join(textwrap.fill(line, 79) for line in [*lines, self.verdict])
