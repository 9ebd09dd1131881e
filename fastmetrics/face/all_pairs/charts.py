"""The charts of all pairs. Its curve is only the tail, so it cannot show the scores' distributions."""

from fastmetrics.face.charts import DET, TAR_AGAINST_FAR

CHARTS = {"tar_far": TAR_AGAINST_FAR, "det": DET}
