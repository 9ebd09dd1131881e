"""The files that embeddings come in."""

import h5py
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import scipy.io

import fastmetrics as fm

VECTORS = np.random.default_rng(0).integers(-8, 8, (12, 5)).astype(np.float32)  # which bfloat16 holds exactly
IDENTITY = np.arange(12) // 3


def hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def as_bfloat16(path, arrays):
    safetensors.numpy.save_file(arrays | {"embedding": VECTORS.astype(ml_dtypes.bfloat16)}, path)


NAMED = {"a.h5": hdf5, "a.mat": scipy.io.savemat, "a.safetensors": as_bfloat16}
BARE = {
    "a.fvecs": np.hstack([np.full((12, 1), 5, "<i4").view("<f4"), VECTORS]).tobytes(),
    "a.fbin": np.array([12, 5], "<u4").tobytes() + VECTORS.tobytes(),
}


def figures(source, **options):
    return fm.evaluate_all_pairs(source, far=0.1, bootstrap=0, **options).metrics


@pytest.fixture(scope="module")
def expected():
    return figures({"identity": IDENTITY, "embedding": VECTORS})


@pytest.mark.parametrize("name", [*NAMED, *BARE])
def test_a_file_whole_and_cut_short(tmp_path, name, expected):
    path = tmp_path / name
    options = {} if name in NAMED else {"labels": {"identity": IDENTITY}}
    if name in NAMED:
        NAMED[name](path, {"identity": IDENTITY, "embedding": VECTORS})
    else:
        path.write_bytes(BARE[name])
    assert figures(path, **options) == expected
    content = path.read_bytes()
    for size in (0, 3, 50, len(content) - 5):
        path.write_bytes(content[:size])
        with pytest.raises(fm.InputError, match=name):
            figures(path, **options)


def test_a_file_for_each_image(tmp_path, expected):
    for row, vector in enumerate(VECTORS):
        (tmp_path / f"p{IDENTITY[row]}").mkdir(exist_ok=True)
        np.save(tmp_path / f"p{IDENTITY[row]}/{row:02}.npy", vector)
    assert figures(tmp_path) == expected
    np.save(tmp_path / "p1/04.npy", VECTORS[0, :3])
    with pytest.raises(fm.InputError, match=r"04\.npy has 3 numbers"):
        figures(tmp_path)


@pytest.mark.parametrize("name", ["a.pt", "a.pkl"])
def test_a_pickle_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x80\x04N.")
    with pytest.raises(fm.InputError, match=r"np\.savez"):
        figures(tmp_path / name)
