"""VOC's evaluation, naively. Nothing here imports fastmetrics."""

from fractions import Fraction


def pixel_iou(a, b):
    width, height = (min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i]) + 1 for i in (0, 1))
    shared = max(width, 0) * max(height, 0)
    return shared / ((a[2] + 1) * (a[3] + 1) + (b[2] + 1) * (b[3] + 1) - shared)


def voc_outcomes(objects, results, threshold):
    """(score, whether a hit) for each detection of one class that counts, best first; and the objects that count."""
    outcomes, taken = [], set()
    for result in sorted(results, key=lambda result: -result["score"]):
        near = [found for found in objects if found["image_id"] == result["image_id"]]
        best = max(near, key=lambda found: pixel_iou(result["bbox"], found["bbox"]), default=None)
        if best is None or pixel_iou(result["bbox"], best["bbox"]) < threshold:
            outcomes.append((result["score"], False))
        elif not (best["difficult"] or best["iscrowd"]):
            outcomes.append((result["score"], best["id"] not in taken))
            taken.add(best["id"])
    return outcomes, sum(not (found["difficult"] or found["iscrowd"]) for found in objects)


def average_precision(hits, objects, recalls):
    points = [(Fraction(sum(hits[:n]), objects), sum(hits[:n]) / n) for n in range(1, len(hits) + 1)]
    return sum(max([p for r, p in points if r >= recall], default=0) for recall in recalls) / len(recalls)
