import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import fastmetrics as fm
from fastmetrics.search.devices import Cpu
from tests.face import oracle, samples


def brute_force(gallery, probes, k, similarity="cosine"):
    scores = oracle.scores(probes, gallery, similarity)
    rows = np.argsort(-scores, kind="stable")[:, :k]
    return {
        "probe": np.repeat(np.arange(len(probes)), rows.shape[1]).tolist(),
        "rank": list(range(1, rows.shape[1] + 1)) * len(probes),
        "row": rows.ravel().tolist(),
        "score": (np.take_along_axis(scores, rows, 1).ravel() * (-1 if similarity == "euclidean" else 1)).tolist(),
    }


@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean"])
@pytest.mark.parametrize("kind", samples.KINDS)
def test_equals_brute_force(screen, kind, similarity):
    gallery, probes = (side["embedding"] for side in samples.faces(0, kind, 2500, 130))
    for k in (1, 12):
        found = fm.nearest(gallery, probes, k=k, similarity=similarity)
        assert found.to_pydict() == brute_force(gallery, probes, k, similarity)


def test_agrees_with_scikit_learn():
    from sklearn.neighbors import NearestNeighbors

    gallery, probes = np.split(np.random.default_rng(0).normal(size=(900, 16)), [800])
    distances, rows = NearestNeighbors(n_neighbors=10).fit(gallery).kneighbors(probes)
    found = fm.nearest(gallery, probes, similarity="euclidean")
    assert found["row"].to_pylist() == rows.ravel().tolist()
    assert found["score"].to_numpy() == pytest.approx(distances.ravel())


def test_k_past_the_gallery_size():
    assert fm.nearest(np.eye(3), np.eye(3)[:2], k=5).to_pydict() == brute_force(np.eye(3), np.eye(3)[:2], 3)


@pytest.mark.parametrize("threads", [1, 3])
def test_ids_follow_their_rows_through_batches_and_drops(threads, monkeypatch):
    monkeypatch.setattr(Cpu, "block_bytes", 1)
    gallery, probes = (side["embedding"] for side in samples.faces(0, "sorted", 3000, 20))
    gallery[5::7], probes[2] = np.nan, 0
    batches = ({"id": [f"g{row}", f"g{row + 1}"], "embedding": gallery[row : row + 2]} for row in range(0, 3000, 2))
    named = {"id": np.arange(20) + 100, "embedding": probes}
    found = fm.nearest(batches, named, k=3, missing="drop", threads=threads)
    usable, kept = np.flatnonzero(np.arange(3000) % 7 != 5), np.delete(np.arange(20), 2)
    expected = brute_force(gallery[usable], probes[kept], 3)
    assert found["row"].to_pylist() == usable[expected["row"]].tolist()
    assert found["id"].to_pylist() == [f"g{row}" for row in usable[expected["row"]]]
    assert found["probe_id"].to_pylist() == [str(100 + probe) for probe in kept[expected["probe"]]]
    assert found.schema.metadata[b"gallery_dropped"] == b"428"


@pytest.mark.parametrize(
    ("gallery", "options", "message"),
    [
        (np.ones((4, 2)), {}, "Widths must be equal"),
        (np.ones((0, 3)), {}, "gallery: it is empty"),
        (np.zeros((4, 3)), {}, "gallery, row 0.*all zeros"),
        (np.ones((4, 3)), {"by": "site"}, "by does not apply"),
        (np.ones((4, 3)), {"k": 10**6, "memory": "1MB"}, "lower `k`"),
    ],
)
def test_refusals(gallery, options, message):
    with pytest.raises(fm.InputError, match=message):
        fm.nearest(gallery, np.eye(3), **options)


def test_command_line(cli, tmp_path):
    gallery, probes = (side["embedding"] for side in samples.faces())
    np.save(tmp_path / "gallery", gallery)
    np.save(tmp_path / "probes", probes)
    command = "nearest", tmp_path / "gallery.npy", tmp_path / "probes.npy"
    assert "part of 210 rows" in cli(*command, "--k=3", "--out", tmp_path / "found.parquet")
    assert pq.read_table(tmp_path / "found.parquet").to_pydict() == brute_force(gallery, probes, 3)
    assert "must end in .parquet" in cli(*command, "--out", tmp_path / "found.csv", code=2)


def test_cuda_without_the_extra(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "fastmetrics.search.gpu.device", raising=False)
    np.save(path := tmp_path / "faces.npy", np.eye(3))
    assert 'pip install ".[gpu]"' in cli("nearest", path, path, "--device=cuda", code=3)
