"""An exact, high-throughput engine for model evaluation."""

import importlib
from typing import TYPE_CHECKING

from fastmetrics.core.errors import InputError as InputError
from fastmetrics.core.errors import OptionError as OptionError

__version__ = "0.1.0"

# Names load on first use, so that importing the package loads neither Numba nor Arrow.
_PUBLIC = {
    "face.identification.evaluator": ["IdentificationEvaluator", "evaluate_identification"],
    "classification.evaluator": ["ClassificationEvaluator", "evaluate_classification"],
    "classification.arrays": ["average_precision", "confusion_matrix", "pr_curve", "roc_auc", "roc_curve"],
    "detection.evaluator": ["DetectionEvaluator", "evaluate_detection"],
    "detection.loop": ["DetectionLoop"],
    "detection.boxes": ["box_iou"],
    "face.verification.evaluator": ["VerificationEvaluator", "evaluate_verification"],
    "face.all_pairs.evaluator": ["AllPairsEvaluator", "evaluate_all_pairs"],
    "face.retrieval.evaluator": ["RetrievalEvaluator", "evaluate_retrieval"],
    "face.verification.arrays": ["eer", "tar_at_far"],
    "temporal.detection.evaluator": ["TemporalEvaluator", "evaluate_temporal"],
    "temporal.proposals.evaluator": ["ProposalsEvaluator", "evaluate_proposals"],
    "quality.evaluator": ["QualityEvaluator", "evaluate_quality"],
    "quality.arrays": ["krocc", "plcc", "rmse", "srocc"],
    "face.nearest.evaluator": ["nearest"],
    "face.close_pairs.evaluator": ["close_pairs"],
    "comparing.compare": ["compare"],
    "report.plots": ["plot"],
    "report.report": ["Report"],
    "loading": ["load_state"],
}
_MODULES = {name: module for module, names in _PUBLIC.items() for name in names}

if TYPE_CHECKING:
    from fastmetrics.classification.arrays import average_precision as average_precision
    from fastmetrics.classification.arrays import confusion_matrix as confusion_matrix
    from fastmetrics.classification.arrays import pr_curve as pr_curve
    from fastmetrics.classification.arrays import roc_auc as roc_auc
    from fastmetrics.classification.arrays import roc_curve as roc_curve
    from fastmetrics.classification.evaluator import ClassificationEvaluator as ClassificationEvaluator
    from fastmetrics.classification.evaluator import evaluate_classification as evaluate_classification
    from fastmetrics.comparing.compare import compare as compare
    from fastmetrics.detection.boxes import box_iou as box_iou
    from fastmetrics.detection.evaluator import DetectionEvaluator as DetectionEvaluator
    from fastmetrics.detection.evaluator import evaluate_detection as evaluate_detection
    from fastmetrics.detection.loop import DetectionLoop as DetectionLoop
    from fastmetrics.face.all_pairs.evaluator import AllPairsEvaluator as AllPairsEvaluator
    from fastmetrics.face.all_pairs.evaluator import evaluate_all_pairs as evaluate_all_pairs
    from fastmetrics.face.close_pairs.evaluator import close_pairs as close_pairs
    from fastmetrics.face.identification.evaluator import IdentificationEvaluator as IdentificationEvaluator
    from fastmetrics.face.identification.evaluator import evaluate_identification as evaluate_identification
    from fastmetrics.face.nearest.evaluator import nearest as nearest
    from fastmetrics.face.retrieval.evaluator import RetrievalEvaluator as RetrievalEvaluator
    from fastmetrics.face.retrieval.evaluator import evaluate_retrieval as evaluate_retrieval
    from fastmetrics.face.verification.arrays import eer as eer
    from fastmetrics.face.verification.arrays import tar_at_far as tar_at_far
    from fastmetrics.face.verification.evaluator import VerificationEvaluator as VerificationEvaluator
    from fastmetrics.face.verification.evaluator import evaluate_verification as evaluate_verification
    from fastmetrics.loading import load_state as load_state
    from fastmetrics.quality.arrays import krocc as krocc
    from fastmetrics.quality.arrays import plcc as plcc
    from fastmetrics.quality.arrays import rmse as rmse
    from fastmetrics.quality.arrays import srocc as srocc
    from fastmetrics.quality.evaluator import QualityEvaluator as QualityEvaluator
    from fastmetrics.quality.evaluator import evaluate_quality as evaluate_quality
    from fastmetrics.report.plots import plot as plot
    from fastmetrics.report.report import Report as Report
    from fastmetrics.temporal.detection.evaluator import TemporalEvaluator as TemporalEvaluator
    from fastmetrics.temporal.detection.evaluator import evaluate_temporal as evaluate_temporal
    from fastmetrics.temporal.proposals.evaluator import ProposalsEvaluator as ProposalsEvaluator
    from fastmetrics.temporal.proposals.evaluator import evaluate_proposals as evaluate_proposals
else:
    __all__ = ["InputError", "OptionError", *_MODULES]

    def __getattr__(name: str) -> object:
        if name == "compat":
            return importlib.import_module("fastmetrics.compat")
        if name not in _MODULES:
            raise AttributeError(f"module 'fastmetrics' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"fastmetrics.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})
