import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torchmetrics
from torchmetrics.detection import MeanAveragePrecision

import fastmetrics as fm
from fastmetrics import compat
from tests.torch import ranks

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"class_metrics": True, "extended_summary": True},
        {"average": "micro", "class_metrics": True, "box_format": "cxcywh"},
        {"iou_thresholds": [0.3, 0.75], "rec_thresholds": [0.2, 0.6], "max_detection_thresholds": [2, 3, 100]},
        {"iou_type": "segm", "extended_summary": True},
        {"iou_type": ("bbox", "segm"), "class_metrics": True},
    ],
)
def test_mean_average_precision(options):
    samples = list(ranks.images(30, with_masks=True))
    if options.get("iou_type") == "segm":  # torchmetrics leaves out the images that have no object
        samples = [sample for sample in samples if len(sample[1]["labels"])]
    ours, theirs = compat.MeanAveragePrecision(**options), MeanAveragePrecision(**options)
    for part in (samples[:10], samples[10:]):
        outputs, targets = map(list, zip(*part, strict=True))
        torch.testing.assert_close(ours(outputs, targets), theirs(outputs, targets), rtol=0, atol=1e-7)
    torch.testing.assert_close(ours.compute(), theirs.compute(), rtol=0, atol=1e-7)


def test_a_metric_in_a_collection():
    metrics = torchmetrics.MetricCollection({"a": compat.Metric(fm.ClassificationEvaluator())}).clone().to("cpu")
    scores = torch.tensor([0.1, 0.4, 0.35, 0.8], dtype=torch.bfloat16, requires_grad=True)
    assert metrics(scores[:2], torch.tensor([0, 1]))["auc"] == 1
    metrics.update(scores[2:], torch.tensor([1, 0]))
    assert metrics.compute()["auc"] == 0.5
    metrics.reset()
    metrics.update(scores[:2], torch.tensor([1, 0]))
    assert metrics.compute()["rows"] == 2


def test_three_padded_ranks_equal_one_process(python, tmp_path):
    def run(rank):
        return json.loads(
            python("-m", "tests.torch.ranks", rank, 3, tmp_path / "store", GLOO_SOCKET_IFNAME="lo").stdout
        )

    expected = ranks.figures(0, 1)
    with ThreadPoolExecutor(3) as pool:
        for results in pool.map(run, range(3)):
            for own, whole in zip(results, expected, strict=True):
                assert own == {name: pytest.approx(value, nan_ok=True) for name, value in whole.items()}
