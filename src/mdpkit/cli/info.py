"""`mdpkit info` and `mdpkit examples`."""

import inspect
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from mdpkit.cli import terminal
from mdpkit.cli.source import Source
from mdpkit.display.tables import Facts, fact_list
from mdpkit.display.words import action_name, counted, listed, printable, state_name
from mdpkit.errors import ModelError
from mdpkit.graph.forward_search import reachable_states
from mdpkit.model.arrays import Bools, owners
from mdpkit.model.doubt import Doubt, Outcomes
from mdpkit.model.mdp import MDP
from mdpkit.model.shared_rows import SharedRows
from mdpkit.model.variables import variable_names

_MOST_NAMES = 8
Description = tuple[Facts, dict[str, Any]]  # for people, and for `--json`


def describe(given: SimpleNamespace) -> None:
    """Print what is known of the environment, if it is one, and of the model."""
    source = Source.of(given, given.minimize)
    if source.kind == "environment":
        parts = _describe_env(source)
    else:
        parts = [_describe_model(source.model)]
    if given.json:
        terminal.show_json({key: value for _, fields in parts for key, value in fields.items()})
    else:
        lines = fact_list([fact for facts, _ in parts for fact in facts], terminal.width())
        terminal.show(f"{printable(source.name)}\n{lines}")


def list_examples(given: SimpleNamespace) -> None:
    """Print each example's description, and its arguments with their defaults."""
    from mdpkit.examples import EXAMPLES

    facts, fields = [], {}
    for name, make in EXAMPLES.items():
        summary = (inspect.getdoc(make) or "").partition("\n")[0]
        defaults = {key: p.default for key, p in inspect.signature(make).parameters.items()}
        fields[name] = {"description": summary, "arguments": defaults}
        facts.append((name, summary))
        if defaults:
            facts.append(("", " ".join(f"{key}={value}" for key, value in defaults.items())))
    if given.json:
        terminal.show_json(fields)
    else:
        usage = "Set arguments with --env, as in: mdpkit solve gambler --env goal=20"
        terminal.show(f"{fact_list(facts, terminal.width())}\n\n{usage}")


def _describe_env(source: Source) -> list[Description]:
    from mdpkit.sources.gym import describe_env

    env = describe_env(source.name, **source.arguments)

    def space(label: str, name: str, bounds: Iterable[tuple[float, float]]) -> Facts:
        spans = [f"{low:g} to {high:g}" for low, high in bounds]
        return [(label, name)] + [("", listed(spans, 24))] * bool(spans)

    facts = [
        *space("Observations", env.observation_space, env.observation_bounds),
        *space("Action space", env.action_space, env.action_bounds),
        ("Step limit", "none" if env.step_limit is None else f"{env.step_limit:,}"),
        ("Threshold", "none" if env.threshold is None else f"{env.threshold:g}"),
    ]
    fields = vars(env)
    if env.continuous and source.bins is None:
        return [([*facts, ("Model", "none that is exact; solve and play use a grid")], fields)]
    try:
        return [(facts, fields), _describe_model(source.model)]
    except ModelError as error:
        if source.bins or source.start:
            raise
        return [([*facts, ("Model", f"none. {error}")], fields)]


