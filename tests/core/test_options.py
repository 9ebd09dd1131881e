import inspect

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics.core.machine import parse_size
from fastmetrics.face.identification.options import IdentificationOptions


def test_functions_have_real_signatures():
    parameters = inspect.signature(fm.evaluate_identification).parameters
    assert list(parameters)[:2] == ["gallery", "probes"]
    assert (parameters["rank"].default, parameters["rank"].kind) == ((1, 5, 10), inspect.Parameter.KEYWORD_ONLY)
    assert "similarity" in inspect.signature(fm.IdentificationEvaluator).parameters
    with pytest.raises(TypeError, match="rnak"):
        fm.evaluate_identification({}, {}, rnak=1)


def test_values_are_normalised():
    options = IdentificationOptions(rank=np.array([5, 1, 5]), far=0, by="site", threads=np.int8(2))
    assert (options.rank, options.far, options.by, options.threads) == ((1, 5), (0.0,), ("site",), 2)


@pytest.mark.parametrize(
    "bad",
    [
        {"rank": 0},
        {"rank": []},
        {"far": 5},
        {"threshold": np.nan},
        {"similarity": "l2"},
        {"memory": "lots"},
        {"encoding": "x"},
    ],
)
def test_bad_values_name_their_option(bad):
    with pytest.raises(fm.OptionError, match=f"^{next(iter(bad))}: "):
        IdentificationOptions(**bad)


def test_sizes():
    assert [parse_size(size) for size in (12, "2GB", "1.5 KiB", "3m")] == [12, 2 * 10**9, 1536, 3 * 10**6]
