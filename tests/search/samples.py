"""Probes and galleries that attack the bound."""

import numpy as np


def tight(seed, probe_levels):
    """Each vector's rounding error points exactly along its partner, so that no slack is left."""
    random = np.random.default_rng(seed)
    width = int(random.choice([4, 33, 512, 2049]))
    signs = random.choice([-1.0, 1.0], (20, width))
    shortfall = random.choice([0.5 - 1e-5, 0.49, 1e-6, 0], (20, 1))
    probes, gallery = signs * (probe_levels - 1 + shortfall), signs * (126 + shortfall[::-1])
    probes[:, 0], gallery[:, 0] = probe_levels, 127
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
