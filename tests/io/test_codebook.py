import numpy as np

from fastmetrics.io.arrow import text_array
from fastmetrics.io.codebook import Codebook


def test_agrees_with_a_dict():
    random, codebook, expected = np.random.default_rng(0), Codebook(), {}
    for size in (0, 1, 5, 3000, 2, 20_000):
        keys = [None if n == 3 else "é" * (n % 7) + str(n) * (n % 5) for n in random.integers(size + 1, size=size)]
        array = text_array(["cut off", *keys])[1:]
        assert codebook.find(array).tolist() == [expected.get(key, -1) for key in keys]
        codes = [-1 if key is None else expected.setdefault(key, len(expected)) for key in keys]
        assert codebook.add(array).tolist() == codes
    assert codebook.keys.to_pylist() == list(expected)
