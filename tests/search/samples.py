"""Probes and galleries that attack the bound."""

import numpy as np


def tight(seed, probe_levels, row_levels=127):
    """Each vector's rounding error points exactly along its partner, so that no slack is left."""
    random = np.random.default_rng(seed)
    width = int(random.choice([4, 33, 512, 2049]))
    signs = random.choice([-1.0, 1.0], (20, width))
    shortfall = random.choice([0.5 - 1e-5, 0.49, 1e-6, 0], (20, 1))
    probes, gallery = signs * (probe_levels - 1 + shortfall), signs * (row_levels - 1 + shortfall[::-1])
    probes[:, 0], gallery[:, 0] = probe_levels, row_levels
    scale = 2.0 ** random.integers(-20, 20) * random.choice([1, 1.37])
    return np.vstack([probes, -probes]) * scale, np.vstack([gallery, -gallery]) * scale


def extreme(seed):
    """Lengths and a shared offset from 1e-80 to 1e90."""
    random = np.random.default_rng(seed)
    shared = random.normal(size=9) * 10.0 ** random.choice([-30, 0, 7, 14])
    return [
        (random.normal(size=(count, 9)) + shared) * 10.0 ** (random.choice([-60, -20, 0, 0, 20, 60]) + spread)
        for count in (13, 70)
        for spread in [random.uniform(-20, 20, (count, 1)) * (seed % 2)]
    ]


def of_rank(random, count, width, rank):
    """Vectors within one random subspace."""
    return random.normal(size=(count, rank)) @ np.linalg.qr(random.normal(size=(width, rank)))[0].T


def unlike(seed):
    """Probes whose principal directions say little about the gallery."""
    random = np.random.default_rng(seed)
    width = int(random.choice([24, 67, 200]))
    own, elsewhere = (of_rank(random, 110, width, random.integers(1, width // 2)) for _ in range(2))
    everywhere = random.normal(size=(110, width))
    return [
        (own[:40], everywhere),
        (own[:40], np.vstack([own[40:], elsewhere])),
        (everywhere[:3], everywhere),  # fewer probes than directions
    ][seed % 3]


def lopsided(seed):
    """All of each vector's length lies in the dimensions that share one 16-bit sum, and pairs are parallel."""
    random = np.random.default_rng(seed)
    width = int(random.choice([8, 128, 130, 512]))
    used = random.choice([1, 2, 3, 16, 64], (30, 1))
    half = np.arange(width) // 2 % 2 == seed % 2
    vectors = random.choice([-1.0, 1.0], (30, width)) * (half & (half.cumsum() <= used))
    return [np.vstack([vectors, -vectors])] * 2
