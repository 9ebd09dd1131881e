"""Draw the chart of docs/benchmarks.md from some of its own rows."""

import re
from pathlib import Path

from fastmetrics.report import drawing, plots

DOCS = Path(__file__).parents[1] / "docs"
JOBS = {
    "auc, float32-balanced-distinct": "AUC of 10 million scores",
    "mean average precision": "mAP in a training loop",
    "arrays, avx512-vnni": "Search of a million faces",
    "close pairs of 3530 and a million": "Close pairs",
    "map at r of 60000": "MAP@R",
    "krocc, distinct": "Kendall's τ of 10 million",
    "all pairs against the bare product, edgeface": "All pairs of 100,000",
    "json, 4000000": "mAP of 4 million boxes",
    "outlines, segm": "mAP of 500,000 masks",
    "shape, 100 probes": "Search with only 100 probes",
    "1000 rows, roc auc": "AUC of 1,000 scores",
}

if __name__ == "__main__":
    rows = dict(re.findall(r"<!-- (.*?) -->.*\| ([\d.]+)× \|\n", (DOCS / "benchmarks.md").read_text("utf-8")))
    ratios, names = zip(*sorted((float(rows[job]), name) for job, name in JOBS.items()), strict=True)
    with plots.styled():
        axes = plots.new_axes(7, 3.6)
        axes.bar_label(axes.barh(names, [ratio - 1 for ratio in ratios], left=1), [f" {own:g}× " for own in ratios])
        axes.set(xlabel="The fastest peer's time over ours", xlim=(0.35, 30))
        drawing.log_axis(axes, "x")
        (DOCS / "pictures/speed.svg").write_bytes(plots.svg(axes.figure))
