"""`python -m tests.torch.ranks RANK WORLD FILE` prints what one rank of a gloo job computes."""

import json
import sys

import torch
from torch.utils.data import DataLoader, DistributedSampler

import fastmetrics as fm
from fastmetrics import compat


def images(count, *, with_masks=False):
    """Predictions and targets, as torchvision's models and data sets give them."""
    torch.manual_seed(0)
    for number in range(count):
        corner, size = torch.rand(number % 5, 2) * 60, torch.rand(number % 5, 2) * 120 + 2
        target = {"boxes": torch.hstack([corner, corner + size]), "labels": torch.randint(3, (len(size),))}
        boxes = torch.vstack([target["boxes"].repeat(3, 1), torch.tensor([[1.0, 2, 50, 60]])])
        boxes[:, 2:] += torch.rand(len(boxes), 2) * 25
        output = {"boxes": boxes, "labels": torch.randint(4, (len(boxes),)), "scores": torch.rand(len(boxes))}
        for arrays in (output, target) if with_masks else ():
            arrays["masks"] = torch.zeros(len(arrays["boxes"]), 150, 150, dtype=torch.bool)
            for plane, (left, top, right, bottom) in zip(arrays["masks"], arrays["boxes"].int(), strict=True):
                plane[top:bottom, left : (left + right) // 2] = True
        yield output, target | {"image_id": torch.tensor([number]), "iscrowd": (torch.rand(len(size)) < 0.1).int()}


def figures(rank, world):
    def batches(samples, **options):
        return DataLoader(samples, 2, sampler=DistributedSampler(samples, world, rank), **options)

    auc = compat.Metric(fm.ClassificationEvaluator())
    for rows in batches([{"id": i, "label": i % 2, "score": i * 7 % 10 / 10} for i in range(10)]):
        auc.update(rows["score"], rows["label"], id=rows["id"])

    unpadded = fm.ClassificationEvaluator()
    for i in range(rank, 10, world):
        unpadded.update({"label": [i % 2], "score": [i * 7 % 10 / 10]})

    samples = list(images(13))
    mean_ap, loop = compat.MeanAveragePrecision(), compat.Metric(fm.DetectionLoop(box_format="xyxy"))
    fixed = compat.Metric(fm.DetectionEvaluator([target for _, target in samples], box_format="xyxy"))
    for outputs, targets in batches(samples, collate_fn=lambda pairs: list(zip(*pairs, strict=True))):
        mean_ap.update(outputs, targets)
        loop.update(outputs, targets)
        fixed.update({target["image_id"].item(): output for output, target in zip(outputs, targets, strict=True)})
    results = [metric.compute() for metric in (auc, mean_ap, loop, fixed)]
    return [
        dict(compat.gather(unpadded).compute()),
        *({key: own.tolist() for key, own in one.items()} for one in results),
    ]


if __name__ == "__main__":
    rank, world = map(int, sys.argv[1:3])
    torch.distributed.init_process_group("gloo", f"file://{sys.argv[3]}", rank=rank, world_size=world)
    print(json.dumps(figures(rank, world)))
    torch.distributed.destroy_process_group()
