"""Reads UMB files."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Ints, owners
from mdpkit.model.draft import Draft
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.files import checkers
from mdpkit.sources.files.opening import Request, damaged
from mdpkit.sources.files.umb.archive import Archive

VERSION = 1


def read(request: Request) -> Draft:
    """The model in a UMB file."""
    archive = Archive(request.path)
    try:
        return _draft(archive)
    except ModelError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise damaged(request.path, f"its index does not follow the format: {error!r}") from None


def _draft(archive: Archive) -> Draft:
    file, system = archive.path.name, _checked_system(archive)
    n_states, n_rows, n_entries = system["#states"], system["#choices"], system["#branches"]
    annotations = archive.index.get("annotations") or {}
    structures, propositions = annotations.get("rewards") or {}, annotations.get("aps") or {}
    checkers.require_states(n_states, file)
    size = (n_rows + n_entries) * (40 + 16 * len(structures)) + 2 * n_states * len(propositions)
    require_memory(size, f"{file}: a model of {n_rows:,} choices and {n_entries:,} branches")

    chance_type = system["branch-probability-type"]
    chances = "branch-to-probability.bin", chance_type, n_entries
    ends = archive.intervals(*chances) if chance_type["type"].endswith("-interval") else None
    probabilities = archive.reals(*chances) if ends is None else np.full(n_entries, np.nan)
    state_ptr = archive.offsets("state-to-choices.bin", n_states, n_rows)
    row_ptr = archive.offsets("choice-to-branches.bin", n_rows, n_entries)
    row_states = owners(state_ptr)
    actions, row_actions = _actions(
        archive, system.get("#choice-actions", 0), state_ptr, row_states
    )
    targets = archive.array("branch-to-target.bin", "<i8", n_entries)
    labels = {
        about.get("alias") or key: archive.bits(
            f"annotations/aps/{key}/states/values.bin", n_states
        )
        for key, about in propositions.items()
    }

    def structure(key: str, about: Mapping[str, Any]) -> checkers.RewardStructure:
        counts = {"states": n_states, "choices": n_rows, "branches": n_entries}
        if "probability-type" in about:
            raise ModelError(f"{file}: the reward {key!r} is random. Export its means instead.")
        parts = {
            to: archive.reals(
                f"annotations/rewards/{key}/{to}/values.bin", about["type"], counts[to]
            )
            for to in about["applies-to"]
        }
        return checkers.RewardStructure(**parts)

    rewards = {str(v.get("alias") or k): structure(k, v) for k, v in structures.items()}
    rows = row_states, row_actions, row_ptr, targets, probabilities
    draft = Draft(range(n_states), actions, *rows, labels=labels, locate=lambda *_: file)
    draft.intervals = ends
    notes = [checkers.POMDP_NOTE] if system.get("#observations") else []
    return checkers.completed(draft, archive.bits("state-is-initial.bin", n_states), rewards, notes)


def _checked_system(archive: Archive) -> Any:
    file, version = archive.path.name, archive.index["format-version"]
    if version != VERSION:
        raise ModelError(f"{file} has UMB version {version}, not {VERSION}. Export it again.")
    system = archive.index["transition-system"]
    if system["time"] != "discrete":
        raise checkers.not_an_mdp(file, "continuous")
    if system["#players"] > 1:
        raise checkers.not_an_mdp(file, "game")
    if not system.get("branch-probability-type"):
        raise checkers.not_an_mdp(file, "lts")
    return system


def _actions(
    archive: Archive, count: int, state_ptr: Ints, row_states: Ints
) -> tuple[Sequence[Any], Ints]:
    choices = np.arange(len(row_states)) - state_ptr.take(row_states)
    if not count:
        return checkers.numbered_actions(choices)
    codes = archive.array("actions/choices/values.bin", "<u4", len(row_states))
    if (codes >= count).any():
        raise damaged(archive.path, f"a choice has an action beyond the {count:,} declared")
    if "actions/choices/strings.bin" in archive.members:
        labels = archive.strings("actions/choices", count)
    else:
        numbers, codes = np.unique(codes, return_inverse=True)
        labels = [*map(str, numbers)]
    return checkers.named_actions(row_states, choices, labels, codes)
