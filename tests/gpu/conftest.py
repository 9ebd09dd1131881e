"""These tests run on a GPU if there is one, and otherwise under Triton's interpreter."""

import os

import pytest
import torch

ON_CARD = torch.cuda.is_available()
if not ON_CARD:
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def tensor():
    """An array as a tensor where the kernels run."""
    return lambda values: torch.as_tensor(values).to("cuda" if ON_CARD else "cpu")


@pytest.fixture
def small_buffers(monkeypatch):
    """Small inputs then take many blocks, tiles and steps, and overflow the buffer of survivors."""
    from fastmetrics.search.gpu import device, scan

    monkeypatch.setattr(device, "CAPACITY", 20_000)
    monkeypatch.setattr(device.Gpu, "block_bytes", 50_000)
    monkeypatch.setattr(device.Gpu, "tile_rows", 333)
    monkeypatch.setattr(scan, "FIRST_PAIRS", 10_000)


@pytest.fixture
def full_memory(monkeypatch):
    """No gallery may stay on the GPU, so all stream from the host in short stretches."""
    from fastmetrics.search.gpu import memory, scan

    monkeypatch.setattr(memory, "has_room", lambda size: False)
    monkeypatch.setattr(scan, "STEP_BYTES", 30_000)


def pytest_report_header():
    return f"kernels run on: {torch.cuda.get_device_name() if ON_CARD else 'the interpreter'}"
