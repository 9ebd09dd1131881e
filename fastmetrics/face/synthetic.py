"""Generated embeddings that are hard in the ways that real ones are, for the demo and the benchmarks."""

from collections.abc import Iterator

import numpy as np

from fastmetrics.core.arrays import Array, Floats

_BATCH = 4096


class SyntheticFaces:
    """All vectors share a mean, mates are scattered through the gallery, and many lie in the impostor tail."""

    def __init__(self, gallery: int, probes: int, width: int, *, non_mated: float = 0, seed: int = 0) -> None:
        self._size = gallery
        self._width = width
        self._seed = seed
        random = np.random.default_rng([seed, 0])
        self._mean = 0.5 * random.standard_normal(width, np.float32)
        self._normal = random.standard_normal(2**16, np.float32)  # drawing from these is several times faster
        mated = max(round(probes * (1 - non_mated)), 1)
        self._mate_rows, mate_of = np.unique(random.integers(gallery, size=mated), return_inverse=True)
        self._mates = random.standard_normal((len(self._mate_rows), width), np.float32)
        # The best of n impostors lies about sqrt(2 ln n) deviations out; mates spread to either side of that.
        likeness = np.minimum(np.sqrt(2 * np.log(gallery + 1) / width) * random.uniform(0.6, 2, (mated, 1)), 0.99)
        vectors = random.standard_normal((probes, width), np.float32)
        vectors[:mated] = likeness * self._mates[mate_of] + np.sqrt(1 - likeness**2) * vectors[:mated]
        identities = np.append(self._mate_rows[mate_of], gallery + np.arange(probes - mated))
        self.probes: dict[str, Array] = {"identity": identities, "embedding": vectors + self._mean}

    def gallery(self) -> Iterator[dict[str, Array]]:
        """The gallery in batches, each row a person of its own."""
        for start in range(0, self._size, _BATCH):
            rows = np.arange(start, min(start + _BATCH, self._size))
            random = np.random.default_rng([self._seed, 1, start])
            vectors: Floats = self._normal.take(random.integers(2**16, size=(len(rows), self._width), dtype=np.uint16))
            here = slice(*np.searchsorted(self._mate_rows, [start, start + _BATCH]))
            vectors[self._mate_rows[here] - start] = self._mates[here]
            vectors += self._mean
            yield {"identity": rows, "embedding": vectors}


def tiny_sets() -> Iterator[dict[str, Array]]:
    """A hundred people with three images each, in each usual type."""
    rows = np.arange(300)
    for dtype in (np.float32, np.float64):
        yield {"id": rows, "identity": rows // 3, "embedding": np.random.default_rng(0).random((300, 8)).astype(dtype)}
