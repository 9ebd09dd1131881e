"""Each group's AUC, however many groups there are."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.core.options import Options
from fastmetrics.io.spill import Room
from fastmetrics.matching.buckets import Buckets, KeyedRun, key_ranges, key_sizes, read
from fastmetrics.ranking.runs import Ranking, rank, stripes
from fastmetrics.ranking.sweep import Sweep
from fastmetrics.report.slices import ratio

_GROUPS_AT_ONCE = 1 << 17  # in one sweep, where each takes 170 bytes
_GROUPS_PER_KEY = 64
_ROWS_AT_ONCE = 1 << 18


class GroupAucs(NamedTuple):
    auc: Floats  # NaN for a group of one class
    weight: Floats

    @property
    def mean(self) -> float:
        is_defined = ~np.isnan(self.auc)
        return float(ratio(np.sum(self.auc * self.weight, where=is_defined), np.sum(self.weight, where=is_defined)))


def group_aucs(ranking: Ranking, groups: int, options: Options) -> GroupAucs:
    """`ranking` has a payload of each row's "group", and perhaps of its "weight"."""
    payload = [name for name in ("group", "weight") if name in ranking.positives[0]]
    if groups <= _GROUPS_AT_ONCE:
        return _swept(ranking, groups, payload, options.thread_count)

    by_group = Buckets()
    room = Room.of(options, 0.1)
    for is_positive, runs in zip((True, False), ranking, strict=True):
        for run in runs:
            for start in range(0, len(run["score"]), _ROWS_AT_ONCE):
                rows = {name: run[name][start : start + _ROWS_AT_ONCE] for name in ("score", *payload)}
                rows["is_positive"] = np.full(len(rows["score"]), is_positive)
                by_group.add(KeyedRun.of(rows["group"] // _GROUPS_PER_KEY, rows), room)

    whole = GroupAucs(np.full(groups, np.nan), np.zeros(groups))
    sizes = key_sizes(by_group.runs) + _GROUPS_PER_KEY * _ROWS_AT_ONCE // _GROUPS_AT_ONCE  # a group costs too
    for keys in key_ranges(sizes, _ROWS_AT_ONCE):
        _, rows = read(by_group.runs, keys)
        if not rows or not len(rows["score"]):
            continue
        own = slice(keys.start * _GROUPS_PER_KEY, min(keys.stop * _GROUPS_PER_KEY, groups))
        rows["group"] -= own.start
        part = _swept(rank([(rows.pop("is_positive"), rows)], 1), own.stop - own.start, payload, 1)
        whole.auc[own], whole.weight[own] = part
    return whole


def _swept(ranking: Ranking, groups: int, payload: list[str], threads: int) -> GroupAucs:
    sweep = Sweep(groups, "group").finish(stripes(ranking, threads, payload))
    return GroupAucs(sweep.auc, sweep.positives + sweep.negatives)
