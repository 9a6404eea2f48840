"""The transitions of an `.mdpk` file, listed or shared."""

import dataclasses
import math
from typing import Any

import numpy as np

from mdpkit.model.arrays import Bools, Floats, Ints
from mdpkit.model.mdp import MDP
from mdpkit.model.shared_rows import NOWHERE, SharedRows
from mdpkit.model.sharing import Sharing, Sparse, Stage
from mdpkit.model.survey import LEAST_PROBABILITY, Survey
from mdpkit.model.transitions import Transitions
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.files.mdpk.container import Arrays, Container

_LISTED = "row_ptr", "targets", "probabilities", "errors", "ending", "entry_rewards"
_SHARING = "sharing."
_PICKS = "picks."


def row_arrays(mdp: MDP) -> Arrays:
    rows = mdp.rows
    if not isinstance(rows, SharedRows):
        ends = mdp.endings
        return {
            **_sparse_arrays("", rows.row_ptr, rows.targets, rows.probabilities),
            **(_sparse_arrays("endings.", *ends.structure[1:], ends.probabilities) if ends else {}),
            "ending": (rows.ending if rows.ending.any() else None, np.float64),
            "errors": (rows.errors, np.float64),
            "entry_rewards": (mdp.entry_rewards, np.float64),
            "ending_rewards": (mdp.ending_rewards, np.float64),
        }
    cells, stages, error, ending = rows.sharing
    arrays: Arrays = {
        "sharing.cells": (cells, np.int32),
        "sharing.shapes": ([size for stage in stages for size in stage[1:]], np.int64),
        "sharing.error": ([error], np.float64),
        "sharing.ends": ([ending], np.uint8),
        "picks.error": ([rows.pick_error], np.float64),
        **_sparse_arrays(_PICKS, *rows.picks),
    }
    for i, stage in enumerate(stages):
        arrays |= _sparse_arrays(f"{_SHARING}{i}.", *stage.rows)
    return arrays


def _sparse_arrays(prefix: str, row_ptr: Ints, targets: Ints, probabilities: Floats) -> Arrays:
    return {
        f"{prefix}row_ptr": (row_ptr, np.int64),
        f"{prefix}targets": (targets, np.int32),
        f"{prefix}probabilities": (probabilities, np.float64),
    }


def is_shared(file: Container) -> bool:
    return "picks.targets" in file.keys


def read_rows(
    file: Container, state_ptr: Ints, pairs: range, closed: Bools | None, whole: bool
) -> dict[str, Any]:
    """The model's fields that hold transitions. Unless `whole`, only those that solving needs."""
    if not is_shared(file):
        return file.once(_LISTED, lambda: _listed(file, state_ptr, pairs, whole))
    rows, lost = file.once((_SHARING, _PICKS), lambda: _shared(file, state_ptr, pairs))
    file.require(not len(lost) or (closed is not None and closed[lost].all()), "a row ends unsaid")
    return {"rows": rows, "endings": rows.endings}


def _listed(file: Container, state_ptr: Ints, pairs: range, whole: bool) -> dict[str, Any]:
    def paid(key: str, span: range) -> Floats | None:
        return file.array(key, np.float64, span) if whole and key in file.keys else None

    ending = file.finite("ending", pairs) if "ending" in file.keys else np.zeros(len(pairs))
    ending = np.maximum(ending, 0.0) if ending.min(initial=0.0) > LEAST_PROBABILITY else ending
    rows, survey, entries = _transitions(file, "", state_ptr, pairs, ending)
    rows = dataclasses.replace(rows, errors=file.sizes("errors", pairs))
    fields = {"rows": rows.normalised(survey), "entry_rewards": paid("entry_rewards", entries)}
    if "endings.row_ptr" in file.keys and (whole or "terminal_rewards" in file.keys):
        moving = np.maximum(1 - ending, 0.0)
        endings, _, span = _transitions(file, "endings.", state_ptr, pairs, moving)
        if not survey.normalised:
            endings = endings.divided(np.where(survey.unnormalised, survey.mass, 1.0))
        fields["endings"] = dataclasses.replace(endings, ending=np.zeros(len(pairs)))
        fields["ending_rewards"] = paid("ending_rewards", span)
    return fields


def _entries(file: Container, prefix: str, rows: range) -> tuple[Sparse, range]:
    row_ptr, span = file.offsets(f"{prefix}row_ptr", rows)
    targets = file.array(f"{prefix}targets", np.int32, span)
    return Sparse(row_ptr, targets, file.array(f"{prefix}probabilities", np.float64, span)), span


def _transitions(
    file: Container, prefix: str, state_ptr: Ints, rows: range, ending: Floats
) -> tuple[Transitions, Survey, range]:
    """The entries of `rows`, which must sum to about 1 with `ending`, and their span."""
    entries, span = _entries(file, prefix, rows)
    survey = Survey(*entries, len(state_ptr) - 1, ending)
    sound = survey.tidy and (survey.normalised or not survey.wrong_sum.any())
    file.require(sound, "a row is not a distribution over the states")
    return Transitions(state_ptr, *entries, ending), survey, span


def _shared(file: Container, state_ptr: Ints, pairs: range) -> tuple[SharedRows, Ints]:
    """Also the pairs that lead out of a model in which no episode is said to end."""
    sharing = file.once((_SHARING,), lambda: _sharing(file, len(state_ptr) - 1))
    size = sharing.stages[-1].size if sharing.stages else len(sharing.cells)
    if file.length("picks.row_ptr"):
        picks = _factor(file, _PICKS, pairs, size)
    else:
        picks = Sparse.sure(file.array("picks.targets", np.int32, pairs))
        known = picks.columns.min(initial=0) >= 0 and picks.columns.max(initial=0) < size
        file.require(known, "picks.targets is out of range")
    rows, outside = SharedRows(state_ptr, sharing, picks, _error(file, _PICKS)), sharing.cells < 0
    return rows, np.flatnonzero(not sharing.ends and outside.any() and rows.chances(outside))


def _sharing(file: Container, n_states: int) -> Sharing:
    cells, stages = file.array("sharing.cells", np.int32), []
    file.require(NOWHERE - n_states <= cells.min() <= cells.max() < n_states, "a cell is amiss")
    size = len(cells)
    for i, shape in enumerate(file.array("sharing.shapes", np.int64).reshape(-1, 3).tolist()):
        prefix = f"{_SHARING}{i}."
        n_rows = file.length(f"{prefix}row_ptr") - 1
        file.require(min(n_rows, *shape) > 0 and math.prod(shape) == size, "a stage does not fit")
        stages.append(Stage(_factor(file, prefix, range(n_rows), shape[0]), *shape))
        size = stages[-1].size
    require_memory(8 * sum(stage.size for stage in stages), "Holding its post-decision states")
    (ends,) = file.array("sharing.ends", np.uint8)
    return Sharing(cells, tuple(stages), _error(file, _SHARING), bool(ends))


def _factor(file: Container, prefix: str, rows: range, n_columns: int) -> Sparse:
    """Only we write these, so their sums are off by no more than rounding, which bounds count."""
    factor, _ = _entries(file, prefix, rows)
    sound = Survey(*factor, n_columns).mass_error < 1e-6 and factor[2].min(initial=0) >= 0
    file.require(sound, "a shared row is not a distribution")
    return factor


def _error(file: Container, prefix: str) -> float:
    (error,) = file.array(f"{prefix}error", np.float64)
    file.require(0 <= error < 1, f"{prefix}error is amiss")
    return float(error)
