"""Embeddings of people with several images each. It imports little, so that it does not weigh on a peak of memory."""

import numpy as np


def people(identities, width, noise, seed=0):
    centres = np.random.default_rng(0).standard_normal((identities.max() + 1, width), np.float32) + np.float32(0.3)
    random, vectors = np.random.default_rng(seed + 1), np.empty((len(identities), width), np.float32)
    for start in range(0, len(identities), 4096):
        own = centres[identities[start : start + 4096]]
        own += random.standard_normal(own.shape, np.float32) * random.uniform(0.5, noise, (len(own), 1))
        vectors[start : start + 4096] = own / np.linalg.norm(own, axis=1, keepdims=True)
    return vectors
