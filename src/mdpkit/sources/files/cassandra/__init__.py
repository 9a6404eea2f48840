"""Cassandra's format for MDPs and POMDPs, as read by `pomdp-solve`."""

import dataclasses

import numpy as np

from mdpkit.model.arrays import FAIR, Floats, Ints, owners, pointers
from mdpkit.model.defaults import rounding_allowance
from mdpkit.model.draft import Draft
from mdpkit.model.faults import Faults
from mdpkit.model.metadata import Metadata
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.drafting import Listing
from mdpkit.sources.files.cassandra.parser import Specification
from mdpkit.sources.files.cassandra.rules import TURNS_PER_LINE
from mdpkit.sources.files.checkers import POMDP_NOTE
from mdpkit.sources.files.opening import Request, blamed_on

_SUM_TOLERANCE = 1.001e-5  # pomdp-solve's
_OBSERVATION_TOLERANCE = 1e-3


def read(request: Request) -> Draft:
    """The MDP in the file; for a POMDP, the underlying one."""
    file = request.path.name
    spec = Specification(request.text(), file)
    with blamed_on(request.path):
        (choices, sources, targets), chances, turns = spec.tables["T"].nonzero()
        pairs = choices * spec.size("state") + sources
        _require_rows(spec, "T", pairs)
        rewards = _rewards(spec, choices, sources, targets, request.rescale)
    allowance = np.maximum(rounding_allowance(np.bincount(pairs)), _SUM_TOLERANCE)
    notes = [POMDP_NOTE] if "observation" in spec.names else []
    if not spec.tables["R"]:
        notes.append("The file has no `R:` lines, so every reward is 0.")
    draft = Listing(sources, choices, targets, chances, rewards).draft(
        spec.names["state"].names,
        spec.names["action"].names,
        lambda entry: f"{file}, line {turns[entry] // TURNS_PER_LINE}",
    )
    total = spec.start.sum()
    return dataclasses.replace(
        draft,
        rescale=bool((np.abs(np.bincount(pairs, chances) - 1) <= allowance).all()),
        discount=spec.discount,
        minimize=spec.minimize,
        start=spec.start / total if abs(total - 1) <= _SUM_TOLERANCE else spec.start,
        about=Metadata(notes=tuple(notes)),
    )


def _require_rows(spec: Specification, keyword: str, sound: Ints) -> None:
    """Every pair needs a distribution. `sound` lists those that have one."""
    states, actions = spec.names["state"].names, spec.names["action"].names
    lacking = np.ones(len(actions) * len(states), bool)
    lacking[sound] = False

    def place(pair: int) -> str:
        action, state = divmod(pair, len(states))
        return f"state {states[state]!r}, action {actions[action]!r}"

    problems, fault = Faults(), f"its `{keyword}:` probabilities are missing, or do not sum to 1"
    problems.report(lacking, place, f"{fault}. Complete them, or get the whole file.")
    problems.raise_if_any()


def _rewards(
    spec: Specification, choices: Ints, sources: Ints, targets: Ints, rescale: bool
) -> Floats:
    """Each transition's reward, averaged over the observations that may follow it."""
    table, n_states = spec.tables["R"], spec.size("state")
    if "observation" not in spec.names:
        return table.at(choices, sources, targets, np.zeros_like(targets))[0]
    (acted, arrived, seen), chances, _ = spec.tables["O"].nonzero()
    arrivals = acted * n_states + arrived
    sums = np.bincount(arrivals, np.where(chances > -FAIR, chances, np.nan))
    sound = sums > 0 if rescale else np.abs(sums - 1) <= _OBSERVATION_TOLERANCE
    _require_rows(spec, "O", np.flatnonzero(sound))
    if not table.varies_along(3):
        return table.at(choices, sources, targets)[0]

    offsets, arrival = pointers(np.bincount(arrivals)), choices * n_states + targets
    spread = pointers(np.diff(offsets)[arrival])
    require_memory(100 * int(spread[-1]), "Averaging the rewards over the observations")
    entry = owners(spread)
    cell = offsets[arrival[entry]] + np.arange(len(entry)) - spread[entry]
    paid = table.at(choices[entry], sources[entry], targets[entry], seen[cell])[0]
    means: Floats = np.bincount(entry, paid * chances[cell]) / sums[arrival]
    return means
