"""What checkpoints refuse, and the inputs that the law in test_laws.py does not cover."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastmetrics as fm
from fastmetrics.io import binary, memory
from tests.detection import samples as boxes
from tests.engine.killing import in_small_steps, killed, killed_until_done
from tests.test_laws import CASES, as_table, assert_same, stored

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
BINARY = CASES["binary"]
RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def half_done(tmp_path, monkeypatch):
    """A run of classification that was killed in its last file, having spilled."""
    stored(BINARY, tmp_path / "rows")
    in_small_steps(monkeypatch, 2000)

    def run(**options):
        return fm.evaluate_classification("rows", checkpoint="place", checkpoint_every=0, memory="100kB", **options)

    assert killed(run, saves=12) is None
    return run


def resumes(function, *inputs, saves=2, **options):
    report, kills = killed_until_done(
        lambda: function(*inputs, checkpoint="place", checkpoint_every=0, **options), saves
    )
    assert kills
    expected = function(*inputs, **options)
    if isinstance(report, pa.Table):
        assert report.equals(expected, check_metadata=True)
    else:
        assert_same(report, expected)


def test_finished_files_and_row_groups_are_not_read_again(half_done, monkeypatch):
    read, read_batches = [], binary.read_batches
    monkeypatch.setattr(
        binary, "read_batches", lambda batches, *rest: read_batches((read.append(len(b)) or b for b in batches), *rest)
    )
    assert_same(half_done(), fm.evaluate_classification(BINARY.rows))
    assert sum(read) < BINARY.size * 0.6


def test_other_options_are_refused(half_done, tmp_path):
    with pytest.raises(fm.InputError, match="place is of a run that differs in `beta`"):
        half_done(beta=2)
    with pytest.raises(fm.InputError, match="`task`"):
        fm.evaluate_quality("rows", checkpoint="place")
    assert half_done(threads=1)["rows"] == BINARY.size


@pytest.mark.parametrize("change", ["rewrite", "remove", "add"])
def test_changed_files_are_refused(half_done, tmp_path, change):
    first = tmp_path / "rows/0.parquet"
    if change == "remove":
        first.unlink()
    else:
        pq.write_table(pq.read_table(first)[1:], first if change == "rewrite" else tmp_path / "rows/3.parquet")
    with pytest.raises(fm.InputError, match="differs in `data`"):
        half_done()


def test_other_probes_are_refused(tmp_path):
    case = CASES["identification-ties"]
    gallery, probes = stored(case, tmp_path / "rows")
    assert (
        killed(lambda: fm.evaluate_identification(gallery, probes, checkpoint="place", checkpoint_every=0), 1) is None
    )
    with pytest.raises(fm.InputError, match="differs in `probes`"):
        fm.evaluate_identification(gallery, probes | {"embedding": probes["embedding"] * 2}, checkpoint="place")


def test_a_lost_or_cut_spill_file_is_refused(half_done, tmp_path):
    [spill] = tmp_path.glob("place.*.spill")
    spill.write_bytes(spill.read_bytes()[:1000])
    with pytest.raises(fm.InputError, match="cut short"):
        half_done()
    spill.unlink()
    with pytest.raises(fm.InputError, match="is missing, and its checkpoint needs it"):
        half_done()


def test_another_file_is_never_taken_for_a_checkpoint(half_done, tmp_path):
    with pytest.raises(fm.InputError, match="is a checkpoint, not a state"):
        fm.load_state("place")
    BINARY.new().save("state")
    (tmp_path / "notes").write_text("mine")
    for path in ("state", "notes"):
        with pytest.raises(fm.InputError, match=f"checkpoint: {path} is"):
            fm.evaluate_classification("rows", checkpoint=path)
        assert (tmp_path / path).exists()


def test_uses_that_cannot_work_are_refused():
    with pytest.raises(fm.OptionError, match="must be files"):
        fm.evaluate_classification(iter([BINARY.rows]), checkpoint="place")
    with pytest.raises(fm.OptionError, match="Pass that to `evaluate`"):
        BINARY.new(checkpoint="place").update(BINARY.rows)
    evaluator = BINARY.new(checkpoint="place")
    evaluator.evaluate(BINARY.rows)
    with pytest.raises(fm.OptionError, match="one call"):
        evaluator.evaluate(BINARY.rows)
    for options in ({"checkpoint_every": 1}, *({"checkpoint": "a", name: "./a"} for name in ("cluster", "save_state"))):
        with pytest.raises(fm.OptionError, match="^checkpoint"):
            BINARY.new(**options)


@pytest.mark.parametrize("source", ["rows", "rows/*"])
def test_a_checkpoint_among_the_inputs_files_is_refused(tmp_path, source):
    stored(BINARY, tmp_path / "rows")
    with pytest.raises(fm.OptionError, match="would be read as a part of data"):
        fm.evaluate_classification(source, checkpoint="rows/place")


def test_a_resumed_run_says_so_and_names_rows_as_before(monkeypatch, caplog):
    in_small_steps(monkeypatch, 10)
    scores = np.append(np.ones(99), np.nan)
    pq.write_table(pa.table({"label": np.arange(100) % 2, "score": scores}), "rows.parquet", row_group_size=20)
    assert killed(lambda: fm.evaluate_classification("rows.parquet", checkpoint="place", checkpoint_every=0), 5) is None
    with pytest.raises(fm.InputError, match="^rows.parquet, row 99,"):
        fm.evaluate_classification("rows.parquet", checkpoint="place")
    assert "going on from place" in caplog.text


def test_a_short_run_saves_nothing(tmp_path):
    report = killed(lambda: fm.evaluate_classification(BINARY.rows, checkpoint="place"), saves=0)
    assert report["rows"] == BINARY.size
    assert not list(tmp_path.iterdir())


def test_a_gallery_with_labels_apart_and_distractors(monkeypatch):
    monkeypatch.setattr(memory, "rows_per_batch", lambda *_: 70)
    gallery, distractors = RANDOM.normal(size=(2, 300, 8))
    gallery[100] = np.nan
    np.save("gallery.npy", gallery)
    np.save("distractors.npy", distractors)
    pq.write_table(pa.table({"identity": np.arange(300)}), "labels.parquet")
    probes = {"identity": np.arange(50), "embedding": gallery[:50] + RANDOM.normal(size=(50, 8))}
    options = {"gallery_labels": "labels.parquet", "distractors": "distractors.npy", "missing": "drop"}
    resumes(fm.evaluate_identification, "gallery.npy", probes, **options)


def test_ready_scores(monkeypatch):
    monkeypatch.setattr(memory, "rows_per_batch", lambda *_: 7)
    gallery, probes, scores = {"identity": np.arange(40)}, {"identity": np.arange(30)}, RANDOM.random((30, 40))
    probe, row = np.divmod(np.arange(scores.size), 40)
    resumes(fm.evaluate_retrieval, gallery, probes, score_matrix=scores)
    for given in (scores, {"probe": probe, "gallery": row, "score": scores.ravel()}):
        resumes(fm.evaluate_identification, gallery, probes, score_matrix=given)


def test_nearest(monkeypatch):
    in_small_steps(monkeypatch, 50)
    vectors = RANDOM.integers(3, size=(400, 6)) + 1.0
    pq.write_table(as_table({"id": [f"image{i}" for i in range(400)], "embedding": vectors}), "gallery.parquet")
    resumes(fm.nearest, "gallery.parquet", vectors[:20], k=5)


def test_a_json_dump(tmp_path, monkeypatch):
    monkeypatch.setattr("fastmetrics.io.json.stream.BLOCK", 20_000)
    truth, results = boxes.dataset(0, images=20, per_image=60)
    for i, part in enumerate((results[::2], results[1::2])):
        (tmp_path / f"{i}.json").write_text(json.dumps(part))
    resumes(fm.evaluate_detection, truth, "*.json", protocol="voc10")


def test_lists_of_genuine_and_impostor_scores(tmp_path):
    for name in ("genuine1", "genuine2", "impostors1", "impostors2"):
        np.savetxt(f"{name}.txt", RANDOM.random(50))
    resumes(fm.evaluate_verification, "genuine*.txt", impostors="impostors*.txt", n_folds=2, saves=1)


def test_a_saved_state_holds_what_the_checkpoint_had_spilled(half_done):
    report = half_done(save_state="state")
    assert_same(fm.load_state("state").compute(), report)


def test_the_command_line(cli, half_done):
    assert cli("classification", "rows", "--checkpoint", "place", "--json")["counts"]["rows"] == BINARY.size
