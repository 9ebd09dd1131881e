"""Write the generated data of the manual's walk-throughs into a folder: python examples/make_data.py FOLDER"""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageDraw

CLASSES = {"car": "#4e79a7", "bus": "#f28e2b", "person": "#59a14f", "bicycle": "#b07aa1", "dog": "#9c755f"}
CAMERAS = "gate", "yard", "roof", "lobby"
GROUPS = "north", "east", "south", "west"

JOB = """\
out = "results"
baseline = "baseline.json"

[tasks.boxes]
task = "detection"
truth = "truth.json"
predictions = "tonight.json"
by = ["camera"]
gates.map = { max_drop = 0, confidence = 0.95 }
"""


def write_faces(folder, random):
    """2,000 people. Those of one group look more alike than the others."""
    likeness = np.array([0.2, 0.2, 0.45, 0.2])[:, None] * random.normal(size=(4, 128))
    centres = random.normal(size=(2000, 128)) + likeness[np.arange(2000) % 4]
    for name, people in {"gallery": np.arange(1800), "probes": np.arange(6000) % 2000}.items():
        noise = random.normal(size=(len(people), 128)) * random.uniform(0.5, 1.6, (len(people), 1))
        columns = {
            "id": [f"{name}-{row}" for row in range(len(people))],
            "identity": people,
            "group": np.take(GROUPS, people % 4),
            "embedding": list((centres[people] + noise).astype(np.float32)),
        }
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")


def write_scenes(folder, random):
    """400 images, and two detectors. The newer has got worse on one camera."""
    (folder / "images").mkdir(exist_ok=True)
    images, objects, old, new = [], [], [], []
    for number in range(400):
        images.append({"id": number, "file_name": f"{number}.jpg", "camera": CAMERAS[number % 4]})
        picture = Image.new("RGB", (480, 320), "#39424e")
        for label in random.integers(len(CLASSES), size=4).tolist():
            box = np.append(random.uniform(0, [360, 200]), random.uniform(40, 120, 2))
            ImageDraw.Draw(picture).ellipse([*box[:2], *(box[:2] + box[2:])], list(CLASSES.values())[label])
            record = {"image_id": number, "category_id": label}
            objects.append(record | {"id": len(objects), "bbox": box.round(1).tolist()})
            error, score = random.normal(0, 9 if label == 3 else 4, 4), random.uniform(0.3, 1)
            for results, growth in ((old, 1), (new, 2.5 if number % 4 == 2 else 1)):
                results.append(record | {"bbox": np.abs(box + growth * error).round(1).tolist(), "score": score})
        picture.save(folder / f"images/{number}.jpg")
    classes = [{"id": label, "name": name} for label, name in enumerate(CLASSES)]
    truth = {"images": images, "categories": classes, "annotations": objects}
    for name, content in {"truth": truth, "old": old, "new": new}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    write_faces(folder, np.random.default_rng(0))
    write_scenes(folder, np.random.default_rng(0))
    (folder / "nightly.toml").write_text(JOB)
