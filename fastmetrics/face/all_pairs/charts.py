"""The charts of all pairs. Its curve is only the tail, so it cannot show the scores' distributions."""

from fastmetrics.face.charts import ACROSS_GROUPS, DET, DET_BY_GROUP, TAR_AGAINST_FAR

CHARTS = {"tar_far": TAR_AGAINST_FAR, "det": DET, "det_by_group": DET_BY_GROUP, "across_groups": ACROSS_GROUPS}
