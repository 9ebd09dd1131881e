"""Nearest rows, close pairs, packed bits, groups and MAP@R."""

import faiss
import numpy as np
import torch
from pytorch_metric_learning.evaluation import AccuracyCalculator, FaissKNN

import fastmetrics as fm
from bench.people import people
from bench.test_identification import faces


def test_nearest_100_of_a_million(race):
    gallery, probes = (side["embedding"] for side in faces())
    race(
        lambda: fm.nearest(gallery, probes, k=100)["score"].to_numpy().mean(),
        tolerance=1e-5,
        faiss=lambda: faiss.knn(probes, gallery, 100, faiss.METRIC_INNER_PRODUCT)[0].mean(dtype=float),
    )


def test_nearest_10_beside_identification(cost):
    gallery, probes = faces()
    cost(lambda: fm.evaluate_identification(gallery, probes, rank=[1, 10]), lambda: fm.nearest(gallery, probes, k=10))


def test_close_pairs_of_3530_and_a_million(race):
    gallery, probes = (side["embedding"] for side in faces())
    index = faiss.IndexFlatIP(512)
    index.add(gallery)
    race(
        lambda: len(fm.close_pairs(gallery, against=probes, threshold=0.45)),
        tolerance=3,  # faiss rounds to float32
        faiss=lambda: len(index.range_search(probes, 0.45)[1]),
    )


def test_nearest_10_of_a_million_codes_of_512_bits(race):
    gallery, probes = (np.packbits(side["embedding"] > 0, axis=1) for side in faces())
    index = faiss.IndexBinaryFlat(512)
    index.add(gallery)
    race(
        lambda: fm.nearest(gallery, probes, k=10, similarity="hamming")["score"].to_numpy().sum(),
        faiss=lambda: index.search(probes, 10)[0].sum(),
    )


def test_eight_groups_in_all_pairs_of_100000(cost):
    identity = np.arange(100_000) // 10
    rows = {"identity": identity, "embedding": people(identity, 512, 3), "group": identity % 8}
    cost(lambda: fm.evaluate_all_pairs(rows), lambda: fm.evaluate_all_pairs(rows, by="group"))


MAP_AT_R = """
identity = np.arange(60_000) // 5
rows = {"identity": identity, "embedding": people(identity, 512, 4)}
"""


def test_map_at_r_of_60000(race):
    identity = np.arange(60_000) // 5
    rows = {"identity": identity, "embedding": people(identity, 512, 4)}
    faiss.normalize_L2(rows["embedding"])
    name = "mean_average_precision_at_r"

    def theirs(search):
        calculator = AccuracyCalculator((name,), k="max_bin_count", knn_func=search)
        return calculator.get_accuracy(torch.from_numpy(rows["embedding"]), torch.from_numpy(identity))[name]

    race(
        lambda: fm.evaluate_retrieval(rows, rows, exclude_self=True, rank=1, top_only=True)["map_at_r"],
        tolerance=1e-4,
        pml=lambda: theirs(None),
        pml_faiss=lambda: theirs(FaissKNN()),
    )


def test_memory_of_map_at_r(peak):
    imports = "import numpy as np, fastmetrics as fm; from bench.people import people"
    [figure] = peak(
        imports + MAP_AT_R + "print(fm.evaluate_retrieval(rows, rows, exclude_self=True, top_only=True)['map_at_r'])"
    )
    assert 0 < float(figure) < 1
