"""NumPy's and MATLAB's files of the arrays that `from_arrays` or `from_pairs` takes."""

import dataclasses
import math
import tokenize
import zipfile
from typing import Any

import numpy as np

from mdpkit.errors import ModelError, setting
from mdpkit.model.draft import Draft
from mdpkit.runtime.memory import require_memory
from mdpkit.sources.files.opening import ZIP_DAMAGE, Request, blamed_on, damaged
from mdpkit.sources.matrices.cubes import arrays_draft
from mdpkit.sources.matrices.entries import is_sparse
from mdpkit.sources.matrices.pairs import pairs_draft

_USUAL_NAMES = {
    "probability": "p t q transitions transition probabilities transition_matrix tx_mat",
    "reward": "r rewards reward r_mat",
    "cost": "c costs cost",
    "start": "start d_0 d0 p0 mu0 initial initial_distribution",
    "discount": "discount gamma beta",
    "state": "pair_states s_indices",
    "action": "pair_actions a_indices",
    "states": "states",
    "actions": "actions",
    "layout": "layout",
}
_BAD_HEADER = SyntaxError, TypeError, OverflowError, tokenize.TokenError


def read(request: Request) -> Draft:
    """The model in an `.npz` or `.mat` file, whose arrays are known by their usual names."""
    with blamed_on(request.path):
        arrays = _matlab_arrays(request) if request.format == "matlab" else _npz_arrays(request)
        paying = arrays.keys() & {"reward", "cost"}
        P, R = arrays["probability"], arrays[paying.pop()]
        states = arrays.get("states") if request.states is None else request.states
        actions = arrays.get("actions") if request.actions is None else request.actions
        if "state" in arrays:
            pairs = arrays["state"], arrays.get("action")
            draft = pairs_draft(P, R, *pairs, states, actions, {}, request.rescale)
        else:
            layout = request.layout or (str(arrays["layout"]) if "layout" in arrays else None)
            draft = arrays_draft(P, R, layout, states, actions, {}, request.rescale)
    start, discount = (
        arrays[key].item() if key in arrays and not arrays[key].ndim else arrays.get(key)
        for key in ("start", "discount")
    )
    return dataclasses.replace(draft, start=start, discount=discount, minimize="cost" in arrays)


def _npz_arrays(request: Request) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(request.path) as archive:
            members = {
                member.filename.removesuffix(".npy"): member for member in archive.infolist()
            }
            chosen = _chosen(list(members), request)
            size = sum(members[name].file_size for name in chosen.values())
            require_memory(2 * size, "Unpacking it")
            return {
                role: np.lib.format.read_array(archive.open(members[name]), allow_pickle=False)
                for role, name in chosen.items()
            }
    except ModelError:
        raise
    except MemoryError:
        raise ModelError("an array claims more memory than there is.") from None
    except (*ZIP_DAMAGE, *_BAD_HEADER) as error:
        if "allow_pickle" in str(error):
            raise ModelError("it holds pickles, which are unsafe. Save plain arrays.") from None
        raise damaged(request.path, error) from None


def _matlab_arrays(request: Request) -> dict[str, Any]:
    from scipy.io import loadmat, whosmat

    try:
        listed = {name: (shape, kind) for name, shape, kind in whosmat(request.path, False)}
        chosen = _chosen(list(listed), request)
        dense = [listed[name][0] for name in chosen.values() if listed[name][1] != "sparse"]
        require_memory(16 * sum(map(math.prod, dense)), "Unpacking it")
        names = [*chosen.values()]
        stored = loadmat(request.path, appendmat=False, variable_names=names, spmatrix=False)
        arrays = {role: _from_matlab(stored[name], role) for role, name in chosen.items()}
    except ModelError:
        raise
    except NotImplementedError:
        raise ModelError("it is in MATLAB's format 7.3. Write it with `save -v7`.") from None
    except Exception as error:  # SciPy's reader raises a dozen kinds at a damaged file
        raise damaged(request.path, error) from None
    P, start = arrays["probability"], arrays.get("start")
    if "state" in arrays or (start is not None and not start.ndim and start.dtype.kind != "U"):
        raise ModelError(
            "it refers to states by number, which MATLAB counts from 1 and mdpkit from 0. Give P "
            "three axes, and the start as a probability for each state."
        )
    if not isinstance(P, list) and P.ndim == 2 and P.shape[0] == P.shape[1]:
        arrays["probability"] = [P]  # MATLAB drops a last axis of length 1
    return arrays


def _from_matlab(array: Any, role: str) -> Any:
    """MATLAB has no vectors, scalars or lists: only matrices, and cells of them."""
    if is_sparse(array):
        if array.format == "csc":
            array.check_format()
        return array
    if array.dtype == object:
        cells = [_from_matlab(cell, role) for cell in array.ravel()]
        return [cell.item() for cell in cells] if role in ("states", "actions") else cells
    if array.dtype.kind == "U":
        array = np.char.rstrip(array)  # the rows of a matrix of characters are padded
    if role in ("states", "actions"):
        return array.ravel()
    return array.squeeze() if role != "probability" and array.ndim < 3 else array


def _chosen(names: list[str], request: Request) -> dict[str, str]:
    """The array for each role."""
    chosen = {}
    for role, usual in _USUAL_NAMES.items():
        if role in request.columns:
            found = [name for name in names if name == request.columns[role]]
        else:
            free = [name for name in names if name not in request.columns.values()]
            found = [name for name in free if name.lower() in usual.split()]
        if len(found) > 1:
            raise ModelError(
                f"both {found[0]!r} and {found[1]!r} could be the {role} array. Leave one out, or "
                f"choose with {setting('columns', {role: found[0]})}."
            )
        if found:
            chosen[role] = found[0]
    if "probability" not in chosen or len(chosen.keys() & {"reward", "cost"}) != 1:
        raise ModelError(
            f"it holds {', '.join(names[:20]) or 'no arrays'}. Call the transitions P and the "
            "rewards R (or the costs C), or name them with "
            f"{setting('columns', {'probability': 'NAME', 'reward': 'NAME'})}."
        )
    return chosen
