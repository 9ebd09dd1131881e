"""The list of tasks. It imports only their options, so that it costs nothing to look at."""

import pkgutil
from typing import TYPE_CHECKING, Any, NamedTuple

from fastmetrics.classification.options import ClassificationJob
from fastmetrics.core.figures import Figure, with_ends
from fastmetrics.core.options import Options
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.face.all_pairs.options import AllPairsJob
from fastmetrics.face.identification.options import IdentificationJob
from fastmetrics.face.retrieval.options import RetrievalJob
from fastmetrics.face.verification.options import VerificationJob
from fastmetrics.quality.options import QualityOptions
from fastmetrics.temporal.options import ProposalsOptions, TemporalOptions

if TYPE_CHECKING:
    from fastmetrics.engine.evaluator import Evaluator
    from fastmetrics.report.report import Report


class Task(NamedTuple):
    summary: str
    inputs: tuple[str, ...]
    options: type[Options]
    package: str  # it has the modules `evaluator`, `figures`, `charts` and `warmup`
    function: str  # public names
    evaluator: str

    def run(self, *inputs: Any, **options: Any) -> "Report":
        report: Report = self._load("evaluator", self.function)(*inputs, **options)
        return report

    def evaluator_class(self) -> "type[Evaluator[Any, Any, Any]]":
        evaluator: type[Evaluator[Any, Any, Any]] = self._load("evaluator", self.evaluator)
        return evaluator

    def figures(self, options: Options) -> list[Figure]:
        """All that a report under these options may have."""
        figures = [figure for figure in self._load("figures", "figures")(options) if figure.at]
        return with_ends(figures) if options.bootstrap else figures

    def warm_up(self) -> None:
        self._load("warmup", "warm_up")()

    def _load(self, module: str, name: str) -> Any:
        return pkgutil.resolve_name(f"fastmetrics.{self.package}.{module}:{name}")


TASKS = {
    "identification": Task(
        "Rank-K, CMC and open-set rates of probes searched in a gallery.",
        ("gallery", "probes"),
        IdentificationJob,
        "face.identification",
        "evaluate_identification",
        "IdentificationEvaluator",
    ),
    "verification": Task(
        "TAR at FAR, EER and K-fold accuracy of pairs.",
        ("pairs",),
        VerificationJob,
        "face.verification",
        "evaluate_verification",
        "VerificationEvaluator",
    ),
    "all-pairs": Task(
        "Exact TAR at FAR over every pair of embeddings.",
        ("embeddings",),
        AllPairsJob,
        "face.all_pairs",
        "evaluate_all_pairs",
        "AllPairsEvaluator",
    ),
    "retrieval": Task(
        "CMC, mAP and mINP for re-identification.",
        ("gallery", "probes"),
        RetrievalJob,
        "face.retrieval",
        "evaluate_retrieval",
        "RetrievalEvaluator",
    ),
    "classification": Task(
        "AUC, AP and threshold figures of binary, multi-class or multi-label outputs.",
        ("data",),
        ClassificationJob,
        "classification",
        "evaluate_classification",
        "ClassificationEvaluator",
    ),
    "detection": Task(
        "mAP and average recall of boxes, masks or keypoints, under the COCO, LVIS or VOC protocol.",
        ("truth", "predictions"),
        DetectionOptions,
        "detection",
        "evaluate_detection",
        "DetectionEvaluator",
    ),
    "temporal": Task(
        "mAP of actions in video, under the ActivityNet or THUMOS14 protocol.",
        ("truth", "predictions"),
        TemporalOptions,
        "temporal.detection",
        "evaluate_temporal",
        "TemporalEvaluator",
    ),
    "proposals": Task(
        "The AR-AN curve of temporal proposals.",
        ("truth", "predictions"),
        ProposalsOptions,
        "temporal.proposals",
        "evaluate_proposals",
        "ProposalsEvaluator",
    ),
    "quality": Task(
        "SROCC, KROCC, PLCC and RMSE against opinion scores.",
        ("data",),
        QualityOptions,
        "quality",
        "evaluate_quality",
        "QualityEvaluator",
    ),
}
