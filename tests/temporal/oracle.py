"""The temporal protocols, naively. Rows are dicts. Nothing here imports fastmetrics."""

import numpy as np


def shared(a, b):
    return max(min(a["end"], b["end"]) - max(a["start"], b["start"]), 0) * (a["video"] == b["video"])


def tiou(a, b):
    return shared(a, b) and shared(a, b) / (a["end"] - a["start"] + b["end"] - b["start"] - shared(a, b))


def activitynet(objects, predictions, _, threshold):
    free, hits = list(range(len(objects))), []
    for prediction in sorted(predictions, key=lambda row: -row["score"]):
        best = max(reversed(free), key=lambda i: tiou(prediction, objects[i]), default=None)
        hits.append(best is not None and tiou(prediction, objects[best]) >= threshold)
        free = [i for i in free if not (hits[-1] and i == best)]
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return sum(precision[i:].max() for i in np.flatnonzero(hits)) / len(objects)


def thumos14(objects, predictions, spans, threshold):
    ranked, taken = sorted(predictions, key=lambda row: (-row["score"], row["video"])), set()
    for found in objects:
        best = max((i for i in range(len(ranked)) if i not in taken), key=lambda i: tiou(ranked[i], found))
        taken |= {best} if tiou(ranked[best], found) > threshold else set()
    hits = [i in taken for i, row in enumerate(ranked) if i in taken or not any(shared(row, span) for span in spans)]
    return sum(sum(hits[: i + 1]) / (i + 1) for i in np.flatnonzero(hits)) / len(objects)


def recall_curve(objects, proposals, most, threshold):
    """(average number, each object's recall) at the hundred points."""
    videos = {found["video"] for found in objects}
    ranked = {v: sorted((p for p in proposals if p["video"] == v), key=lambda row: -row["score"]) for v in videos}
    kept = {v: own[: int(len(own) * (most * len(videos) / len(proposals)))] for v, own in ranked.items()}
    total = sum(map(len, kept.values()))
    for j in range(1, 101):
        share = j / 100 * (most * len(videos) / total)
        used = {v: own[: int(len(own) * share)] for v, own in kept.items()}
        yield share * total / len(videos), [any(tiou(p, o) >= threshold for p in used[o["video"]]) for o in objects]
