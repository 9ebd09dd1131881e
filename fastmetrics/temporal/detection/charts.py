"""The charts of temporal detection."""

from fastmetrics.report.class_charts import PER_CLASS, PRECISION_AND_RECALL

CHARTS = {"pr": PRECISION_AND_RECALL, "per_class": PER_CLASS}
