"""Seeded embeddings that are hard for a screen."""

import numpy as np

KINDS = ["normal", "duplicates", "near-duplicates", "heavy tails", "shared dimensions", "lattice", "scales", "sorted"]


def embeddings(kind, random, count, width):
    vectors = random.normal(size=(count, width))
    if kind in ("duplicates", "near-duplicates"):
        vectors = vectors[random.integers(count // 20 + 1, size=count)]
        vectors *= 1 + (kind != "duplicates") * 1e-7 * random.normal(size=vectors.shape)
    elif kind == "heavy tails":
        vectors = random.standard_t(1.2, size=vectors.shape).clip(-6e4, 6e4)
    elif kind == "shared dimensions":
        vectors[:, : width // 16 + 1] += 300
    elif kind == "lattice":  # many different pairs with exactly equal scores
        vectors = random.choice([-1.0, 1.0], size=vectors.shape)
    elif kind == "scales":
        vectors *= 10.0 ** random.uniform(-3, 3, (count, 1))
    elif kind == "sorted":  # each row is a little more like the last ones, which become the probes
        vectors = 0.05 * vectors + np.linspace(-3 * vectors[0], 3 * vectors[1], count)
    return vectors


def faces(seed=0, kind="normal", gallery=1500, probes=70, width=24, dtype=np.float32):
    """A gallery with repeated and null identities, and probes of which some have no mate."""
    random = np.random.default_rng(seed)
    vectors = embeddings(kind, random, gallery + probes, width)
    people = [None if random.random() < 0.2 else f"p{random.integers(gallery // 3 + 1)}" for _ in range(gallery)]
    people[0] = "p0"
    mates = [0, *random.integers(gallery, size=probes - 1)]
    for probe, mate in enumerate(mates):
        if probe % 3:
            vectors[gallery + probe] += random.uniform(0, 1.5) * vectors[mate] * (kind not in ("lattice", "duplicates"))
    vectors = vectors.clip(-6e4, 6e4).astype(dtype)
    sought = [people[mate] or f"stranger{mate}" for mate in mates]
    return (
        {"identity": people, "embedding": vectors[:gallery]},
        {"identity": sought, "embedding": vectors[gallery:], "site": random.choice(["eu", "us"], probes)},
    )
