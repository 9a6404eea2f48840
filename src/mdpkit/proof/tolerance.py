"""How far from the truth a value may be, and the one test of whether a certificate is enough."""

from typing import NamedTuple

import numpy as np

from mdpkit.hardware.vectors import Vectors
from mdpkit.model.arrays import Bools, Floats, by_model
from mdpkit.proof.certificate import Bound, Certificate, finite_size
from mdpkit.proof.rounding import SMALLEST

RELATIVE = 1e-12
SMALLEST_PROBABILITY = 1e-300  # that is still right in relative terms
_MARGIN = 0.999  # for the rounding of the tests here


class Tolerance(NamedTuple):
    """A true value v may be missed by max(absolute, relative x |v|)."""

    absolute: float
    relative: float = RELATIVE
    shrinks: bool = True  # whether `absolute` shrinks with the largest finite value, below 1
    proportional: bool = False  # whether even tiny values must be right in relative terms

    @classmethod
    def of_probabilities(cls, tol: float, certainty: float = 1.0) -> "Tolerance":
        """For probabilities, scaled so that 1 becomes `certainty`."""
        return cls(tol * (SMALLEST_PROBABILITY * certainty), max(tol, RELATIVE), False, True)

    def floor(self, largest: float) -> float:
        return self.absolute * (min(1.0, largest) if self.shrinks else 1.0)

    def scaled(self, factor: float) -> "Tolerance":
        return self._replace(absolute=factor * self.absolute, relative=factor * self.relative)

    def allowed(self, values: Floats, vectors: Vectors) -> Bound:
        """An error within this, computed from `values`, is within what the truth allows."""
        return self._allowed(values, vectors.largest(finite_size(values)))

    def _allowed(self, values: Floats, size: float) -> Bound:
        # The true values may be smaller than these, by as much as they are allowed to be off.
        floor = self.floor(size / (1 + max(self.absolute, self.relative)))
        if self.relative * size <= floor:
            return _MARGIN * floor
        sizes = np.where(np.isfinite(values), np.abs(values), 0.0)
        return _MARGIN * np.maximum(floor, self.relative / (1 + self.relative) * sizes)

    def shortfall(self, certificate: Certificate, vectors: Vectors) -> float:
        """The certificate's loss, over what is allowed."""
        allowed = self._allowed(certificate.values, vectors.largest(certificate.size))
        return vectors.largest(certificate.loss / (allowed + SMALLEST))

    def accepts(self, certificate: Certificate, vectors: Vectors) -> bool:
        return self.shortfall(certificate, vectors) <= 1

    def accepts_each(self, certificate: Certificate, count: int) -> Bools:
        """For `count` models of one size, each judged as it would be alone."""
        values, losses = (by_model(each, count) for each in (certificate.values, certificate.loss))
        sizes = np.abs(values).max(axis=0) / (1 + max(self.absolute, self.relative))
        floors = self.absolute * np.minimum(sizes, 1.0)
        allowed = np.maximum(floors, self.relative / (1 + self.relative) * np.abs(values))
        return (losses <= _MARGIN * allowed).all(axis=0)  # type: ignore[no-any-return]

    def spare(self, certificate: Certificate, vectors: Vectors) -> Bound:
        """What an accepted certificate leaves for the choice among ties."""
        allowed = self._allowed(certificate.values, vectors.largest(certificate.size))
        return allowed - certificate.loss
