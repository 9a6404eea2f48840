"""`frontier`: the trade-off between two rewards."""

import math
from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

from mdpkit.api.arguments import as_model, checked_settings
from mdpkit.api.limits import LimitedSolution, is_own, with_own_reward
from mdpkit.api.question import Asked
from mdpkit.api.solution import Solution
from mdpkit.control.context import Context
from mdpkit.display.frontier import Trade, frontier_text
from mdpkit.display.words import for_stdout
from mdpkit.errors import ModelError, naming_unknown_keywords
from mdpkit.model.limits import Limit
from mdpkit.objectives.constrained import trade_off
from mdpkit.objectives.objective import Question

if TYPE_CHECKING:
    import polars


class Frontier(list[Solution]):
    """The corners of a trade-off, by rising total of its second reward.

    Each is the best policy within a limit at its own total. Mixing two neighbours gives the line
    between them, and no policy lies beyond that by more than `tol`. `names` are the two rewards.
    """

    def __init__(self, corners: Iterable[Solution], names: tuple[str, str]) -> None:
        super().__init__(corners)
        self.names = names

    def to_frame(self) -> "polars.DataFrame":
        """A row for each corner: its two totals, and the prices between which it is the best."""
        import polars

        trade = Trade(self, self.names)
        totals = dict(zip(self.names, (trade.firsts, trade.seconds), strict=True))
        others: dict[str, Any] = {
            "price_from": trade.lowest_prices,
            "price_to": trade.highest_prices,
        }
        if stand_in := self[0].mdp.about.stand_in:
            others["values_of"] = [stand_in] * len(self)
        return polars.DataFrame(totals | {"_" * (k in totals) + k: v for k, v in others.items()})

    def plot(self, *, path: str | PathLike[str] | None = None) -> Any:
        """A Matplotlib figure, which is saved to `path`, or else left with pyplot."""
        from mdpkit.display.pictures.canvas import painted
        from mdpkit.display.pictures.frontier import draw_frontier

        return painted(lambda figure: draw_frontier(figure, Trade(self, self.names)), path)

    def __repr__(self) -> str:
        return for_stdout(frontier_text(Trade(self, self.names))) if self else "[]"


@naming_unknown_keywords
def frontier(
    model: Any,
    first: str,
    second: str,
    *,
    maximize: Iterable[str] | str = (),
    discount: float | None = None,
    minimize: bool | None = None,
    horizon: int | None = None,
    terminal_values: Any = None,
    average: bool = False,
    until: Any = None,
    uncertainty: Literal[False] | None = None,
    method: str = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> Frontier:
    """List the best `Solution`s between two named rewards, by rising total of the `second`.

    The `first` is maximised or minimised as the model is, and the `second` is kept low. Those named
    in `maximize` are kept high instead. The model's own is "reward", or "cost" if it minimises.
    The other keywords are those of `solve`. A larger `tol` gives fewer corners.
    """
    settings = checked_settings(method, None, tol, None, time_limit, threads, device, None)
    context, mdp = Context.begin(settings), as_model(model)
    several = isinstance(maximize, Iterable) and not isinstance(maximize, str)
    high = [*maximize] if several else [maximize]
    if not (isinstance(first, str) and isinstance(second, str)) or first == second:
        raise ModelError(f"A frontier is between two named rewards, not {first!r} and {second!r}.")
    if not all(name in (first, second) for name in high):
        raise ModelError(f"maximize is {maximize!r}; list some of {first!r} and {second!r}.")
    if first in high and minimize:
        raise ModelError(f"{first!r} cannot be both maximised and minimised; leave one out.")
    own, mdp = is_own(mdp, first), with_own_reward(mdp, [second])
    asked = Asked(
        *(discount, False if first in high else minimize, horizon, terminal_values, average, until),
        reward=None if own else first,
        uncertainty=uncertainty,
    )
    mdp = mdp if own else mdp.replace(rewards=first)
    other = Limit(second, second not in high, math.nan)  # each corner has its own bound
    plans = trade_off(Question(mdp, asked.objective(mdp)), other, context)
    corners = [LimitedSolution(plan, context, asked) for plan in plans]
    for corner in corners:
        corner.require_proof()
    return Frontier(corners[::-1] if second in high else corners, (first, second))
