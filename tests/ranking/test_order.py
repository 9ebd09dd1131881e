import numpy as np
import pytest

from fastmetrics.ranking.order import sort_in_place, stable_order

SHAPES = {
    "normal": lambda random, n: random.normal(size=n),
    "float32": lambda random, n: random.normal(size=n).astype(np.float32),
    "ties and zeros": lambda random, n: random.choice([-0.0, 0.0, 1, -np.inf, np.inf, 5e-324], n),
    "last bits": lambda random, n: random.choice([-1e300, 1, 7], n) * (1 + random.integers(5000, size=n) * 2.0**-52),
    "close pairs": lambda random, n: random.normal(size=n // 3 + 1).repeat(3)[:n] * (1 + 1e-15 * random.normal(size=n)),
    "int64 extremes": lambda random, n: random.choice([-(2**63), 0, 2**63 - 100], n) + random.integers(99, size=n),
    "int32": lambda random, n: random.integers(-50, 50, n, np.int32),
    "constant": lambda random, n: np.ones(n),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [0, 1, 256, 5000, 300_000])
def test_agrees_with_numpy(shape, size):
    values = SHAPES[shape](np.random.default_rng(size), size)
    expected = np.argsort(values, kind="stable")
    np.testing.assert_array_equal(stable_order(values, 3), expected)
    ordered = values[expected]
    sort_in_place([values, values[:0]], 3)
    np.testing.assert_array_equal(values, ordered)
