"""Compiling, checking and choosing the GPU."""

import json
import re
import types
from pathlib import Path

import numpy as np
import pytest
import torch

import fastmetrics as fm
from fastmetrics.search.gpu import check, device, exact, memory, scan, screen
from tests.face import samples


@pytest.mark.parametrize(("architecture", "instruction"), [(80, r"\bmma\.sync"), (90, r"\bwgmma\.mma_async")])
def test_kernels_compile_to_int8_tensor_cores(architecture, instruction, python):
    script = Path(__file__).with_name("compile_kernels.py")
    ptx = json.loads(python(script, architecture, TRITON_INTERPRET="0").stdout)
    assert re.search(instruction + r"\S*\.s32\.s8\.s8", ptx["mark_kernel"])
    assert "fma.rn.f64" not in ptx["scores_kernel"] + ptx["norms_kernel"]


@pytest.mark.parametrize(
    ("owner", "name", "spoil", "part"),
    [
        (exact, "measure_norms", lambda norms: np.nextafter(norms, 0), "norms"),
        (scan, "score_pairs", lambda scores: scores * (1 + 2**-52), "screen"),
        (screen.TensorCoreScreen, "mark", lambda marks: marks & ~1, "screen"),
    ],
)
def test_a_faulty_gpu_is_caught(owner, name, spoil, part, monkeypatch):
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: spoil(sound(*args)))
    check.check_known_answers.cache_clear()
    with pytest.raises(fm.InputError, match=rf"failed its self-check \({part}\)"):
        fm.evaluate_identification(*samples.faces(), device="cuda")


@pytest.mark.parametrize(
    ("cuda", "available", "message"),
    [(None, False, "built without CUDA"), ("13.0", False, "no GPU was found"), ("13.0", True, "Tesla T4 has .* 7.5")],
)
def test_no_suitable_gpu(cuda, available, message, cli, monkeypatch, tmp_path):
    card = types.SimpleNamespace(name="Tesla T4", major=7, minor=5)
    monkeypatch.setattr(device, "INTERPRETED", False)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda: card)
    np.save(path := tmp_path / "faces.npy", np.eye(3))
    assert re.search(message, cli("nearest", path, path, "--device=cuda", code=3))


def test_past_the_width_limit():
    wide = np.ones((2, 65_537), np.float32)
    with pytest.raises(fm.InputError, match="limit of 65,536"):
        fm.nearest(wide, wide, device="cuda")


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::UserWarning:distributed")
@pytest.mark.parametrize("evaluate", [fm.evaluate_identification, fm.evaluate_all_pairs])
def test_only_the_workers_of_a_cluster_use_a_gpu(evaluate, monkeypatch, tmp_path):
    distributed = pytest.importorskip("distributed")
    gallery, probes = samples.faces(gallery=400)
    gallery["identity"] = np.array([name or f"nobody {i}" for i, name in enumerate(gallery["identity"])])
    for start in (0, 200):
        np.savez(tmp_path / f"{start}.npz", **{name: column[start:][:200] for name, column in gallery.items()})
    inputs = [tmp_path] if evaluate is fm.evaluate_all_pairs else [tmp_path, probes]

    def has_checked_its_gpu():
        from fastmetrics.search.gpu.check import check_known_answers

        return check_known_answers.cache_info().currsize > 0

    monkeypatch.setattr(memory, "current_device", pytest.fail)  # in this process
    shape = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**shape) as cluster, distributed.Client(cluster) as client:
        assert evaluate(*inputs, cluster=client, device="cuda").tables == evaluate(*inputs).tables
        assert list(client.run(has_checked_its_gpu).values()) == [True, True]


@pytest.mark.parametrize("shape", [(1001,), (333, 7), (2, 900)])
def test_a_large_array_goes_over_in_stages(shape, monkeypatch):
    monkeypatch.setattr(memory, "_STAGE_BYTES", 1000)
    values = np.random.default_rng(0).random(shape)
    values.flags.writeable = False  # as Arrow's and a mapped file's are
    np.testing.assert_array_equal(memory.uploaded(values).cpu(), values)


@pytest.mark.parametrize(("free", "cached", "expected"), [(40, 0, True), (30, 0, False), (30, 10, True)])
def test_a_quarter_of_the_memory_stays_free(free, cached, expected, monkeypatch):
    monkeypatch.setattr(memory, "INTERPRETED", False)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free, 100))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: 20 + cached)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda: 20)
    assert memory.has_room(10) == expected
