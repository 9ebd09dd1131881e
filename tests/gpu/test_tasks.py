"""Whole tasks give the CPU's report, bit for bit."""

import copy
import pickle

import numpy as np
import pytest
import torch

import fastmetrics as fm
from tests.face import samples

SIMILARITIES = ["cosine", "dot", "euclidean"]


def assert_identical(found, expected):
    assert found.to_json() == expected.to_json()
    assert found.tables.keys() == expected.tables.keys()
    for name, table in expected.tables.items():
        np.testing.assert_equal(found.tables[name].to_pydict(), table.to_pydict(), name)


def assert_as_on_cpu(evaluate, *inputs, **options):
    assert_identical(evaluate(*inputs, **options, device="cuda"), evaluate(*inputs, **options))


def with_tensor(faces, tensor):
    return faces | {"embedding": tensor(faces["embedding"])}


@pytest.fixture(params=samples.KINDS)
def hard(request):
    index = samples.KINDS.index(request.param)
    return *samples.faces(index, request.param, 900, 120, 21), SIMILARITIES[index % 3]


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("kind", samples.KINDS)
def test_identification(kind, similarity, small_buffers):
    shapes = [(5, np.float32, "identity"), (67, np.float64, "image"), (32, np.float16, "identity")]
    for seed, (width, dtype, rank_by) in enumerate(shapes):
        inputs = samples.faces(seed, kind, gallery=2500, probes=130, width=width, dtype=dtype)
        assert_as_on_cpu(fm.evaluate_identification, *inputs, rank=[1, 12], similarity=similarity, rank_by=rank_by)


@pytest.mark.parametrize(("gallery", "probes", "width"), [(1, 1, 1), (129, 127, 128), (31, 257, 129), (700, 3, 515)])
def test_ragged_sizes(gallery, probes, width):
    inputs = samples.faces(0, "normal", gallery, probes, width)
    assert_as_on_cpu(fm.evaluate_identification, *inputs, rank=40)
    assert fm.nearest(*inputs, k=40, device="cuda") == fm.nearest(*inputs, k=40)


def test_a_few_identities_fill_the_gallery(small_buffers):
    """Their many rows must not count as many rivals, and a probe's own must not count at all."""
    gallery, probes = samples.faces(gallery=2000)
    gallery["identity"], probes["identity"] = np.arange(2000) % 7, np.arange(70) % 3 * 4
    assert_as_on_cpu(fm.evaluate_identification, gallery, probes, rank=[1, 2, 3, 4, 5, 6, 7])


def test_probes_that_are_in_the_gallery(small_buffers):
    faces = samples.faces(gallery=400)[0] | {"id": np.arange(400)}
    assert_as_on_cpu(fm.evaluate_identification, faces, faces, exclude_self=True)


def test_all_pairs(hard, small_buffers):
    faces, _, similarity = hard
    options = {"far": [0.0, 1e-4, 0.1], "similarity": similarity, "by": "site", "hardest": 7}
    assert_as_on_cpu(fm.evaluate_all_pairs, faces | {"site": np.arange(900) % 3}, **options)


def test_retrieval(hard, small_buffers):
    gallery, probes, similarity = hard
    gallery["identity"][5::50] = ["-1"] * 18
    gallery["camera"], probes["camera"] = np.arange(900) % 3, np.arange(120) % 4
    assert_as_on_cpu(fm.evaluate_retrieval, gallery, probes, similarity=similarity)


def test_megaface(hard, small_buffers):
    gallery, probes, similarity = hard
    probes["identity"] = np.arange(120) // 4
    options = {"protocol": "megaface", "rank": [1, 40], "similarity": similarity}
    assert_as_on_cpu(fm.evaluate_identification, gallery, probes, **options)


def test_nearest(hard, small_buffers):
    gallery, probes, similarity = hard
    gallery["id"] = np.arange(900) * 7
    expected = fm.nearest(gallery, probes, similarity=similarity)
    assert fm.nearest(gallery, probes, similarity=similarity, device="cuda") == expected


