"""A working job with every kind of task, and generated data for it."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastmetrics.io.files import writing

JOB = """\
out = "results"
baseline = "baseline.json"

[tasks.faces]
task = "identification"
gallery = "data/gallery.parquet"
probes = "data/probes.parquet"
gates."rank@1" = { min = 0.5 }
# Once `fastmetrics promote` has made a baseline, a gate can hold a figure against it:
# gates."rank@5" = { max_drop = 0.005 }

[tasks.pairs]
task = "verification"
pairs = "data/clicks.parquet"
n_folds = 10
gates.eer = { max = 0.2 }

[tasks.every_pair]
task = "all-pairs"
embeddings = "data/probes.parquet"

[tasks.reid]
task = "retrieval"
gallery = "data/gallery.parquet"
probes = "data/probes.parquet"

[tasks.clicks]
task = "classification"
data = "data/clicks.parquet"
by = ["site"]
gates."auc[site=eu]" = { min = 0.85 }
gates.rows = { min = 10000 }

[tasks.boxes]
task = "detection"
truth = "data/objects.parquet"
predictions = "data/boxes.parquet"
gates.map = { min = 0.3 }

[tasks.actions]
task = "temporal"
truth = "data/actions.parquet"
predictions = "data/segments.parquet"

[tasks.proposals]
task = "proposals"
truth = "data/actions.parquet"
predictions = "data/segments.parquet"

[tasks.images]
task = "quality"
data = "data/opinions.parquet"
gates.srocc = { min = 0.8 }
"""


def write_example(folder: Path) -> Path:
    write_data(folder / "data")
    with writing(folder / "nightly.toml") as file:
        file.write(JOB.encode())
    return folder / "nightly.toml"


def write_data(folder: Path, noise: float = 1.0) -> None:
    """The truth is always the same. More `noise` makes a worse model."""
    random = np.random.default_rng(0)

    def errors(*shape: int) -> Any:
        return noise * random.normal(size=shape)

    people, sought, enrolled = (
        random.normal(size=(6000, 32)),
        np.arange(800) // 2 * 15,
        np.append(np.arange(3000), np.arange(3000)),
    )
    clicked, quality = random.random(20_000) < 0.3, random.uniform(-3, 3, 800)
    names = np.array(["bicycle", "bird", "car", "cat", "dog", "person"])
    kind, corner, size = (
        random.integers(6, size=600),
        random.uniform(0, 400, (600, 2)),
        np.exp(random.uniform(2.5, 5, (600, 2))),
    )
    near = np.arange(2400) // 4
    slip = errors(2400, 2) * (0.1 + 0.03 * kind[near, None])
    score, moved = (
        np.exp(-3 * np.abs(slip).sum(axis=1)) * random.uniform(0.4, 1, 2400),
        corner[near] + slip * size[near],
    )
    tables = {
        "gallery": {"identity": enrolled, "embedding": people[enrolled] + 0.6 * errors(6000, 32)},
        "probes": {"identity": sought, "embedding": people[sought] + errors(800, 32)},
        "clicks": {
            "label": clicked,
            "score": 1 / (1 + np.exp(1.6 - 2.4 * clicked + errors(20_000))),
            "site": random.choice(["eu", "us"], 20_000),
        },
        "objects": {"image_id": np.arange(600) // 3, "category_id": names[kind]}
        | dict(zip("xywh", np.hstack([corner, size]).T, strict=True)),
        "boxes": {"image_id": near // 3, "category_id": names[kind[near]], "score": score}
        | dict(zip("xywh", np.hstack([moved, size[near]]).T, strict=True)),
        "actions": {
            "video": np.arange(600) // 3,
            "label": names[kind],
            "start": corner[:, 0],
            "end": corner[:, 0] + size[:, 0],
        },
        "segments": {
            "video": near // 3,
            "label": names[kind[near]],
            "start": moved[:, 0],
            "end": moved[:, 0] + size[near, 0],
            "score": score,
        },
        "opinions": {
            "mos": 3 + 1.8 * np.tanh(quality / 1.5) + random.normal(0, 0.15, 800),
            "prediction": 35 + 4 * quality + 1.5 * errors(800),
        },
    }
    for name, columns in tables.items():
        with writing(folder / f"{name}.parquet") as file:
            pq.write_table(pa.table({key: list(own) if own.ndim > 1 else own for key, own in columns.items()}), file)
