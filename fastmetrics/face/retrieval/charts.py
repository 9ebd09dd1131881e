"""The chart of retrieval."""

from fastmetrics.face.charts import CMC

CHARTS = {"cmc": CMC}
