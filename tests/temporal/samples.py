"""Seeded segments, rich in ties and in overlaps that lie exactly on a threshold."""

import numpy as np


def dataset(seed, videos=8):
    random = np.random.default_rng(seed)

    def segments(count, videos):
        start, video = random.integers(12, size=count) * 1.0, random.choice(videos, count)
        end = start + random.integers(11, size=count)
        return {
            "video": np.char.add("v", video.astype(str)),
            "label": random.choice(["a", "b", "c"], count),
            "start": start,
            "end": end,
            "site": video % 3,
        }

    truth = segments(6 * videos, np.arange(videos) * 2) | {"ambiguous": random.random(6 * videos) < 0.1}
    return truth, segments(40 * videos, [*np.arange(videos) * 2, 1, 5]) | {"score": random.random(40 * videos).round(1)}
