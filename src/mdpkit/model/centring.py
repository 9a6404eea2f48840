"""An interval model, for what needs one probability for each transition."""

import dataclasses
import logging
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from mdpkit.model.mdp import MDP

_told: "WeakKeyDictionary[MDP, set[str]]" = WeakKeyDictionary()


def centred(mdp: "MDP", user: str) -> "MDP":
    """`mdp` without its intervals. The first time for each `user`, a warning says so."""
    if mdp.doubt is None or mdp.doubt.low is None:
        return mdp
    if user not in (told := _told.setdefault(mdp, set())):
        told.add(user)
        logging.getLogger("mdpkit").warning(
            f"This model has intervals, which {user} cannot hold, so it takes the central "
            "probabilities. The worst ones are in solve(mdp).worst_model."
        )
    return dataclasses.replace(mdp, doubt=mdp.doubt._replace(low=None, high=None))
