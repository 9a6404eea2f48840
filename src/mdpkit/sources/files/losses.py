"""What a format cannot keep of a model, in the words that `save` returns."""

from collections.abc import Callable

from mdpkit.model.mdp import MDP
from mdpkit.model.variables import variable_names


def lost_settings(mdp: MDP) -> list[str]:
    """What only `.mdpk` keeps."""
    lost = [f"the discount ({mdp.discount:.15g})"] if mdp.discount != 1 else []
    if mdp.about.grid or mdp.about.axes or mdp.about.step_limit or mdp.about.controller:
        lost.append("what it knows of its environment, such as the map and the step limit")
    if mdp.doubt and mdp.doubt.counts is not None:
        lost.append("the samples' counts, and that the model is only fitted to them")
    if mdp.horizon is not None and mdp.periods is None:
        lost.append(f"the horizon ({mdp.horizon:,})")
    for kind, names in ("state", mdp.states), ("action", mdp.actions):
        if variables := variable_names(names):
            lost.append(f"the names of the {kind} variables ({', '.join(variables)})")
    return lost + lost_rules(mdp)


def lost_rules(mdp: MDP) -> list[str]:
    """No format keeps code."""
    words = "the rules (so a simulated step pays a mean reward)"
    return [] if mdp.about.sampler is None else [words]


def lost_spread(mdp: MDP, only_means: Callable[[MDP, str | None], bool]) -> list[str]:
    """Of the rewards of which a file has `only_means`, though they differ within a pair."""
    periods = {id(period): period for period in mdp.periods or [mdp]}.values()
    names = [n for n in (None, *mdp.named_row_rewards) if any(only_means(p, n) for p in periods)]
    listed = ", ".join("the reward" if name is None else f"the reward {name!r}" for name in names)
    words = "of each transition (each action keeps its mean, so a worst case would be wrong)"
    return [f"{listed} {words}"] if names else []
