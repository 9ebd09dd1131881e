"""The figures of detection. docs/detection.md has the definitions."""

from fastmetrics.core.figures import DROPPED, Figure, spell
from fastmetrics.detection.errors import KINDS
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols import rules_of
from fastmetrics.matching.rules import NO_CAP


def figures(options: DetectionOptions) -> list[Figure]:
    return [*_over_thresholds(options), *_AT_THE_SCORE_THRESHOLD, *_COUNTS, *_errors(options)]


def _over_thresholds(options: DetectionOptions) -> list[Figure]:
    rules = rules_of(options)
    thresholds = options.iou or rules.thresholds.tolist()
    caps = [min(cap, rules.item_cap) for cap in rules.caps.tolist()]
    recall_at = ["" if cap == NO_CAP else str(cap) for cap in caps]
    recall_at += [f"iou={iou}" for iou in thresholds if iou in options.chosen_shape.recall_thresholds]
    declared = [
        Figure(
            "map",
            "high",
            "The mean of the classes' AP: over all IoU thresholds, or at one.",
            ["", *map(spell, thresholds)],
            resampled=True,
            enveloped=True,
        ),
        Figure(
            "ar",
            "high",
            "The mean of the classes' recall, with so many predictions or at one IoU.",
            recall_at,
            resampled=True,
        ),
    ]
    for name in options.named_area_ranges:
        declared.append(
            Figure(
                f"map_{name}", "high", f"mAP over the objects in the area range {name}.", resampled=True, enveloped=True
            )
        )
        declared.append(
            Figure(f"ar_{name}", "high", f"Average recall over the objects in the area range {name}.", resampled=True)
        )
    for name in options.chosen_protocol.settings:
        declared.append(Figure(f"map_{name}", "high", f"AP in the {name} setting.", resampled=True, enveloped=True))
        declared.append(Figure(f"ar_{name}", "high", f"Recall in the {name} setting.", resampled=True))
    if rules.ap == "trapezoid":
        meaning = "The geometric mean of the miss rate, from 0.01 to 1 false positive per image."
        declared.append(Figure("miss_rate", "low", meaning, resampled=True))
    for name in options.chosen_protocol.class_groups:
        declared.append(Figure(f"map_{name}", "high", f"mAP over the {name} classes.", resampled=True, enveloped=True))
    return declared


def _errors(options: DetectionOptions) -> list[Figure]:
    declared = []
    for kind in KINDS if options.errors else ():
        declared.append(Figure(f"cost_{kind}", "low", f"The mAP gained by fixing every error of the kind {kind}."))
        declared.append(Figure(f"errors_{kind}", "low", f"Errors of the kind {kind}."))
    return declared


_AT_THE_SCORE_THRESHOLD = [
    Figure("precision", "high", "TP / (TP + FP)."),
    Figure("recall", "high", "TP / (TP + FN)."),
    Figure("f1", "high", "The harmonic mean of precision and recall."),
    Figure("tp", "high", "Predictions from the score threshold up that hit an object, at the lowest IoU threshold."),
    Figure("fp", "low", "Those that miss."),
    Figure("fn", "low", "Objects that none of them hits."),
    Figure("ece", "low", "The expected calibration error: how far a score is from its share of hits, on average."),
    Figure("best_f1", "high", "A class's highest F1 at any score threshold."),
    Figure("best_threshold", "neither", "The score threshold that gives it."),
]
_COUNTS = [
    Figure("images", "high", "The truth's images."),
    Figure("objects", "high", "The objects that count."),
    Figure("objects_ignored", "high", "Objects that are neither a hit nor a miss, such as crowds."),
    Figure("classes", "high", "Classes that have objects."),
    Figure("predictions", "high", "The predictions that were read and kept."),
    Figure("capped", "low", "Predictions past the cap."),
    Figure("duplicates", "low", "Predictions that repeat another exactly."),
    Figure("unknown_class", "low", "Predictions of a class that the truth lacks."),
    Figure("images_without_predictions", "low", "Images that have no prediction."),
    Figure("outside_subset", "neither", "Predictions on images that `subset` does not list."),
    DROPPED,
]
