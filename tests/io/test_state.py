import numpy as np
import pyarrow as pa
import pytest

import fastmetrics as fm
from fastmetrics.io.arrow import text_array
from fastmetrics.io.files import writing
from fastmetrics.io.state import StateFile, digest, write_tree

TREE = {"a": np.arange(6.0).reshape(2, 3), "b": [text_array(["x", None, "", "猫"])[1:]], "c": {"k": [1]}}


def test_no_changed_or_cut_file_gives_other_records(tmp_path):
    with writing(tmp_path / "state") as file:
        write_tree(file, TREE)
    stored = (tmp_path / "state").read_bytes()
    assert digest(StateFile(stored).tree()) == digest(TREE)
    refused = 0
    for at in range(len(stored)):
        for damaged in (stored[:at], stored[:at] + bytes([stored[at] ^ 1]) + stored[at + 1 :]):
            try:
                assert digest(StateFile(damaged).tree()) == digest(TREE)  # padding carries nothing
            except fm.InputError:
                refused += 1
    assert refused > len(stored)


@pytest.mark.parametrize(
    ("metadata", "message"), [({}, "not a fastmetrics"), ({"fastmetrics.format": "99"}, "Upgrade")]
)
def test_foreign_files(tmp_path, metadata, message):
    pa.ipc.new_file(tmp_path / "state", pa.schema([], metadata)).close()
    with pytest.raises(fm.InputError, match=message):
        fm.load_state(tmp_path / "state")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), writing(tmp_path / "file") as file:  # noqa: PT012
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
