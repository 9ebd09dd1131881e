"""Generated embeddings that are hard in the ways that real ones are, for the demo and the benchmarks."""

from collections.abc import Iterator

import numpy as np

from fastmetrics.core.arrays import Array, Floats

_BATCH = 4096


def face_like_spectrum(width: int) -> Floats:
    """The variance in each principal direction, shaped like that of EdgeFace's embeddings of LFW.

    There, three eighths of the directions hold nearly all of it. Here the others share 1%.
    """
    used = max(3 * width // 8, 1)
    place = np.arange(used) / used
    variances = np.exp(-1.25 * place) + 0.25 * np.exp(-12 * place)
    tail = np.full(width - used, 0.01 / max(width - used, 1))
    return np.append(0.99 * variances / variances.sum(), tail)


class SyntheticFaces:
    """All vectors share a mean, mates are scattered through the gallery, and many lie in the impostor tail."""

    def __init__(
        self, gallery: int, probes: int, spectrum: Floats, *, mean_length: float = 0.15, non_mated: float = 0
    ) -> None:
        """`spectrum` has the variance in each principal direction. Those lie askew to the axes, as real ones do."""
        self._size = gallery
        self._width = width = len(spectrum)
        shares = spectrum / spectrum.sum()
        random = np.random.default_rng(0)
        rotation, _ = np.linalg.qr(random.standard_normal((width, width)))
        self._mixing = (np.sqrt(shares)[:, None] * rotation).astype(np.float32)
        self._mean = mean_length * rotation.sum(axis=0).astype(np.float32) / np.float32(np.sqrt(width))
        self._normal = random.standard_normal(2**16, np.float32)  # drawing from these is several times faster

        mated = max(round(probes * (1 - non_mated)), 1)
        self._mate_rows, mate_of = np.unique(random.integers(gallery, size=mated), return_inverse=True)
        self._mates = random.standard_normal((len(self._mate_rows), width), np.float32)
        # The best of n impostors lies about sqrt(2 ln n) deviations out; mates spread to either side of that.
        best_impostor = np.sqrt(2 * np.log(gallery + 1) * np.square(shares).sum())
        likeness = np.minimum(best_impostor * random.uniform(0.6, 2, (mated, 1)), 0.99)
        noise = random.standard_normal((probes, width), np.float32)
        noise[:mated] = likeness * self._mates[mate_of] + np.sqrt(1 - likeness**2) * noise[:mated]
        identities = np.append(self._mate_rows[mate_of], gallery + np.arange(probes - mated))
        self.probes: dict[str, Array] = {"identity": identities, "embedding": noise @ self._mixing + self._mean}

    def gallery(self) -> Iterator[dict[str, Array]]:
        """The gallery in batches, each row a person of its own."""
        for start in range(0, self._size, _BATCH):
            rows = np.arange(start, min(start + _BATCH, self._size))
            random = np.random.default_rng([1, start])
            noise: Floats = self._normal.take(random.integers(2**16, size=(len(rows), self._width), dtype=np.uint16))
            here = slice(*np.searchsorted(self._mate_rows, [start, start + _BATCH]))
            noise[self._mate_rows[here] - start] = self._mates[here]
            vectors = noise @ self._mixing
            vectors += self._mean
            yield {"identity": rows, "embedding": vectors}


def tiny_sets() -> Iterator[dict[str, Array]]:
    """A hundred people with three images each, in each usual type."""
    rows = np.arange(300)
    for dtype in (np.float32, np.float64):
        yield {"id": rows, "identity": rows // 3, "embedding": np.random.default_rng(0).random((300, 8)).astype(dtype)}
