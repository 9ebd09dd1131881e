"""The coordinates in which every screen sees its vectors."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.search.exact import COSINE, EUCLIDEAN, NORM_RANGE

ROUNDING = 2.0**-20  # covers every float32 rounding in one evaluation of the bound


class Frame(NamedTuple):
    """A vector v is seen as v / unit − centre, the unit being ‖v‖ for cosine.

    The centre is the probes' mean: what all vectors share would only widen the bound.
    """

    similarity: int
    unit: float  # a power of two
    centre: Floats
    centre_norm: float
    slack: float  # covers every float64 rounding, relative to a squared norm

    def screen_cuts(self, cuts: Floats, offsets: Floats) -> Floats:
        """What a pair's bound must reach for its exact score to be able to reach `cuts`.

        `offsets` are the probes' own shares of a score. Both may be tensors. The result is safe to round to float32.
        """
        with np.errstate(over="ignore"):
            if self.similarity == EUCLIDEAN:
                cuts = -((cuts / self.unit) ** 2) / 2
            else:
                cuts = (cuts if self.similarity == COSINE else cuts / self.unit**2) - self.centre_norm**2
            cuts = (cuts - offsets).clip(max=1e38)
            return cuts - ROUNDING * abs(cuts)


def _unit(norms: Floats) -> float:
    return float(np.ldexp(1.0, np.frexp(max(norms.max(), NORM_RANGE[0]))[1]))


def mean_weights(norms: Floats, similarity: int, sample: slice = slice(None)) -> Floats:
    """The weights under which a `sample` of the probes sums to its mean in the frame."""
    units = norms[sample] if similarity == COSINE else np.full_like(norms[sample], _unit(norms))
    return 1 / units / len(units)


def frame_around(centre: Floats, norms: Floats, similarity: int) -> Frame:
    """The frame of the probes that have these `norms`."""
    return Frame(similarity, _unit(norms), centre, float(np.linalg.norm(centre)), (len(centre) + 32) * 2.0**-50)