def _describe_model(mdp: MDP) -> Description:
    def states(mask: Bools) -> str:
        found = np.flatnonzero(mask)
        names = listed((state_name(mdp, int(state)) for state in found), _MOST_NAMES)
        return f"{counted(len(found), 'state')}: {names}" if len(found) else "none"

    def span(rewards: Any) -> str:
        return f"{rewards.min():g} to {rewards.max():g}" if len(rewards) else "none"

    def paid(name: str | None) -> str:
        each = ((p.named_row_rewards[name] if name else p.row_rewards, p.closed) for p in periods)
        return span(np.concatenate([r if shut is None else r[~shut] for r, shut in each]))

    def names(mask: Bools | None) -> list[str] | None:
        return None if mask is None else [str(mdp.states[s]) for s in np.flatnonzero(mask).tolist()]

    ends, counts = mdp.terminal_rewards, (mdp.doubt or Doubt()).counts
    starts = None if mdp.start is None else mdp.start > 0
    periods = {id(period): period for period in mdp.periods or [mdp]}.values()
    unknown = "unknown without a start" if starts is None else "not searched for in such a model"
    searched = mdp.periods is None and not isinstance(mdp.rows, SharedRows)
    unreachable = ~reachable_states(mdp, starts) if searched and starts is not None else None
    variables = {"state": variable_names(mdp.states), "action": variable_names(mdp.actions)}
    named = [(role, fields) for role, fields in variables.items() if fields]
    actions = (action_name(mdp, action) for action in range(mdp.n_actions))
    facts = [
        ("States", f"{mdp.n_states:,}"),
        ("Actions", f"{mdp.n_actions:,}: {listed(actions, _MOST_NAMES)}"),
        *(("Variables", f"of the {k}: {printable(', '.join(v))}") for k, v in named),
        ("Transitions", f"{mdp.n_transitions:,}, from {counted(mdp.n_pairs, 'state-action pair')}"),
        *_doubt_facts(mdp),
        ("Start", "none; give one with --start" if starts is None else states(starts)),
        ("Terminal", states(mdp.rows.terminal)),
        *([] if ends is None else [("", f"worth {span(ends[mdp.rows.terminal])}")]),
        ("Unreachable", unknown if unreachable is None else states(unreachable)),
        ("Discount", f"{mdp.discount:.15g}"),
        *[("Horizon", f"{mdp.horizon or 0:,}")] * bool(mdp.horizon),
        *[("", "the model changes with the step; transitions are step 0's")] * bool(mdp.periods),
        ("Costs" if mdp.minimize else "Rewards", f"{paid(None)}, expected for each pair"),
        *(("", f"--reward {printable(k)}: {paid(k)}") for k in mdp.named_row_rewards),
    ]
    if mdp.labels:
        sizes = (f"{printable(k)} ({np.count_nonzero(mask):,})" for k, mask in mdp.labels.items())
        facts.append(("Labels", ", ".join(sizes)))
    facts += [("Note", printable(note)) for note in mdp.about.notes]
    return facts, {
        "n_states": mdp.n_states,
        "n_actions": mdp.n_actions,
        "n_pairs": mdp.n_pairs,
        "n_transitions": mdp.n_transitions,
        "discount": mdp.discount,
        "minimize": mdp.minimize,
        "horizon": mdp.horizon,
        "changes_with_step": mdp.periods is not None,
        "variables": variables,
        "start": names(starts),
        "terminal": names(mdp.rows.terminal),
        "unreachable": names(unreachable),
        "labels": {name: int(np.count_nonzero(mask)) for name, mask in mdp.labels.items()},
        "rewards": list(mdp.named_row_rewards),
        "intervals": mdp.doubt is not None and mdp.doubt.low is not None,
        "samples": None if counts is None else int(counts.sum()),
        "notes": mdp.about.notes,
    }


def _doubt_facts(mdp: MDP) -> Facts:
    low, high, counts, _ = mdp.doubt or Doubt()
    facts: Facts = []
    if low is not None and high is not None:
        wide = counted(int(np.count_nonzero(high > low)), "transition")
        widest = (high - low).max(initial=0.0)
        facts.append(
            ("Intervals", f"on {wide}, up to {widest:.3g} wide; solve gives the worst case")
        )
    if counts is not None and mdp.n_pairs:
        tries = np.bincount(owners(Outcomes.of(mdp.rows, mdp.endings).row_ptr), counts)
        spread = f"{tries.min():,.0f} to {tries.max():,.0f} a pair (median {np.median(tries):,.0f})"
        facts.append(("Samples", f"{counted(int(tries.sum()), 'step')}, {spread}"))
    return facts
