import numpy as np
import pyarrow as pa
import pytest

import fastmetrics as fm
from fastmetrics.io import columns
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches

REQUEST = Request({"name": Column("name"), "v": Column("v", vector=True)})
NAMES, VECTORS = np.arange(20_001).astype(str), np.random.default_rng(0).random((20_001, 3))
TABLE = pa.table({"name": NAMES, "v": list(VECTORS)})


def refilled():
    room = np.empty((3, 4)).T
    for start in range(0, len(NAMES), 4):
        rows = len(NAMES[start : start + 4])
        room[:rows] = VECTORS[start : start + 4]
        yield {"Name": NAMES[start : start + 4], "v": room[:rows], "unused": None}


@pytest.mark.parametrize(
    "make",
    [refilled, lambda: TABLE.to_batches(4), lambda: TABLE.to_reader(4), lambda: [*TABLE[:9].to_batches(4), TABLE[9:]]],
)
def test_small_batches_are_joined_in_order(make):
    read = list(batches(make(), REQUEST, "data"))
    assert len(read) <= 10
    assert [name for batch in read for name in columns.keys(batch, "name").to_pylist()] == NAMES.tolist()
    np.testing.assert_array_equal(np.concatenate([columns.vectors(batch, "v") for batch in read]), VECTORS)


@pytest.mark.parametrize("size", [10, 100_000])
def test_record_batches_may_wrap_refilled_arrays(size):
    def wrapped():
        room = np.empty(size)
        for label in (0, 1, 0, 1):
            room[:] = label
            yield pa.record_batch({"label": np.full(size, label), "score": room})

    assert fm.evaluate_classification(wrapped())["auc"] == 1


def test_faults_keep_their_place():
    good = {"label": np.array([0, 1]), "score": np.array([0.1, 0.2])}
    with pytest.raises(fm.InputError, match="row 201, column 'score'"):
        fm.evaluate_classification([good] * 100 + [good | {"score": np.array([0, np.nan])}])
    with pytest.raises(fm.InputError, match="equal lengths"):
        fm.evaluate_classification([good | {"score": np.zeros(3)}, good | {"score": np.zeros(1)}])
    with pytest.raises(fm.InputError, match="no column 'label'.*'truth', 'score'"):
        fm.evaluate_classification([{"truth": good["label"], "score": good["score"]}] * 2)
