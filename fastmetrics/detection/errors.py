"""Why is mAP low? Each error's kind and the mAP that it costs, after TIDE (Bolya et al., 2020)."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.io.arrow import make_table, take, text_array
from fastmetrics.io.spill import SpillArea
from fastmetrics.matching.accumulate import Accumulation
from fastmetrics.matching.match import Matched, find_candidates, whole_items
from fastmetrics.matching.match_kernels import HIT, MISS
from fastmetrics.matching.rules import NO_CAP, Objects, Rules
from fastmetrics.ranking.order import stable_order

BACKGROUND = 0.1  # an overlap under this is no overlap
KINDS = "class", "localisation", "both", "duplicate", "background", "missed"
CLASS, LOCALISATION, BOTH, DUPLICATE, NOTHING, MISSED = range(6)


class _Judged(NamedTuple):
    runs: list[Any]  # for each way to fix the predictions, and for none
    kinds: Ints  # how many errors of each
    explained: Ints  # the objects that are hit, or aimed at by a class or localisation error
    cells: Counter[tuple[int, int]]
    items: Ints  # of the predictions at or above the score threshold
    hits: Bools


class ErrorAnalysis:
    """Looks at matches at the lowest IoU threshold, over all sizes."""

    def __init__(self, objects: Objects, classes: int, rules: Rules, options: DetectionOptions) -> None:
        self._objects, self._classes, self._options = objects._replace(ignored=objects.ignored[:, :1]), classes, options
        self._least = np.nextafter(rules.thresholds[0], 2) if rules.strict else rules.thresholds[0]
        plain, disk = (
            rules._replace(thresholds=rules.thresholds[:1], caps=np.array([NO_CAP])),
            SpillArea(options.temp_dir),
        )
        self._fixes = [
            Accumulation(self._objects, classes, None, plain, 0.03 * options.memory_bytes, disk) for _ in KINDS
        ]
        self._kinds, self._cells = np.zeros(len(KINDS), np.int64), Counter[tuple[int, int]]()
        self._explained, self._by_image = objects.ignored[:, 0].copy(), np.zeros((len(objects.starts) - 1, 2), np.int64)

    def prepare(self, matched: Matched) -> _Judged:
        state = np.full(len(matched.code), MISS, np.uint8)
        state[matched.code & 1 == 1] = matched.states[:, 0, 0]
        counted = (state == HIT) | ((state == MISS) & (matched.code & 2 == 0) & (matched.rows["label"] < self._classes))
        rows, hit = {name: column[counted] for name, column in matched.rows.items()}, state[counted] == HIT
        kind, target = self._diagnose(rows, matched)
        kind[hit], target[hit] = -1, -1
        # Of the errors that aim at an object which nothing hit, the best scored could have been its hit.
        hopeful = np.flatnonzero((target >= 0) & ~np.isin(target, matched.taken))
        hopeful = hopeful[stable_order(-rows["score"][hopeful])]
        claims = np.zeros(len(hit), bool)
        claims[hopeful[np.unique(target[hopeful], return_index=True)[1]]] = True
        true_label = np.append(self._objects.label, -1)[target].astype(np.int32)

        runs = []
        for fixed, tally in enumerate(self._fixes):  # fixing missed objects changes no prediction
            mended, kept = claims & (kind == fixed), (kind != fixed) | claims
            own = {
                name: column[kept]
                for name, column in (rows | {"label": np.where(mended, true_label, rows["label"])}).items()
            }
            hits = (hit | mended)[kept]
            runs.append(
                tally.prepare(
                    matched._replace(
                        rows=own, code=hits.astype(np.int32), states=np.full((hits.sum(), 1, 1), HIT, np.uint8)
                    )
                )
            )
        sure = rows["score"] >= self._options.threshold
        truth = np.where(hit, rows["label"], np.where(claims & (kind == CLASS), true_label, -1))
        cells = Counter(zip(truth[sure].tolist(), rows["label"][sure].tolist(), strict=True))
        explained = np.append(matched.taken, target[target >= 0])
        return _Judged(
            runs, np.bincount(kind[~hit], minlength=len(KINDS)), explained, cells, rows["item"][sure], hit[sure]
        )

    def _diagnose(self, rows: dict[str, Any], matched: Matched) -> tuple[Ints, Ints]:
        """Each prediction's kind of error, were it a miss; and the object aimed at by one of class or localisation."""
        count, cells, objects = len(rows["item"]), whole_items(rows["item"], self._objects), self._objects
        near = find_candidates(
            count, lambda out: matched.geometry.overlaps(rows, cells, min(BACKGROUND, self._least), out)
        )
        owner, index, overlap = (
            np.repeat(np.arange(count), np.diff(near.starts)),
            near.object[: near.starts[-1]],
            near.overlap[: near.starts[-1]],
        )
        best, aimed = np.zeros((2, count)), np.full((2, count), -1)  # of its own class, and of others
        rising = np.flatnonzero(~objects.ignored[index, 0])[::-1]
        rising = rising[stable_order(overlap[rising])]
        places = (objects.label[index[rising]] != rows["label"][owner[rising]]).astype(int), owner[rising]
        best[places], aimed[places] = overlap[rising], index[rising]  # the last, which is the highest, stays
        tests = [(aimed[0] >= 0) & (best[0] < self._least), best[1] >= self._least, aimed[0] >= 0, aimed[1] >= 0]
        return np.select(tests, [LOCALISATION, CLASS, DUPLICATE, BOTH], NOTHING), np.select(tests[:2], list(aimed), -1)

    def add(self, judged: _Judged) -> None:
        for tally, runs in zip(self._fixes, judged.runs, strict=True):
            tally.add(runs)
        self._kinds += judged.kinds
        self._cells.update(judged.cells)
        self._explained[judged.explained] = True
        np.add.at(self._by_image, (judged.items, judged.hits.astype(int)), 1)

    def results(
        self, images: pa.Array, names: pa.Array
    ) -> tuple[dict[str, float], dict[str, int], dict[str, pa.Table]]:
        def mean_ap(tally: Accumulation) -> float:
            ap = tally.results(np.inf, self._options.thread_count).ap[:, 0, 0]
            return float(ap[~np.isnan(ap)].mean()) if (~np.isnan(ap)).any() else np.nan

        objects, counted = self._objects, ~self._objects.ignored[:, 0]
        base, self._kinds[MISSED] = mean_ap(self._fixes[MISSED]), np.count_nonzero(~self._explained)
        self._fixes[MISSED].forgive(objects.label[~self._explained])
        costs = np.array([mean_ap(tally) - base for tally in self._fixes])

        unmet = np.bincount(objects.label[counted], minlength=self._classes)
        for (truth, _), count in self._cells.items():
            unmet[truth] -= count * (truth >= 0)
        cells = sorted(
            ({(label, -1): count for label, count in enumerate(unmet.tolist()) if count} | self._cells).items(),
            key=lambda cell: np.mod(cell[0], self._classes + 1).tolist(),
        )
        sides, labels = (
            np.array([key for key, _ in cells], int).reshape(-1, 2) % (self._classes + 1),
            pa.concat_arrays([names, text_array(["(background)"])]),
        )
        misses, hits = self._by_image.T
        missed = np.bincount(objects.item[counted], minlength=len(images)) - hits
        worst = stable_order(-(misses + missed))[: min(np.count_nonzero(misses + missed), 100)]
        tables = {
            "errors": make_table({"error": text_array(KINDS), "count": self._kinds, "map_cost": costs}),
            "confusion": make_table(
                {
                    "truth": take(labels, sides[:, 0]),
                    "prediction": take(labels, sides[:, 1]),
                    "count": np.array([n for _, n in cells], int),
                }
            ),
            "worst_images": make_table(
                {"image_id": take(images, worst), "tp": hits[worst], "fp": misses[worst], "fn": missed[worst]}
            ),
        }
        metrics = {f"cost_{kind}": float(cost) for kind, cost in zip(KINDS, costs, strict=True)}
        return metrics, {f"errors_{kind}": int(count) for kind, count in zip(KINDS, self._kinds, strict=True)}, tables
