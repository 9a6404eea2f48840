"""Gymnasium's spaces: their bounds, and the members of finite ones, as `name_of` names them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from mdpkit.model.observations import MOST_SPELT_OUT, leaves, name_of

_PRACTICALLY_INFINITE = 2**31 - 1


def levels(space: Any) -> list[range] | None:
    """The values that each number in a member takes; None unless they are few and whole."""
    if (inner := _subspaces(space)) is not None:
        found = [levels(part) for part in inner.values()]
        return None if None in found else [level for part in found for level in part or ()]
    if getattr(getattr(space, "dtype", None), "kind", "f") not in "biu" or _is_unbounded(space):
        return None
    if np.prod(space.shape) > MOST_SPELT_OUT:
        return None
    if hasattr(space, "low"):
        first, count = space.low.astype(int), space.high.astype(int) - space.low + 1
    elif hasattr(space, "nvec") or (hasattr(space, "n") and not space.shape):
        first, count = getattr(space, "start", 0), getattr(space, "nvec", None)
        count = space.n if count is None else count
    elif hasattr(space, "n"):  # MultiBinary
        first, count = 0, np.full(space.shape, 2)
    else:
        return None
    return [range(int(low), int(low) + int(n)) for low, n in np.broadcast(first, count)]


def _is_unbounded(space: Any) -> bool:
    sides = [space.low, space.high] if hasattr(space, "low") else 0
    return bool((np.abs(np.array(sides, float)) >= _PRACTICALLY_INFINITE).any())


def box_bounds(space: Any) -> tuple[tuple[float, float], ...]:
    """The bounds as they were typed: 0.07, not its nearest float32."""
    if not hasattr(space, "low"):
        return ()
    low, high = (
        np.ravel(side).astype(str).astype(float).tolist() for side in (space.low, space.high)
    )
    return tuple(zip(low, high, strict=True))


def members(space: Any) -> Sequence[Any]:
    """The name of each member of a space that has `levels`, the last number changing fastest."""
    if (inner := _subspaces(space)) is None:
        parts = levels(space) or []
        if len(space.shape) < 2:
            return tuple(product(*parts)) if space.shape else parts[0]
        return tuple(name_of(np.reshape(numbers, space.shape)) for numbers in product(*parts))
    combined = product(*map(members, inner.values()))
    if not isinstance(space.spaces, Mapping):
        return tuple(combined)
    return tuple(name_of(dict(zip(inner, parts, strict=True))) for parts in combined)


def member(name: Any, space: Any) -> Any:
    """The member with this name, as `step` takes it."""
    return _filled(space, leaves(name))


def _filled(space: Any, numbers: Iterator[Any]) -> Any:
    if (inner := _subspaces(space)) is not None:
        parts = {key: _filled(part, numbers) for key, part in inner.items()}
        return parts if isinstance(space.spaces, Mapping) else tuple(parts.values())
    if not space.shape:
        return next(numbers)
    return np.fromiter(numbers, space.dtype, np.prod(space.shape)).reshape(space.shape)


def _subspaces(space: Any) -> dict[Any, Any] | None:
    """Those of a `Tuple`, or of a `Dict` in the order of its names' fields."""
    inner = getattr(space, "spaces", None)
    if isinstance(inner, Mapping):
        return {key: inner[key] for key in sorted(inner, key=str)}
    return None if inner is None or type(space).__name__ == "OneOf" else dict(enumerate(inner))
