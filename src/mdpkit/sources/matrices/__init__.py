"""Models from arrays, in the layouts of QuantEcon and the MDP toolboxes, or from nested dicts."""

from collections.abc import Iterable, Mapping
from typing import Any

from mdpkit.errors import naming_unknown_keywords
from mdpkit.model.build import build
from mdpkit.model.mdp import MDP
from mdpkit.sources.drafting import configured
from mdpkit.sources.matrices.cubes import arrays_draft
from mdpkit.sources.matrices.pairs import pairs_draft


@naming_unknown_keywords
def from_arrays(
    P: Any,
    R: Any,
    *,
    layout: str | None = None,
    discount: float | None = None,
    minimize: bool = False,
    start: Any = None,
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    labels: Mapping[str, Any] | None = None,
    named_rewards: Mapping[str, Any] | None = None,
    rescale: bool = False,
) -> MDP:
    """An `MDP` from its transition probabilities `P` and its rewards `R`.

    `P` is `P[state, action, next]` (`layout="sas"`), `P[action][state, next]` (`"ass"`), which may
    be a list of sparse matrices, or `P[state, next, action]` (`"ssa"`). `layout` is needed only
    where several fit. `R`, like each of `named_rewards`, has shape (states,), (states, actions), or
    that of `P`. Dicts and pandas objects, at any level, are matched by name.
    A row of `None`, or a reward of `-inf`, marks an action that a state lacks.
    `rescale` divides each row by its sum. The other keywords are as in `from_table`.
    """
    draft = arrays_draft(P, R, layout, states, actions, named_rewards or {}, rescale)
    return build(configured(draft, discount, minimize, start, labels, rescale))


@naming_unknown_keywords
def from_pairs(
    P: Any,
    r: Any,
    pair_states: Any,
    pair_actions: Any = None,
    *,
    discount: float | None = None,
    minimize: bool = False,
    start: Any = None,
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    labels: Mapping[str, Any] | None = None,
    named_rewards: Mapping[str, Any] | None = None,
    rescale: bool = False,
) -> MDP:
    """An `MDP` from one row of `P`, dense or sparse, for each state-action pair, in any order.

    `r`, like each of `named_rewards`, has one number per pair or per state, or the shape of `P`.
    `pair_states` and `pair_actions` hold each pair's indices, or names that are not integers.
    Without `pair_actions`, each state's pairs are its actions 0, 1, ...
    Pandas objects are matched by label. The other keywords are as in `from_arrays`.
    """
    draft = pairs_draft(
        P, r, pair_states, pair_actions, states, actions, named_rewards or {}, rescale
    )
    return build(configured(draft, discount, minimize, start, labels, rescale))