def test_verification(hard):
    faces, _, similarity = hard
    left, right = np.random.default_rng(0).integers(900, size=(2, 2000))
    pairs = {"left": left, "right": right, "label": left % 2}
    assert_as_on_cpu(fm.evaluate_verification, pairs, embeddings=faces | {"id": range(900)}, similarity=similarity)


@pytest.mark.parametrize("evaluate", [fm.evaluate_identification, fm.evaluate_retrieval, fm.evaluate_all_pairs])
def test_a_gallery_too_large_for_the_gpu(evaluate, small_buffers, full_memory):
    gallery, probes = samples.faces(kind="lattice", gallery=900)
    assert_as_on_cpu(evaluate, *([gallery] if evaluate is fm.evaluate_all_pairs else [gallery, probes]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_tensors_stay_on_the_device(dtype, tensor, monkeypatch):
    sides = samples.faces(gallery=400)
    gallery, probes = (with_tensor(side, lambda values: tensor(values).to(dtype)) for side in sides)
    probes["embedding"] = probes["embedding"].T.contiguous().T.requires_grad_()
    jobs = {fm.evaluate_identification: (gallery, probes), fm.evaluate_retrieval: (gallery, probes)}
    jobs[fm.evaluate_all_pairs] = (gallery,)
    expected = {evaluate: evaluate(*inputs) for evaluate, inputs in jobs.items()}
    bare = gallery["embedding"], probes["embedding"]
    expected_rows = fm.nearest(*bare)

    def flat_to_numpy(values, to_numpy=torch.Tensor.numpy):
        assert values.ndim == 1, "embeddings left the device"
        return to_numpy(values)

    monkeypatch.setattr(torch.Tensor, "numpy", flat_to_numpy)
    for evaluate, inputs in jobs.items():
        assert_identical(evaluate(*inputs, device="cuda"), expected[evaluate])
    assert fm.nearest(*bare, device="cuda") == expected_rows


def test_a_refilled_tensor_and_saved_states(tensor, small_buffers):
    gallery, probes = samples.faces(gallery=1200)
    expected = fm.evaluate_identification(gallery, probes)
    first = fm.IdentificationEvaluator(with_tensor(probes, tensor), device="cuda")
    buffer = tensor(np.zeros((100, 24), np.float32))
    for start in range(0, 800, 100):
        buffer.copy_(tensor(gallery["embedding"][start : start + 100]))
        first.update({"identity": gallery["identity"][start : start + 100], "embedding": buffer})
    rest = {name: column[800:] for name, column in gallery.items()}

    assert_identical(fm.load_state(first.to_bytes()).update(rest).compute(), expected)
    assert_identical(fm.load_state(first.to_bytes(), device="cuda").update(rest).compute(), expected)
    assert pickle.loads(pickle.dumps(first)).options.device == copy.copy(first).options.device == "cuda"
    assert_identical(first.merge(fm.IdentificationEvaluator(probes).update(rest)).compute(), expected)


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")
def test_unusable_rows(tensor):
    gallery, probes = samples.faces(gallery=300)
    gallery["embedding"][17, 3], gallery["embedding"][40] = np.nan, 0
    with pytest.raises(fm.InputError, match="gallery, row 17, .*NaN or null at position 3"):
        fm.evaluate_identification(with_tensor(gallery, tensor), probes, device="cuda")
    assert_as_on_cpu(fm.evaluate_identification, with_tensor(gallery, tensor), probes, missing="drop")


def test_files_through_the_command_line(cli, tmp_path):
    for name, side in zip(("gallery", "probes"), samples.faces(gallery=300), strict=True):
        np.savez(tmp_path / name, identity=np.arange(len(side["identity"])), embedding=side["embedding"])
    command = "identification", tmp_path / "gallery.npz", tmp_path / "probes.npz", "--json"
    assert cli(*command, "--device=cuda") == cli(*command)
