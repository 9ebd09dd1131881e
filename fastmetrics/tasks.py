"""The list of tasks. It imports only their options, so that it costs nothing to look at."""

import os
import pkgutil
from typing import TYPE_CHECKING, Any, NamedTuple

from fastmetrics.classification.options import ClassificationJob
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Options
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.face.options import AllPairsJob, IdentificationJob, RetrievalJob, VerificationJob
from fastmetrics.quality.options import QualityOptions
from fastmetrics.temporal.options import ProposalsOptions, TemporalOptions

if TYPE_CHECKING:
    from fastmetrics.evaluator import Evaluator
    from fastmetrics.report.report import Report


class Task(NamedTuple):
    summary: str
    inputs: tuple[str, ...]
    options: type[Options]
    function: str  # public names
    evaluator: str

    def run(self, *inputs: Any, **options: Any) -> "Report":
        report: Report = pkgutil.resolve_name(f"fastmetrics:{self.function}")(*inputs, **options)
        return report


TASKS = {
    "identification": Task(
        "Rank-K, CMC and open-set rates of probes searched in a gallery.",
        ("gallery", "probes"),
        IdentificationJob,
        "evaluate_identification",
        "IdentificationEvaluator",
    ),
    "verification": Task(
        "TAR at FAR, EER and K-fold accuracy of pairs.",
        ("pairs",),
        VerificationJob,
        "evaluate_verification",
        "VerificationEvaluator",
    ),
    "all-pairs": Task(
        "Exact TAR at FAR over every pair of embeddings.",
        ("embeddings",),
        AllPairsJob,
        "evaluate_all_pairs",
        "AllPairsEvaluator",
    ),
    "retrieval": Task(
        "CMC, mAP and mINP for re-identification.",
        ("gallery", "probes"),
        RetrievalJob,
        "evaluate_retrieval",
        "RetrievalEvaluator",
    ),
    "classification": Task(
        "AUC, AP and threshold figures of binary, multi-class or multi-label outputs.",
        ("data",),
        ClassificationJob,
        "evaluate_classification",
        "ClassificationEvaluator",
    ),
    "detection": Task(
        "mAP and average recall of boxes, masks or keypoints, under the COCO, LVIS or VOC protocol.",
        ("truth", "predictions"),
        DetectionOptions,
        "evaluate_detection",
        "DetectionEvaluator",
    ),
    "temporal": Task(
        "mAP of actions in video, under the ActivityNet or THUMOS14 protocol.",
        ("truth", "predictions"),
        TemporalOptions,
        "evaluate_temporal",
        "TemporalEvaluator",
    ),
    "proposals": Task(
        "The AR-AN curve of temporal proposals.",
        ("truth", "predictions"),
        ProposalsOptions,
        "evaluate_proposals",
        "ProposalsEvaluator",
    ),
    "quality": Task(
        "SROCC, KROCC, PLCC and RMSE against opinion scores.",
        ("data",),
        QualityOptions,
        "evaluate_quality",
        "QualityEvaluator",
    ),
}


def load_state(path: str | os.PathLike[str] | bytes, **settings: Any) -> "Evaluator[Any, Any]":
    """The evaluator that `save` wrote to `path`, or that `to_bytes` gave, ready to update, merge or compute.

    `settings` are options that do not shape the result, such as `threads` and `memory`.
    """
    from fastmetrics.io.state import read_records

    origin = "the state" if isinstance(path, bytes) else str(path)
    records = read_records(path, origin)
    _, name = next(records)
    if name not in TASKS:
        raise InputError(f"{origin} is a state of the unknown task {name!r}. Upgrade fastmetrics.")
    kind: type[Evaluator[Any, Any]] = pkgutil.resolve_name(f"fastmetrics:{TASKS[name].evaluator}")
    return kind.from_records(records, **settings)
