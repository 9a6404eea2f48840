"""Many backups in one compiled call. Listed rows count as shared ones that have no stages."""

import numpy as np

from mdpkit.model import shared_kernels
from mdpkit.model.arrays import Floats, Ints, frozen, read_only
from mdpkit.model.sharing import Space, Sparse
from mdpkit.operators.protocol import Affine, Images


def repeated_backups(
    operator: Affine,
    space: Space,
    picks: Sparse,
    start: tuple[Floats, Ints],
    margin: float,
    count: int,
) -> Images:
    shape = count + 1, len(start[0])
    values, policies = np.empty(shape), np.empty(shape, np.int32)
    (values[0], policies[0]), extremes = start, np.empty((2, space.parts, count))
    ahead = picks.arrays, operator.rewards, operator.discount, space.post
    given = read_only(operator.pairs.state_ptr), ahead, margin
    space.run(shared_kernels.backups, *given, values, policies, extremes)
    changes, sizes = extremes.max(axis=1)
    return Images(frozen(values[1:]), frozen(policies[1:]), changes, float(sizes.max()))
