"""The coordinates in which every screen sees its vectors."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Floats, Ints, aligned
from fastmetrics.core.kernel import helper, kernel, reordering_helper
from fastmetrics.search.exact import COSINE, EUCLIDEAN, NORM_RANGE, Vectors

ROUNDING = 2.0**-20  # covers every float32 rounding in one evaluation of the bound
TINY = 2.0**-40  # covers underflow; vectors in the frame are about 1 long
HUGE = 2.0**40  # a longer vector could overflow float32, so its pairs all pass
SCALE, ERROR, NORM, OFFSET = range(4)  # a vector's terms in the bound; a probe has its cut in place of an offset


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


@reordering_helper
def _shift(vector: Floats, factor: float, centre: Floats, out: Floats) -> tuple[float, float]:
    square = along = 0.0
    for j in range(len(vector)):
        value = vector[j] * factor - centre[j]
        square += value * value
        along += value * centre[j]
        out[j] = value
    return square, along


@helper
def enter(frame: Frame, vector: Floats, length: float, centred: Floats) -> tuple[float, float]:
    """Write `vector` in the frame. Returns its norm there, and its offset: its own share of each score."""
    unit = length if frame.similarity == COSINE else frame.unit
    square, along = _shift(vector, 1 / unit, frame.centre, centred)
    norm = np.sqrt(square)
    if not norm < HUGE:
        for j in range(len(centred)):
            centred[j] = 0
        return 0.0, np.inf
    share = -square / 2 if frame.similarity == EUCLIDEAN else along
    reach = norm if frame.similarity == EUCLIDEAN else norm + frame.centre_norm
    return norm + TINY, share + frame.slack * reach * reach + TINY * TINY


@kernel
def _enter_rows(frame: Frame, vectors: Vectors, rows: Ints, centred: "Centred") -> None:
    for i in range(len(rows)):
        norm, offset = enter(frame, vectors.values[rows[i]], vectors.norms[rows[i]], centred.values[i])
        centred.norms[i] = norm
        centred.offsets[i] = offset


class Centred(NamedTuple):
    """Vectors in a frame."""

    values: Floats  # float32
    norms: Floats
    offsets: Floats

    @classmethod
    def of(cls, frame: Frame, vectors: Vectors, rows: Ints) -> "Centred":
        centred = cls(np.empty((len(rows), len(frame.centre)), np.float32), np.empty(len(rows)), np.empty(len(rows)))
        _enter_rows(frame, vectors, rows, centred)
        return centred


class CentredProbes:
    """The probes, in their own frame."""

    def __init__(self, vectors: Vectors, similarity: int) -> None:
        count, width = vectors.values.shape
        weights = mean_weights(vectors.norms, similarity)
        centre = np.einsum("i,ij->j", weights, vectors.values, out=aligned(np.float64, width))
        self.frame = frame_around(centre, vectors.norms, similarity)
        self.values, self.norms, self.offsets = Centred.of(self.frame, vectors, np.arange(count))

    def screen_cuts(self, cuts: Floats, probes: Ints | slice = slice(None)) -> Floats:
        with np.errstate(over="ignore"):
            return self.frame.screen_cuts(cuts, self.offsets[probes]).astype(np.float32)
