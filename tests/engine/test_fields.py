from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest

from fastmetrics.core.arrays import Floats
from fastmetrics.engine.fields import copied, from_bytes, from_tree, to_bytes
from fastmetrics.io import state
from fastmetrics.io.arrow import text_array
from fastmetrics.io.codebook import Codebook
from fastmetrics.io.spill import Keeper, Sliceable, SpillArea, Spilled


class Pair(NamedTuple):
    name: str
    values: Floats


@dataclass
class Everything:
    count: int = 0
    pair: Pair | None = None
    by_name: dict[str, list[Pair]] = field(default_factory=dict)
    events: Counter[str] = field(default_factory=Counter)
    labels: set[str] = field(default_factory=set)
    book: Codebook = field(default_factory=Codebook)
    long: Sliceable = field(default_factory=lambda: np.arange(50.0).reshape(25, 2))


@pytest.mark.parametrize(("memory", "kind"), [(1000, np.ndarray), (0, Spilled)])
def test_a_round_trip(monkeypatch, memory, kind):
    monkeypatch.setattr(state, "_ROWS_PER_RECORD", 7)
    pair = Pair("a", np.array([1.5, np.inf], np.float32))
    value = Everything(np.int64(3), pair, {"path": [pair]}, Counter(x=2), {"b"}, Codebook(text_array(["猫"])))
    loaded = from_bytes(Everything, to_bytes(value), Keeper(memory, SpillArea(None)))
    assert (loaded.count, loaded.events["x"], loaded.events["y"], loaded.labels) == (3, 2, 0, {"b"})
    assert loaded.book.keys.to_pylist() == ["猫"]
    for twin in (loaded.pair, *loaded.by_name["path"]):
        np.testing.assert_array_equal(twin.values, pair.values, strict=True)
    assert isinstance(loaded.long, kind)
    np.testing.assert_array_equal(loaded.long[3:20], value.long[3:20])


def test_a_field_that_a_file_lacks_takes_its_default():
    assert from_tree(Everything, {"count": 2}).labels == set()


def test_a_copy_has_its_own_containers():
    value = Everything(by_name={"a": []})
    twin = copied(value)
    twin.count += 1
    twin.by_name["a"].append(None)
    twin.events.update("x")
    twin.labels.add("x")
    assert (value.count, value.by_name, value.events, value.labels) == (0, {"a": []}, {}, set())
    assert twin.long is value.long
