"""How the variance of generated embeddings is shared among their principal directions."""

import json
import os
from pathlib import Path

import numpy as np
import pytest


def spectrum(name, width=512):
    """`edgeface` and `mobilefacenet` were measured on LFW, and have their own widths."""
    if name == "flat":
        return np.ones(width)
    if name == "slow tail":
        return 1 / np.arange(8, 8 + width)
    if not os.environ.get("FASTMETRICS_DATA"):
        pytest.skip("FASTMETRICS_DATA is not set")
    measured = json.loads(Path(os.environ["FASTMETRICS_DATA"], "face/lfw_mobilefacenet/spectra.json").read_text())
    if name == "mobilefacenet":
        return np.array(measured["mobilefacenet128"]["variances"])
    variances = np.array(measured["edgeface512"]["variances"])
    variances *= 0.99 / variances.sum()
    variances[192:] += 0.01 / 320  # EdgeFace uses 192 directions; this tail keeps the others from being empty
    return variances
