"""Writes UMB files that the model checkers can solve."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mdpkit.model.arrays import Floats, pointers
from mdpkit.model.mdp import MDP
from mdpkit.model.means import AS_GIVEN
from mdpkit.sources.files.flat import flatten, spellings
from mdpkit.sources.files.losses import lost_settings, lost_spread
from mdpkit.sources.files.umb.archive import packed_bits, write_archive
from mdpkit.sources.files.umb.reader import VERSION

_DOUBLE, _BOOL = {"type": "double", "size": 64}, {"type": "bool", "size": 1}
_FILLER_ACTION = ""


def write(mdp: MDP, path: Path) -> list[str]:
    """Write `mdp`, and return what was lost.

    Model checkers know no ends. So a terminal state gets a free loop, and a `done` transition into
    any other state leads to a terminal copy of it, which has the same labels.
    """
    flat, terminal = flatten(mdp), mdp.rows.terminal
    diverted = flat.done & ~terminal[flat.targets]
    copied, copy = np.unique(flat.targets[diverted], return_inverse=True)
    originals = np.append(np.arange(mdp.n_states), copied)
    looping = np.flatnonzero(np.append(terminal, np.ones(len(copied), bool)))
    targets = flat.targets.astype("<u8")
    targets[diverted] = mdp.n_states + copy

    row_at = np.searchsorted(mdp.rows.row_states, looping)
    entry_at = np.searchsorted(flat.rows, row_at)
    row_states = np.insert(mdp.rows.row_states, row_at, looping)
    lengths = np.insert(np.bincount(flat.rows, minlength=mdp.n_pairs), row_at, 1)
    names = [*spellings(mdp.actions, "action"), *([_FILLER_ACTION] if len(looping) else [])]
    encoded = [name.encode() for name in names]
    initial = np.zeros(len(originals), bool)
    initial[: mdp.n_states] = False if mdp.start is None else mdp.start > 0
    arrays: dict[str, Any] = {
        "state-to-choices.bin": pointers(np.bincount(row_states)),
        "state-is-initial.bin": packed_bits(initial),
        "choice-to-branches.bin": pointers(lengths),
        "branch-to-target.bin": np.insert(targets, entry_at, looping),
        "branch-to-probability.bin": np.insert(flat.probabilities, entry_at, 1.0),
        "actions/choices/values.bin": np.insert(mdp.row_actions, row_at, mdp.n_actions),
        "actions/choices/string-mapping.bin": pointers(np.array([*map(len, encoded)])),
        "actions/choices/strings.bin": np.frombuffer(b"".join(encoded), np.uint8),
    }
    structures = _structures(mdp)
    labels = {name: mask for name, mask in mdp.labels.items() if not _marks_start(name, mdp)}
    annotations = {
        "rewards": _annotations(structures, "choices", _DOUBLE),
        "aps": _annotations(labels, "states", _BOOL),
    }
    for key, rewards in zip(annotations["rewards"], structures.values(), strict=True):
        arrays[f"annotations/rewards/{key}/choices/values.bin"] = np.insert(rewards, row_at, 0.0)
    for key, mask in zip(annotations["aps"], labels.values(), strict=True):
        arrays[f"annotations/aps/{key}/states/values.bin"] = packed_bits(mask[originals])
    index = {
        "format-version": VERSION,
        "format-revision": 0,
        "file-data": {"tool": "mdpkit"},
        "transition-system": {
            "time": "discrete",
            "#players": 1,
            "#states": len(originals),
            "#initial-states": int(initial.sum()),
            "#choices": len(lengths),
            "#choice-actions": len(names),
            "#branches": int(lengths.sum()),
            "#branch-actions": 0,
            "#observations": 0,
            "branch-probability-type": _DOUBLE,
        },
        "annotations": {group: found for group, found in annotations.items() if found},
    }
    write_archive(path, index, arrays)
    return _losses(mdp, len(copied))


def _marks_start(label: str, mdp: MDP) -> bool:
    """Whether a label says only what `state-is-initial.bin` says."""
    return (
        label == "init"
        and mdp.start is not None
        and np.array_equal(mdp.labels[label], mdp.start > 0)
    )


def _structures(mdp: MDP) -> dict[str, Floats]:
    """The model's own rewards first, under their name if they have one."""
    named = mdp.named_row_rewards
    own = next((name for name in named if np.array_equal(named[name], mdp.row_rewards)), None)
    if own is None:
        own = "cost" if mdp.minimize else "reward"
        while own in named:
            own += "_"
    return {own: mdp.row_rewards, **named}


def _annotations(names: Iterable[str], applies_to: str, kind: Any) -> dict[str, Any]:
    """By folder name, which has few legal characters; the alias holds the real name."""
    annotations = {}
    for number, name in enumerate(map(str, names)):
        key = name if re.fullmatch(r"[a-z_][a-z0-9_-]{0,40}", name) else str(number)
        annotations[key] = {"alias": name, "applies-to": [applies_to], "type": kind}
    return annotations


def _losses(mdp: MDP, n_copies: int) -> list[str]:
    lost = lost_settings(mdp)
    if mdp.minimize:
        lost.append("that the rewards are to be minimised")
    if mdp.states != range(mdp.n_states):
        lost.append("the names of the states (they are numbered from 0, in order)")
    if mdp.start is not None and np.ptp(mdp.start[mdp.start > 0]):
        lost.append("the start's probabilities (its states become initial states)")
    lost += lost_spread(mdp, lambda _, name: mdp.averaging.get(name, AS_GIVEN).sizes is not None)
    paid = np.zeros(0) if mdp.terminal_rewards is None else mdp.terminal_rewards
    if paid[np.isfinite(paid)].any():
        lost.append("the rewards of terminal states (they become 0)")
    if np.isinf(paid).any():
        lost.append("that some states are forbidden (they become worth 0)")
    if mdp.endings is not None or mdp.rows.terminal.any():
        added = f", {n_copies:,} of them added for done transitions" if n_copies else ""
        lost.append(f"the ends of episodes (they become states with a free loop{added})")
    return lost
