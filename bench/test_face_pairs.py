"""All pairs, IJB-C and MSMT17 sizes, against NumPy and scikit-learn."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.metrics import roc_curve

import fastmetrics as fm
from bench.baselines import product_and_argsort, product_of_all_pairs
from bench.people import people
from bench.spectra import spectrum

IMPORTS = "import numpy as np, fastmetrics as fm; from bench.people import people"  # for a process of its own


@pytest.mark.parametrize("model", ["edgeface", "flat"])
def test_all_pairs_against_the_bare_product(race, model):
    identities = np.arange(100_000) // 10
    rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(512, 512)))
    mixing = (np.sqrt(spectrum(model))[:, None] * rotation).astype(np.float32)
    faces = {"identity": identities, "embedding": people(identities, 512, 3) @ mixing}

    race(
        lambda: fm.evaluate_all_pairs(faces, far=[1e-4, 1e-6])["embeddings"], numpy=lambda: product_of_all_pairs(faces)
    )


def test_ijb_c(race):
    random = np.random.default_rng(0)
    template = np.sort(np.append(np.arange(23_000), random.integers(23_000, size=469_375 - 23_000)))
    media, weights = template * 8 + random.integers(8, size=len(template)), random.uniform(0.5, 1, len(template))
    vectors = people(template % 3531, 512, 12)
    left, right = np.sort(random.integers(3531, size=15_600_000)), random.integers(3531, 23_000, 15_600_000)
    labels, fars = left == right % 3531, [1e-4, 1e-5]
    images = {"embedding": vectors, "template": template, "media": media, "detector_score": weights}

    def ours():
        report = fm.evaluate_verification({"left": left, "right": right, "label": labels}, embeddings=images, far=fars)
        return [report[f"tar@far={far}"] for far in fars]

    def theirs():
        """Vectorised pooling, and float32 pair products on both cores."""
        shares = (weights / np.bincount(media)[media]).astype(np.float32)
        pooled = np.add.reduceat(vectors * shares[:, None], np.searchsorted(template, np.arange(23_000)))
        pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
        with ThreadPoolExecutor(2) as pool:
            starts = range(0, len(left), 1000)
            scores = list(
                pool.map(lambda i: np.vecdot(pooled[left[i : i + 1000]], pooled[right[i : i + 1000]]), starts)
            )
        fpr, tpr, _ = roc_curve(labels, np.concatenate(scores))
        return [tpr[fpr <= far].max() for far in fars]

    race(ours, tolerance=1e-3, numpy=theirs)


MSMT17 = """
random = np.random.default_rng(0)
gallery, probes = (
    {"identity": (own := random.integers(3060, size=rows)), "camera": random.integers(15, size=rows),
     "embedding": people(own, 768, NOISE, rows)} for rows in (82_161, 11_659))
"""


@pytest.mark.parametrize("noise", [3.5, 6], ids=["mAP 0.81", "mAP 0.37"])
def test_msmt17(race, noise):
    exec(MSMT17, made := {"np": np, "people": people, "NOISE": noise})
    gallery, probes = made["gallery"], made["probes"]

    race(lambda: fm.evaluate_retrieval(gallery, probes)["probes"], numpy=lambda: product_and_argsort(gallery, probes))


@pytest.mark.parametrize("noise", [3.5, 6], ids=["mAP 0.81", "mAP 0.37"])
def test_msmt17_memory(peak, noise):
    setup = f"{IMPORTS}\nNOISE = {noise}{MSMT17}"
    assert peak(f"{setup}print(fm.evaluate_retrieval(gallery, probes))")


def test_all_pairs_of_a_million(peak):
    script = """
identities = np.arange(10**6) // 20
faces = {"identity": identities, "embedding": people(identities, 512, 3)}
print(fm.evaluate_all_pairs(faces, far=[1e-6, 1e-7, 1e-8])["impostors"])"""
    assert peak(IMPORTS + script) == ["499990000000"]
