"""Features that have no row among the doors: small and large, from memory, from files, and from the command line."""

import numpy as np
import polars as pl
import pytest

import fastmetrics as fm
from bench.conftest import ROWS, best_time, command, in_a_process
from bench.people import people

FEATURES = {  # the command, its options, and the two numbers of rows
    "close pairs": ("close-pairs", {"threshold": 0.7}, 1000, 50_000),
    "close pairs of packed bits": ("close-pairs", {"threshold": 25, "similarity": "hamming"}, 1000, 50_000),
    "audit of groups": ("all-pairs", {"threshold": 0.5, "by": "group"}, 1000, 30_000),
    "map at r": ("retrieval", {"exclude_self": True, "top_only": True}, 1000, 30_000),
    "error against discard": ("verification", {"quality": "blur", "by": "group"}, 1000, 2_000_000),
    "calibration by slice": ("classification", {"bins": 15, "by": "group"}, 1000, 2_000_000),
    "oriented boxes": ("detection", {"protocol": "dota", "angle": "clockwise-radians"}, 1000, 1_000_000),
    "open images": ("detection", {"protocol": "openimages", "box_format": "xywh"}, 1000, 1_000_000),
    "wider face": ("detection", {"protocol": "widerface", "box_format": "xywh"}, 1000, 1_000_000),
}


def inputs_of(name, task, size):
    random, rows = np.random.default_rng(3), np.arange(size)
    scored = {"score": random.random(size), "group": rows // 5 % 8}
    if task == "detection":
        boxes = np.repeat(random.uniform(10, 200, (size // 10, 5)), 10, axis=0)
        found = {"image_id": rows // 100, "category_id": rows // 10 % 3, "score": scored["score"]}
        truth = {key: found[key][::10] for key in ("image_id", "category_id")}
        truth |= dict.fromkeys(("easy", "medium", "hard"), np.ones(size // 10, bool))
        column, width = ("obb", 5) if name == "oriented boxes" else ("bbox", 4)
        moved = boxes[:, :width] + random.uniform(0, 0.3, (size, width))
        return truth | {column: boxes[::10, :width].copy()}, found | {column: moved}
    if task in ("verification", "classification"):
        return (scored | {"label": random.random(size) < scored["score"], "blur": random.random(size)},)
    vectors = people(rows // 5, 128, 2)
    faces = {"id": rows, "identity": rows // 5, "group": scored["group"]}
    faces["embedding"] = np.packbits(vectors > 0, axis=1) if "bits" in name else vectors
    return (faces,) * (2 if task == "retrieval" else 1)


@pytest.mark.parametrize(("name", "size"), [(name, size) for name, own in FEATURES.items() for size in own[2:]])
def test_feature(benchmark, tmp_path, name, size):
    task, options, *_ = FEATURES[name]
    function = getattr(fm, ("" if task == "close-pairs" else "evaluate_") + task.replace("-", "_"))
    inputs = inputs_of(name, task, size)
    files = [str(tmp_path / f"{side}.parquet") for side in range(len(inputs))]
    for rows, file in zip(inputs, files, strict=True):
        pl.DataFrame(rows).write_parquet(file)
    flags = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}") for key, value in options.items()]

    function(*files, **options)
    benchmark.pedantic(function, inputs, options, rounds=2)
    from_files = best_time(lambda: function(*files, **options), 0.3)[1]
    seconds = benchmark.stats["min"], from_files, in_a_process(command(task, *files, *flags))[1]
    ROWS.append([f"{name}, {size:,}", *(f"{own:.2g} s" for own in seconds)])
