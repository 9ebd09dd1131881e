"""Inputs of awkward shapes. `python -m tests.memory_jobs NAME SCALE` prints one's peak memory and time as JSON.

Each job gives the function to call. Its input is made beforehand or as it streams, and does not count.
"""

import json
import re
import sys
import time
from pathlib import Path

import numpy as np

import fastmetrics as fm

MEMORY = "100MB"
RANDOM = np.random.default_rng(0)


def vectors(count):
    return RANDOM.standard_normal((count, 32), np.float32)


def retrieval_of_ten_identities(scale):
    gallery, probes = (
        {"identity": np.arange(count) % 10, "embedding": vectors(count)} for count in (50_000, int(4000 * scale))
    )
    return lambda: fm.evaluate_retrieval(gallery, probes, memory=MEMORY)


def all_pairs_of_equal_vectors(scale):
    count = int(15_000 * scale**0.5)
    faces = {"identity": np.arange(count) // 5, "embedding": np.repeat(vectors(1), count, axis=0)}
    return lambda: fm.evaluate_all_pairs(faces, memory=MEMORY)


def all_pairs_of_ten_identities(scale):
    count = int(15_000 * scale**0.5)
    faces = {"identity": np.arange(count) % 10, "embedding": vectors(count)}
    return lambda: fm.evaluate_all_pairs(faces, memory=MEMORY)


def identification_of_equal_vectors(scale):
    gallery, probes = (
        {"identity": np.arange(count), "embedding": np.repeat(np.ones((1, 32), np.float32), count, axis=0)}
        for count in (int(100_000 * scale), 1000)
    )
    return lambda: fm.evaluate_identification(gallery, probes, memory=MEMORY)


def identification_of_many_probes(scale):
    gallery, probes = (
        {"identity": np.arange(count) % 50_000, "embedding": vectors(count)} for count in (50_000, int(100_000 * scale))
    )
    return lambda: fm.evaluate_identification(gallery, probes, memory=MEMORY)


def _boxes(count, images, classes):
    box = RANDOM.random((count, 4), np.float32) * 100
    return {"image_id": np.arange(count) % images, "category_id": np.arange(count) % classes, "bbox": box}


def detection_of_many_classes(scale):
    truth = _boxes(count := int(20_000 * scale), 1000, count)
    return lambda: fm.evaluate_detection(truth, truth | {"score": np.ones(count)}, box_format="xywh", memory=MEMORY)


def detection_of_one_class(scale):
    truth = _boxes(50_000, images := int(100_000 * scale) + 1, 1)
    listed = {"image_id": np.arange(images)}

    def predictions():
        for _ in range(100):
            yield _boxes(images, images, 1) | {"score": RANDOM.random(images, np.float32)}

    return lambda: fm.evaluate_detection(truth, predictions(), images=listed, box_format="xywh", memory=MEMORY)


def _scored(count, **groups):
    for start in range(0, count, 100_000):
        size = min(100_000, count - start)
        rows = {"label": RANDOM.integers(2, size=size), "score": RANDOM.random(size, np.float32)}
        yield rows | {name: RANDOM.integers(distinct, size=size) for name, distinct in groups.items()}


def auc_of_many_groups(scale):
    count = int(10_000_000 * scale)
    return lambda: fm.evaluate_classification(_scored(count, user=count // 5), group="user", memory=MEMORY)


def auc_of_many_slices(scale):
    count = int(2_000_000 * scale)
    return lambda: fm.evaluate_classification(_scored(count, user=count // 20), by="user", memory=MEMORY)


def auc_by_a_measurement(scale):
    count = int(2_000_000 * scale)
    rows = (own | {"blur": own["score"][::-1].copy()} for own in _scored(count))
    return lambda: fm.evaluate_classification(rows, by="blur", memory=MEMORY)


def classification_of_many_classes(scale):
    classes = int(10_000 * scale) + 2

    def rows():
        for _ in range(50):
            yield {"label": RANDOM.integers(classes, size=100), "score": RANDOM.random((100, classes), np.float32)}

    return lambda: fm.evaluate_classification(rows(), memory=MEMORY)


JOBS = {
    job.__name__: job
    for job in (
        retrieval_of_ten_identities,
        all_pairs_of_equal_vectors,
        all_pairs_of_ten_identities,
        identification_of_equal_vectors,
        identification_of_many_probes,
        detection_of_many_classes,
        detection_of_one_class,
        auc_of_many_groups,
        auc_of_many_slices,
        auc_by_a_measurement,
        classification_of_many_classes,
    )
}


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def measure(name, scale):
    """A small run comes first, so that libraries and kernels are loaded."""
    JOBS[name](0.002)()
    run = JOBS[name](scale)
    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    before, started = megabytes("VmRSS"), time.perf_counter()
    run()
    return {
        "before": round(before),
        "rise": round(megabytes("VmHWM") - before),
        "seconds": time.perf_counter() - started,
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], float(sys.argv[2]))))
