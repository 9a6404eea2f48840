"""Users' dense and sparse matrices, as the rows of a draft."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Floats, Ints, owners, read_only
from mdpkit.model.draft import Rewards
from mdpkit.model.names import given_names
from mdpkit.runtime.compiler import kernel, unsigned


class GivenRows(NamedTuple):
    """The non-zero entries of a matrix."""

    row_ptr: Ints
    targets: Ints
    probabilities: Floats


def is_sparse(given: Any) -> bool:
    """Whether `given` is one of SciPy's matrices, without importing SciPy."""
    return hasattr(given, "tocsr")


def on_host(given: Any) -> Any:
    """A copy of one of CuPy's arrays or matrices, since checks and graph searches run here."""
    return given.get() if type(given).__module__.startswith("cupy") else given


def numbers(given: Any, what: str) -> Any:
    """A sparse matrix as it is; anything else as a dense array of reals, uncopied if it is one."""
    given = on_host(given)
    try:
        array = given if is_sparse(given) else np.asarray(given)
        if array.dtype.kind == "c":
            raise TypeError("it is complex")
        return array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must be a rectangular array of real numbers: {error}") from None


def counted_names(given: Iterable[Any] | None, count: int, kind: str) -> Sequence[Any]:
    """The user's names for an axis of P that has no labels, or else numbers."""
    names = range(count) if given is None else given_names(given, kind)
    if len(names) != count:
        raise ModelError(f"{kind}s= has {len(names)} names, but P has {count} {kind}s.")
    return names


def is_listed(given: Any) -> bool:
    """Whether `given` is a list, a tuple or a one-dimensional array of objects."""
    boxed = isinstance(given, np.ndarray) and given.dtype == object and given.ndim == 1
    return boxed or isinstance(given, list | tuple)


def sparse_rows(matrix: Any) -> GivenRows:
    """The rows along the last axis. Those of a CSR matrix share its memory."""
    if is_sparse(matrix):
        matrix = matrix.tocsr()
        used = slice(matrix.indptr[-1])
        return GivenRows(matrix.indptr, matrix.indices[used], matrix.data[used])
    cube = matrix if matrix.ndim == 3 else matrix[None]
    size = np.count_nonzero(cube)
    row_ptr = np.zeros(cube.shape[0] * cube.shape[1] + 1, np.int64)
    rows = GivenRows(row_ptr, np.empty(size + 1, np.int32), np.empty(size + 1))
    _compress(read_only(cube if cube.dtype.char in "fd" else cube.astype(float)), *rows)
    return GivenRows(row_ptr, rows.targets[:size], rows.probabilities[:size])


@kernel
def _compress(cube: Floats, row_ptr: Ints, targets: Ints, probabilities: Floats) -> None:
    """Each number is written, and kept if it is not 0, so the entries need one place to spare."""
    filled, (count, lines, columns) = 0, cube.shape
    for row in range(count * lines):
        line = cube[row // lines, row % lines]
        for column in range(columns):
            number = line[column]
            targets[unsigned(filled)], probabilities[unsigned(filled)] = column, number
            filled += number != 0
        row_ptr[row + 1] = filled


def transition_rewards(matrix: Any, rows: GivenRows) -> Rewards:
    """The rewards at the entries of `rows`, from a matrix that is shaped like theirs."""
    matrix = matrix.tocsr() if is_sparse(matrix) else matrix

    def at(row: Ints, target: Ints) -> Floats:
        if not len(row):
            return np.empty(0)
        return np.asarray(matrix[*np.unravel_index(row, matrix.shape[:-1]), target], float).ravel()

    per_entry = at(owners(rows.row_ptr), rows.targets)
    empty = np.flatnonzero(np.diff(rows.row_ptr) == 0)
    if not len(empty):
        return Rewards(per_entry=per_entry)
    per_row = np.zeros(len(rows.row_ptr) - 1)  # a forbidden action needs no probabilities
    per_row[empty] = at(empty, np.zeros_like(empty))
    return Rewards(per_row, per_entry)
