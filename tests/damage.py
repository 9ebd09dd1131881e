"""`python -m tests.damage FOLDER TRIALS` evaluates damaged copies of files. Each must give a report or our own error.

It has a process to itself, since the faults that it looks for end one.
"""

import faulthandler
import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fastmetrics as fm

FACES = {"identity": ["a", "a", "b", "b", "c"] * 4, "embedding": np.random.default_rng(0).random((20, 4)).tolist()}
TRIANGLE = {"image_id": 1, "category_id": 1, "segmentation": [[1, 1, 8.5, 1, 4, 7]], "score": 0.5}
TRUTH = {
    "images": [{"id": 1, "height": 9, "width": 9}],
    "categories": [{"id": 1, "name": "a"}],
    "annotations": [TRIANGLE, TRIANGLE | {"segmentation": {"size": [9, 9], "counts": [9, 3, 69]}}],
}
PIECES = [b"1e17", b"-1", b"1e999", b"NaN", b"null", b"[]", b"{}", b'"', b"\\u", b"0" * 30, b"9" * 30, b"\xff", b"\0"]


def samples(folder):
    """Each file, and the function that reads it."""
    table = pa.table(FACES)
    pq.write_table(table, folder / "faces.parquet", row_group_size=8)
    with pa.ipc.new_file(folder / "faces.arrow", table.schema) as writer:
        writer.write(table)
    np.savez(folder / "faces.npz", **FACES)
    np.save(folder / "faces.npy", FACES["embedding"])
    rows = table.to_pylist()
    (folder / "faces.jsonl").write_text("\n".join(map(json.dumps, rows)))
    lines = [f"{row['identity']},{' '.join(map(str, row['embedding']))}" for row in rows]
    (folder / "faces.csv").write_text("\n".join(["identity,embedding", *lines]))
    (folder / "truth.json").write_text(json.dumps(TRUTH))
    readers = dict.fromkeys(["faces.parquet", "faces.arrow", "faces.npz", "faces.jsonl", "faces.csv"], identified)
    readers["faces.npy"] = lambda path: fm.nearest(path, {"embedding": FACES["embedding"]})
    readers["truth.json"] = lambda path: fm.evaluate_detection(path, [TRIANGLE], iou_type="segm")
    return {folder / name: read for name, read in readers.items()}


def identified(path):
    return fm.evaluate_identification(path, FACES)


def damaged(content, random):
    content, at = bytearray(content), random.integers(len(content))
    match random.integers(6):
        case 0:
            del content[at : at + random.integers(1, 20)]
        case 1:
            content[at : at + random.integers(2)] = PIECES[random.integers(len(PIECES))]
        case _:
            content[at] ^= 1 << random.integers(8)
    return content


def main(folder, trials):
    outcomes = Counter()
    for path, read in samples(folder).items():
        read(path)
        content = path.read_bytes()
        for seed in range(trials):
            faulthandler.dump_traceback_later(100, exit=True)
            path.write_bytes(damaged(content, np.random.default_rng(seed)))
            try:
                read(path)
                outcomes["read"] += 1
            except fm.InputError:
                outcomes["refused"] += 1
            except Exception as error:
                outcomes[f"{path.name}, seed {seed}: {error!r}"] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
