"""A working job with every kind of task, and generated data for it."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastmetrics.core.arrays import Array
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

    def errors(*shape: int) -> Array:
        return noise * random.normal(size=shape)

    # Faces: 3,000 of 6,000 people are enrolled, and 400 are sought, each with two images.
    people = random.normal(size=(6000, 32))
    enrolled = np.tile(np.arange(3000), 2)
    sought = np.repeat(np.arange(0, 6000, 15), 2)

    clicked = random.random(20_000) < 0.3
    quality = random.uniform(-3, 3, 800)

    # 600 objects, three to an image. Their extents along x serve as actions, three to a video.
    class_names = np.array(["bicycle", "bird", "car", "cat", "dog", "person"])
    image = np.arange(600) // 3
    label = random.integers(6, size=600)
    corner = random.uniform(0, 400, (600, 2))
    size = np.exp(random.uniform(2.5, 5, (600, 2)))

    # Four predictions aim at each object. Later classes slip further, and a larger slip scores lower.
    target = np.arange(2400) // 4
    slip = errors(2400, 2) * (0.1 + 0.03 * label[target, None])
    score = np.exp(-3 * np.abs(slip).sum(axis=1)) * random.uniform(0.4, 1, 2400)
    predicted_corner = corner[target] + slip * size[target]

    tables = {
        "gallery": {"identity": enrolled, "embedding": people[enrolled] + 0.6 * errors(6000, 32)},
        "probes": {"identity": sought, "embedding": people[sought] + errors(800, 32)},
        "clicks": {
            "label": clicked,
            "score": 1 / (1 + np.exp(1.6 - 2.4 * clicked + errors(20_000))),
            "site": random.choice(["eu", "us"], 20_000),
        },
        "objects": {"image_id": image, "category_id": class_names[label], **_boxes(corner, size)},
        "boxes": {
            "image_id": image[target],
            "category_id": class_names[label[target]],
            "score": score,
            **_boxes(predicted_corner, size[target]),
        },
        "actions": {"video": image, "label": class_names[label], **_segments(corner, size)},
        "segments": {
            "video": image[target],
            "label": class_names[label[target]],
            **_segments(predicted_corner, size[target]),
            "score": score,
        },
        "opinions": {
            "mos": 3 + 1.8 * np.tanh(quality / 1.5) + random.normal(0, 0.15, 800),
            "prediction": 35 + 4 * quality + 1.5 * errors(800),
        },
    }
    for name, columns in tables.items():
        table = pa.table({key: list(values) if values.ndim > 1 else values for key, values in columns.items()})
        with writing(folder / f"{name}.parquet") as file:
            pq.write_table(table, file)


def _boxes(corner: Array, size: Array) -> dict[str, Array]:
    return {"x": corner[:, 0], "y": corner[:, 1], "w": size[:, 0], "h": size[:, 1]}


def _segments(corner: Array, size: Array) -> dict[str, Array]:
    return {"start": corner[:, 0], "end": corner[:, 0] + size[:, 0]}
