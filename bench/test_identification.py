"""Against faiss's flat search. faiss is spared normalising and building its index wherever the input is in memory."""

import functools
import os
import shutil

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

import fastmetrics as fm
from bench.conftest import command
from bench.spectra import spectrum
from fastmetrics.face.synthetic import SyntheticFaces
from fastmetrics.io import columns
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches
from fastmetrics.search.screens import available_screens

MILLION = 1_000_000


@functools.lru_cache(1)
def faces(gallery=MILLION, probes=3530, model="edgeface", width=512, non_mated=0):
    made = SyntheticFaces(gallery, probes, spectrum(model, width), non_mated=non_mated)
    vectors = np.concatenate([batch["embedding"] for batch in made.gallery()])
    faiss.normalize_L2(vectors)
    faiss.normalize_L2(made.probes["embedding"])
    return {"identity": np.arange(gallery), "embedding": vectors}, made.probes


def ours(gallery, probes, depth=10, **options):
    report = fm.evaluate_identification(gallery, probes, rank=[1, depth], far=0.1, **options)
    return [report["rank@1"], report[f"rank@{depth}"]] + [report["tar@far=0.1"]] * bool(report["non_mated"])


def figures(scores, found, probes, size):
    hit, mated = found == probes["identity"][:, None], probes["identity"] < size
    rates = [hit[mated, 0].mean(), hit[mated].any(axis=1).mean()]
    if not mated.all():
        threshold = np.sort(scores[~mated, 0])[::-1][(~mated).sum() // 10]
        rates.append((hit[:, 0] & (scores[:, 0] > threshold))[mated].mean())
    return rates


def flat_search(gallery, probes, depth=10):
    groups = np.array_split(probes["embedding"], -(-len(probes["embedding"]) // 4096))  # faster than all at once
    found = [faiss.knn(group, gallery["embedding"], depth, faiss.METRIC_INNER_PRODUCT) for group in groups]
    return figures(*map(np.concatenate, zip(*found, strict=True)), probes, len(gallery["identity"]))


def streamed_search(path, probes):
    heap, rows = faiss.ResultHeap(len(probes["identity"]), 10, keep_max=True), 0
    request = Request({"identity": Column("identity"), "embedding": Column("embedding", vector=True)})
    for batch in batches(path, request, "gallery"):
        scores, found = faiss.knn(
            probes["embedding"], columns.vectors(batch, "embedding"), 10, faiss.METRIC_INNER_PRODUCT
        )
        heap.add_result(scores, columns.numbers(batch, "identity")[found])
        rows += len(batch)
    heap.finalize()
    return figures(heap.D, heap.I, probes, rows)


def as_table(gallery):
    vectors = pa.FixedSizeListArray.from_arrays(gallery["embedding"].reshape(-1), gallery["embedding"].shape[1])
    return pa.table({"identity": gallery["identity"], "embedding": vectors})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, (gallery, probes) = tmp_path_factory.mktemp("faces"), faces()
    pq.write_table(as_table(gallery), folder / "gallery.parquet")
    pq.write_table(as_table(probes), folder / "probes.parquet")
    for name, column in gallery.items():
        np.save(folder / name, column)
    yield folder
    for path in folder.iterdir():
        path.unlink()


@pytest.mark.parametrize("screen", available_screens())
def test_arrays(race, monkeypatch, screen):
    monkeypatch.setenv("FASTMETRICS_SCREEN", screen)
    race(lambda: ours(*faces()), faiss=lambda: flat_search(*faces()))


def test_npy(race, files):
    gallery, probes = faces()
    race(
        lambda: ours(files / "embedding.npy", probes, gallery_labels=files / "identity.npy"),
        faiss=lambda: flat_search(gallery | {"embedding": np.load(files / "embedding.npy", mmap_mode="r")}, probes),
    )


def test_parquet(race, files):
    path, probes = files / "gallery.parquet", faces()[1]
    race(lambda: ours(path, probes), faiss=lambda: streamed_search(path, probes))


def test_arrow_with_text_identities(race):
    gallery, probes = (
        as_table(side).set_column(0, "identity", pa.array(side["identity"]).cast("str")) for side in faces()
    )
    race(lambda: ours(gallery, probes), faiss=lambda: flat_search(*faces()))


def test_batches_of_32(race):
    gallery, probes = faces()

    def streamed():
        evaluator = fm.IdentificationEvaluator(probes, rank=[1, 10])
        for start in range(0, MILLION, 32):
            evaluator.update({name: column[start : start + 32] for name, column in gallery.items()})
        return list(evaluator.compute().metrics.values())

    race(streamed, faiss=lambda: flat_search(gallery, probes))


def test_rank_100(race):
    race(lambda: ours(*faces(), 100), faiss=lambda: flat_search(*faces(), 100))


def test_command_line_from_parquet(peak, files):
    arguments = ["identification", f"{files}/gallery.parquet", f"{files}/probes.parquet"]
    assert "rank@10" in str(peak(command(*arguments)))


def test_ten_million_streamed(peak):
    script = """
import numpy as np, fastmetrics as fm
from fastmetrics.face.synthetic import SyntheticFaces
faces = SyntheticFaces(10_000_000, 3530, np.ones(512))
print(fm.evaluate_identification(faces.gallery(), faces.probes)["gallery"])"""
    assert peak(script) == ["10000000"]


SHAPES = {
    "open set": {"non_mated": 0.5},
    "flat": {"model": "flat"},
    "slow tail": {"model": "slow tail"},
    "mobilefacenet 128": {"model": "mobilefacenet"},
    "flat 1024": {"model": "flat", "width": 1024},
    "100 probes": {"probes": 100},
    "30000 probes": {"probes": 30_000},
    "10000 by 500": {"gallery": 10_000, "probes": 500},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shape(race, shape):
    inputs = faces(**SHAPES[shape])
    race(lambda: ours(*inputs), faiss=lambda: flat_search(*inputs), tolerance=1e-4)  # float32 can swap a near tie


@pytest.mark.filterwarnings("ignore")
def test_two_dask_workers_against_two_threads(cost, peak, tmp_path):
    gallery, probes = faces(model="flat")
    pq.write_table(as_table(gallery), path := tmp_path / "gallery.parquet", row_group_size=MILLION // 8)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local,
        Client(local) as client,
    ):
        assert cost(lambda: ours(path, probes), lambda: ours(path, probes, cluster=client)) == ours(path, probes)
        np.savez(tmp_path / "probes.npz", **probes)
        os.link(path, tmp_path / "again.parquet")
        for label, source in (("client, a million", str(path)), ("client, two million", f"{tmp_path}/*.parquet")):
            inputs = f"{source!r}, '{tmp_path}/probes.npz', cluster={local.scheduler_address!r}"
            assert peak(f"import fastmetrics as fm; print(fm.evaluate_identification({inputs}))", label)
    shutil.rmtree(tmp_path)
