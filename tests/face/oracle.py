"""Naive twins of the face tasks. Nothing here imports fastmetrics."""

from fractions import Fraction

import numpy as np


def lane_sum(terms):
    """The documented order: sixteen running sums, folded in halves."""
    lanes = np.zeros((*terms.shape[:-1], 16))
    for start in range(0, terms.shape[-1], 16):
        part = terms[..., start : start + 16]
        lanes[..., : part.shape[-1]] += part
    for half in (8, 4, 2, 1):
        lanes = lanes[..., :half] + lanes[..., half:]
    return lanes[..., 0]


def scores(probes, gallery, similarity="cosine"):
    """The whole matrix, higher being better."""
    probes, gallery = np.asarray(probes, float), np.asarray(gallery, float)
    if similarity == "euclidean":
        return np.array([-np.sqrt(lane_sum((probe - gallery) ** 2)) for probe in probes])
    dots = np.array([lane_sum(probe * gallery) for probe in probes])
    if similarity == "dot":
        return dots
    return dots / np.outer(np.sqrt(lane_sum(probes**2)), np.sqrt(lane_sum(gallery**2)))


def identify(matrix, probe_identities, gallery_identities, by="identity"):
    """For each probe: its rank and mate score (None without a mate), and its best wrong row and score."""
    results = []
    for row, person in zip(matrix, probe_identities, strict=True):
        is_mate = np.array([person is not None and other == person for other in gallery_identities])
        wrong = np.flatnonzero(~is_mate & (row > -np.inf))
        best = wrong[row[wrong].argmax()] if len(wrong) else None
        rank = mate = None
        if (is_mate & (row > -np.inf)).any():
            mate = row[is_mate].max()
            ahead = [(i, gallery_identities[i]) for i in wrong[row[wrong] >= mate]]
            rank = 1 + len({(i,) if name is None or by == "image" else name for i, name in ahead})
        results.append((rank, mate, best, None if best is None else row[best]))
    return results


def open_set(results, threshold):
    """IBC, IBE, IS, OB and OS."""
    cells = dict.fromkeys(["ibc", "ibe", "is", "ob", "os"], 0)
    for rank, mate, _, wrong in results:
        accepted = max(score for score in (mate, wrong) if score is not None) > threshold
        if rank is None:
            cells["ob" if accepted else "os"] += 1
        else:
            cells["is" if not accepted else "ibc" if rank == 1 else "ibe"] += 1
    return cells


def threshold_at(impostors, far):
    return np.append(np.sort(impostors)[::-1], -np.inf)[int(Fraction(str(far)) * len(impostors))]


def k_fold(labels, scores, folds, fit_on):
    accuracies = []
    for fold in np.unique(folds):
        fit = (folds == fold) == (fit_on == "one")
        known = np.unique(scores[fit])[::-1]
        cuts = [np.inf, *(known[1:] / 2 + known[:-1] / 2), -np.inf]
        best = max(cuts, key=lambda cut, fit=fit: ((scores[fit] > cut) == labels[fit]).sum())
        accuracies.append(((scores[~fit] > best) == labels[~fit]).mean())
    return accuracies


def mate_ranks(row, is_mate, is_wrong):
    return [j + (row[is_wrong] >= score).sum() for j, score in enumerate(np.sort(row[is_mate])[::-1], 1)]
