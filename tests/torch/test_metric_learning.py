import pytest
import torch
from pytorch_metric_learning.distances import CosineSimilarity
from pytorch_metric_learning.evaluation import AccuracyCalculator, CustomKNN

import fastmetrics as fm
from tests.face.test_release_figures import people

NAMES = {
    "precision_at_1": "rank@1",
    "r_precision": "r_precision",
    "mean_average_precision_at_r": "map_at_r",
    "mean_reciprocal_rank": "mrr",
    "mean_average_precision": "map",
}


def test_retrieval_equals_pytorch_metric_learning():
    faces = people(600)
    calculator = AccuracyCalculator(tuple(NAMES), knn_func=CustomKNN(CosineSimilarity()))
    expected = calculator.get_accuracy(torch.tensor(faces["embedding"]).double(), torch.tensor(faces["identity"]))
    report = fm.evaluate_retrieval(faces, faces, exclude_self=True)
    assert {theirs: report[ours] for theirs, ours in NAMES.items()} == pytest.approx(expected, abs=1e-6)
