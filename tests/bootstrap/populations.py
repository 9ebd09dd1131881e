"""Populations that can be sampled again and again. Each gives the report of one model on so many units."""

import numpy as np

import fastmetrics as fm
from fastmetrics.core.figures import qualified


def boxes(random, images, shares=(0.5, 0.3, 0.2), difficulty=1.0):
    """Truth and predictions. An image's own difficulty ties its objects together."""
    image = np.repeat(np.arange(images), 1 + random.poisson(2, images))
    label = random.choice(len(shares), len(image), p=np.divide(shares, np.sum(shares)))
    corner = np.stack([np.arange(len(image)) % 20 * 200.0, np.zeros(len(image))], axis=1)
    truth = {"image_id": image, "category_id": label, "bbox": np.hstack([corner, np.full((len(image), 2), 100.0)])}
    return truth, detections(random, truth, difficulty * random.uniform(0.5, 1.5, images))


def detections(random, truth, difficulty):
    """One near each object, and one far from it."""
    count = len(truth["image_id"])
    error = random.normal(size=(count, 4)) * 8 * difficulty[truth["image_id"], None]
    score = np.append(random.normal(1.5, 1, count) - np.abs(error).mean(axis=1) / 10, random.normal(-0.5, 1, count))
    both = {name: np.concatenate([column, column]) for name, column in truth.items()}
    return both | {"bbox": np.vstack([truth["bbox"] + error, truth["bbox"] + [0, 500, 0, 0]]), "score": score}


def detection(random, count, **options):
    return fm.evaluate_detection(*boxes(random, count), box_format="xywh", **options)


def rare_classes(random, count, **options):
    """At 300 images, half of the twenty classes expect fewer than twenty objects, and the rarest about nine."""
    return fm.evaluate_detection(*boxes(random, count, 1 / np.arange(1, 21) ** 1.1), box_format="xywh", **options)


def segments(random, count):
    sides = boxes(random, count)
    return [
        {"video": own["image_id"], "label": own["category_id"], "start": start, "end": start + own["bbox"][:, 2]}
        | ({"score": own["score"]} if "score" in own else {})
        for own in sides
        for start in [100 + own["bbox"][:, 0] + 10 * own["bbox"][:, 1].round(-2)]
    ]


def temporal(random, count, **options):
    return fm.evaluate_temporal(*segments(random, count), **options)


def proposals(random, count, **options):
    return fm.evaluate_proposals(*segments(random, count), max_proposals=4, **options)


def faces(random, count, images=3, width=16):
    """A person's images share a centre and a level of noise."""
    person = np.repeat(np.arange(count), images)
    noise = random.uniform(0.2, 0.9, (count, 1))[person] * random.normal(size=(len(person), width))
    return {"identity": person, "embedding": random.normal(size=(count, width))[person] + noise}


_ENROLLED = np.random.default_rng(0).normal(size=(4000, 16))


def _search(random, count):
    """The gallery is fixed, and the people who are sought are sampled."""
    person = np.repeat(random.integers(len(_ENROLLED), size=count), 2)
    noise = np.repeat(random.uniform(0.3, 1.2, (count, 1)), 2, axis=0) * random.normal(size=(2 * count, 16))
    gallery = {"identity": np.arange(len(_ENROLLED)), "embedding": _ENROLLED}
    return gallery, {"identity": person, "embedding": _ENROLLED[person] + noise}


def identification(random, count, **options):
    return fm.evaluate_identification(*_search(random, count), **options)


def retrieval(random, count, **options):
    return fm.evaluate_retrieval(*_search(random, count), **options)


def all_pairs(random, count, **options):
    """210 people have 197,505 impostor pairs, so this FAR allows 19 of them."""
    return fm.evaluate_all_pairs(faces(random, min(count, 12_000)), far=1e-4, **{"bootstrap": 0} | options)


def _scores(random, count, share):
    label = random.random(count) < share
    return {"label": label, "score": 2.5 * label + random.normal(size=count)}


def verification(random, count, **options):
    """Of 2,500 pairs about 2,000 are impostors, so this FAR allows 20."""
    return fm.evaluate_verification(_scores(random, count, 0.2), far=0.01, **options)


def classification(random, count, **options):
    return fm.evaluate_classification(_scores(random, count, 0.3), **options)


def many_classes(random, count, **options):
    shares = 1 / np.arange(1, 11) ** 1.5
    label = random.choice(10, count, p=shares / shares.sum())
    prediction = np.where(random.random(count) < 0.7, label, random.permutation(label))
    return fm.evaluate_classification({"label": label, "prediction": prediction}, classes=range(10), **options)


def quality(random, count, **options):
    x, noise = random.normal(size=(2, count))
    return fm.evaluate_quality({"mos": np.tanh(x) + noise / 3, "prediction": x}, mapping="none", **options)


# The population, the units in a sample, and the figures whose intervals are checked.
SIMULATIONS = [
    (identification, 200, ["rank@1"]),
    (verification, 2500, ["eer", "tar@far=0.01"]),
    (all_pairs, 210, ["tar@far=0.0001"]),
    (retrieval, 200, ["rank@1", "map"]),
    (classification, 500, ["auc", "ap"]),
    (many_classes, 800, ["accuracy", "f1_macro"]),
    (detection, 200, ["map", "map@0.5"]),
    (rare_classes, 300, ["map", "map[class=19]"]),
    (temporal, 200, ["map"]),
    (proposals, 200, ["auc"]),
    (quality, 150, ["srocc"]),
]


def coverage(population, count, selectors, trials, replicates):
    """For each figure, the share of its 95% intervals that hold its value in a far larger sample."""
    whole = population(np.random.default_rng(0), 500 * count)
    held = {key: [] for key in selectors}
    for trial in range(trials):
        report = population(np.random.default_rng([2, trial]), count, bootstrap=replicates, seed=trial, threads=1)
        for key in selectors:
            if key in report and not np.isnan(low := report[qualified(key, "low")]):
                held[key].append(low <= whole[key] <= report[qualified(key, "high")])
    return {key: float(np.mean(own)) for key, own in held.items()}


def false_alarms(trials, replicates):
    """The share of trials in which the second of two equal detectors is found worse at 95%."""
    alarms = 0
    for trial in range(trials):
        random = np.random.default_rng([3, trial])
        truth, _ = boxes(random, 200)
        difficulty = random.uniform(0.5, 1.5, 200)
        old, new = (
            fm.evaluate_detection(truth, detections(random, truth, difficulty), box_format="xywh", bootstrap=replicates)
            for _ in range(2)
        )
        change = fm.compare(old, new)
        alarms += change["map"] < 0 and change["map_p"] < 0.05
    return alarms / trials
