"""What must hold for every task's evaluator."""

import copy
import itertools
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import fastmetrics as fm
from fastmetrics.core.declaring import key_text
from fastmetrics.tasks import TASKS
from tests.detection import samples as boxes
from tests.engine.killing import in_small_steps, killed_until_done
from tests.face import samples
from tests.temporal import samples as segments


class Case(NamedTuple):
    task: str
    fixed: tuple  # what the constructor takes
    rows: dict  # what streams
    options: dict
    other_options: dict  # ones that change the result
    spoilt: str  # a column that must not be NaN

    def new(self, **options):
        return getattr(fm, TASKS[self.task].evaluator)(*self.fixed, **self.options | options)

    def split(self, *cuts):
        edges = [0, *cuts, None]
        return [{name: column[a:b] for name, column in self.rows.items()} for a, b in itertools.pairwise(edges)]

    def whole(self, **options):
        return self.new(**options).update(self.rows).compute()

    @property
    def size(self):
        return len(self.rows[self.spoilt])


def identification(kind, width):
    gallery, probes = samples.faces(kind=kind, gallery=3000, probes=150, width=width)
    return Case("identification", (probes,), gallery, {"by": "site"}, {"rank": 3}, "embedding")


def classification(kind, size, **options):
    random = np.random.default_rng(0)
    rows = {
        "binary": {"label": random.integers(2, size=size), "score": random.random(size).round(3)},
        "scores": {"label": random.integers(30, size=size), "score": random.random((size, 30)).round(2)},
        "labels": {name: random.geometric(0.05, size) for name in ("label", "prediction")},
        "several": {"label": random.random((size, 20)) < 0.2, "score": random.random((size, 20), np.float32)},
    }[kind]
    rows |= {"user": random.geometric(0.01, size), "site": random.choice(["eu", "us"], size), "w": random.random(size)}
    return Case("classification", (), rows, options | {"curve_points": 600}, {"beta": 2}, list(rows)[1])


def detection(protocol):
    truth, results = boxes.dataset(0, images=60, per_image=100)
    fixed = boxes.table(truth["annotations"], ["image_id", "category_id", "bbox", "iscrowd"])
    images = boxes.table([image | {"image_id": image["id"]} for image in truth["images"]], ["image_id", "site"])
    options = {"protocol": protocol, "box_format": "xywh", "images": images, "by": "site"}
    return Case("detection", (fixed,), boxes.table(results), options, {"strict": True}, "score")


def face_pairs(task):
    gallery, probes = samples.faces(kind="lattice", gallery=900, probes=700, width=12)
    if task == "retrieval":
        return Case(task, (gallery,), probes, {"by": "site"}, {"ap_rule": "trapezoid"}, "embedding")
    return Case(task, (), probes, {"by": "site"}, {"far": 0.5}, "embedding")


def verification(**options):
    random = np.random.default_rng(0)
    rows = {
        "label": random.integers(2, size=20_000),
        "score": random.random(20_000).round(3),
        "site": random.integers(5, size=20_000),
    }
    return Case("verification", (), rows, options | {"curve_points": 500}, {"threshold": 1}, "score")


def temporal(task, **options):
    truth, predictions = segments.dataset(0, videos=100)
    return Case(task, (truth,), predictions, options | {"by": "site"}, {"iou": 0.1}, "score")


def quality():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    rows = {"mos": np.tanh(x + noise / 3).round(1), "prediction": x, "site": noise > 0}
    return Case("quality", (), rows, {"by": "site"}, {"mapping": "cubic"}, "mos")


def outlines(iou_type):
    truth, results = boxes.with_outlines(1, images=15, per_image=60)
    rows = {
        name: [result[name] for result in results]
        for name in ("image_id", "category_id", "segmentation", "keypoints", "score")
    }
    fixed = {name: [own[name] for own in truth["annotations"]] for name in [*list(rows)[:4], "area", "bbox"]}
    images = [{"image_id": [own["id"]], "width": [own["width"]], "height": [own["height"]]} for own in truth["images"]]
    return Case(
        "detection",
        (fixed,),
        rows,
        {"iou_type": iou_type, "images": images, "errors": True, "box_format": "xywh"},
        {"strict": True},
        "score",
    )


CASES = {
    "masks": outlines("segm"),
    "keypoints": outlines("keypoints"),
    "activitynet": temporal("temporal"),
    "thumos14": temporal("temporal", protocol="thumos14"),
    "proposals": temporal("proposals"),
    "quality": quality(),
    "all-pairs": face_pairs("all-pairs"),
    "retrieval": face_pairs("retrieval"),
    "verification": verification(n_folds=3, by="site"),
    "verification-nearest": verification(fold="site", far_rule="nearest", lower_is_better=True),
    "coco": detection("coco"),
    "voc": detection("voc10"),
    "identification-ties": identification("lattice", 12),
    "identification-wide": identification("normal", 900),
    "binary": classification("binary", 30_000, versus="w", at_fpr=0.1),
    "binary-weighted": classification("binary", 30_000, weight="w", by="site", group="user", max_fpr=0.3),
    "multi-class": classification("scores", 3000, top_k=3, by="site"),
    "predicted-labels": classification("labels", 3000, by="user", weight="w"),
    "multi-label": classification("several", 3000, by="site"),
}
_PLAIN = "keypoints", "activitynet", "verification-nearest", "voc", "identification-wide", "binary"
for name in CASES.keys() - _PLAIN:
    CASES[name].options["bootstrap"] = 6


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def assert_same(a, b):
    assert (a.task, a.options, a.counts, a.notes) == (b.task, b.options, b.counts, b.notes)
    assert a.metrics == pytest.approx(b.metrics, rel=1e-12, abs=0, nan_ok=True)
    assert a.evaluation_set == b.evaluation_set
    if a.replicates:
        assert (a.replicates.pairing, list(a.replicates.samples)) == (b.replicates.pairing, list(b.replicates.samples))
    assert a.tables.keys() == b.tables.keys()
    for name, table in a.tables.items():
        assert table.schema == b.tables[name].schema
        for left, right in zip(table.columns, b.tables[name].columns, strict=True):
            if pa.types.is_floating(left.type):
                np.testing.assert_allclose(left.to_numpy(), right.to_numpy(), rtol=1e-12, err_msg=name)
            else:
                assert left == right, name


def test_every_task_has_a_case():
    assert {case.task for case in CASES.values()} == set(TASKS)


@pytest.mark.parametrize("missing", ["error", "drop"])
def test_every_figure_is_declared_once(case, missing):
    evaluator = case.new(missing=missing).update(case.rows)
    report, figures = evaluator.compute(), TASKS[case.task].figures(evaluator.options)
    assert len({figure.name for figure in figures}) == len(figures)
    sliced = [table for name, table in report.tables.items() if name.startswith("by_")]
    keys = {*report, *(key for table in sliced for key in table.column_names[1:] if key != "id")}
    assert keys <= {key for figure in figures for key in figure.keys}


@pytest.mark.parametrize("size", [7, 32, 1300])
def test_batch_size(case, size):
    evaluator = case.new()
    for batch in case.split(0, *range(1, case.size, size)):
        evaluator.update(batch)
    assert_same(evaluator.compute(), case.whole())


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 5}, {"memory": "1MB"}, {"memory": "100kB"}])
def test_resources(case, options):
    if case.task == "identification" and options.get("memory") == "100kB":
        options = {"memory": "600kB"}  # its state does not spill
    assert_same(case.whole(**options), case.whole())


def test_shards_merge_in_any_order(case):
    parts = case.split(1, case.size // 3, case.size // 3, case.size - 50)
    shards = [case.new(shard=i).update(part) for i, part in enumerate(parts)]
    before = shards[1].compute()
    merged = shards[4].merge(shards[1]).merge(case.new().merge(shards[3]).merge(shards[0].merge(shards[2])))
    assert_same(merged.compute(), case.whole())
    assert_same(shards[1].compute(), before)


def test_one_evaluator_takes_shards_out_of_order(case):
    first, second = case.split(case.size // 2)
    assert_same(case.new().update(second, shard=1).update(first, shard=0).compute(), case.whole())


def test_unplaced_shards_count_in_the_order_of_merging(case):
    a, b, c = case.split(case.size // 4, case.size // 2)
    other = case.new().update(b)
    merged = case.new().update(a).merge(other).update(c)
    other.update(a)
    assert_same(merged.compute(), case.whole())


def test_merge_refuses_what_does_not_belong(case):
    one, other = (case.new(shard=0).update(case.rows) for _ in range(2))
    with pytest.raises(fm.InputError, match="shard 0 twice"):
        one.merge(other)
    unplaced = case.new().update(case.rows)
    with pytest.raises(fm.InputError, match="same shard twice"):
        one.merge(unplaced).merge(unplaced)
    with pytest.raises(fm.InputError, match=f"different options: {next(iter(case.other_options))}"):
        one.merge(case.new(**case.other_options))
    if case.fixed:
        shorter = {name: column[:-1] for name, column in case.fixed[0].items()}
        with pytest.raises(fm.InputError, match="states of different"):
            one.merge(case._replace(fixed=(shorter,)).new())


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_compute_save_and_load_midway(case, tmp_path, memory):
    first, second = case.split(case.size // 2)
    evaluator = case.new(memory=memory).update(first)
    midway = evaluator.compute()
    evaluator.save(tmp_path / "state")
    loaded = fm.load_state(tmp_path / "state", memory=memory)
    assert_same(loaded.compute(), midway)
    assert_same(loaded.update(second).compute(), case.whole())
    assert_same(fm.load_state(tmp_path / "state").merge(case.new().update(second)).compute(), case.whole())
    assert_same(evaluator.update(second).compute(), case.whole())


def test_copy_and_reset(case):
    first, second = case.split(case.size // 2)
    evaluator = case.new(threads=1).update(first)
    twin = copy.deepcopy(evaluator)
    assert twin.options.threads == 1
    assert_same(evaluator.reset().update(case.rows).compute(), case.whole())
    assert_same(twin.update(second).compute(), case.whole())


def test_a_failed_update_has_no_effect(case):
    first, second = case.split(100)
    spoilt = np.array(second[case.spoilt], float)
    spoilt[-1] = np.nan
    evaluator = case.new(memory="1MB").update(first)
    with pytest.raises(fm.InputError, match="row"):
        evaluator.update([case.rows, case.rows, second | {case.spoilt: spoilt}])
    assert_same(evaluator.update(second).compute(), case.whole())


def test_callers_may_reuse_their_arrays(case):
    def refilled():
        for batch in case.split(*range(1400, case.size, 1400)):
            array = np.array(batch[case.spoilt])
            yield batch | {case.spoilt: array}
            array[:] = 1

    assert_same(case.new().update(refilled()).compute(), case.whole())
    evaluator = case.new()
    for batch in refilled():
        evaluator.update(batch)
    assert_same(evaluator.compute(), case.whole())


def test_callers_may_change_the_fixed_side(case):
    fixed = copy.deepcopy(case.fixed)
    evaluator = case._replace(fixed=fixed).new()
    for column in (column for side in fixed for column in side.values() if isinstance(column, np.ndarray)):
        column[:] = column[:1]
    assert_same(evaluator.update(case.rows).compute(), case.whole())


def test_two_python_threads(case):
    with ThreadPoolExecutor(2) as pool:
        for report in pool.map(lambda _: case.whole(), range(4)):
            assert_same(report, case.whole())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork(case):
    expected = case.whole()
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_same(case.whole(), expected), daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def as_table(rows):
    return pa.table({name: list(own) if getattr(own, "ndim", 1) > 1 else own for name, own in rows.items()})


def test_column_order(case):
    assert_same(case.new().update(dict(reversed(case.rows.items()))).compute(), case.whole())


def test_partitioned_and_flat_files_by_path_and_by_uri(case, tmp_path):
    table = as_table(case.rows)
    key = next(name for name in ("camera", "site", "category_id", "label", "identity") if name in case.rows)
    values = table[key].unique().drop_null()[:8]
    parts = [table.filter(pc.equal(table[key], value)) for value in values]
    for i, (value, part) in enumerate(zip(values, parts, strict=True)):
        (folder := tmp_path / f"in parts/{i}/{key}={quote(key_text(value.as_py()))}").mkdir(parents=True)
        pq.write_table(part.drop_columns(key), folder / "rows.parquet")
    pq.write_table(pa.concat_tables(parts), tmp_path / "flat.parquet")
    expected = case.new().update(tmp_path / "flat.parquet").compute()
    for source in (tmp_path / "in parts", (tmp_path / "in parts").as_uri() + "/?/*/*.parquet"):
        assert_same(case.new().update(source).compute(), expected)


KEYS = "identity", "image_id", "category_id", "video", "label", "prediction", "site", "user"


def keys_of(case):
    """The columns of names and ids, as text."""
    table = as_table(case.rows)
    flat = [name for name in KEYS if name in case.rows and not pa.types.is_nested(table[name].type)]
    return {name: table[name].cast(pa.string()) for name in flat if not pa.types.is_floating(table[name].type)}


def test_ids_as_text_or_numbers(case):
    assert_same(case.new().update(case.rows | keys_of(case)).compute(), case.whole())


@pytest.mark.parametrize("kind", ["pandas", "polars", "polars enum"])
def test_categoricals(case, kind):
    def categorical(names):
        if kind == "pandas":
            return pd.Series(names, dtype="category")
        return pl.Series(
            names, dtype=pl.Enum(sorted({"unused", *names} - {None})) if "enum" in kind else pl.Categorical
        )

    keys = {name: categorical(column.to_pylist()) for name, column in keys_of(case).items()}
    assert_same(case.new().update(case.rows | keys).compute(), case.whole())


def stored(case, folder):
    """The rows that stream as three files of several row groups, and the function's inputs."""
    folder.mkdir(exist_ok=True)
    for i, rows in enumerate(case.split(case.size // 5, case.size // 2)):
        pq.write_table(as_table(rows), folder / f"{i}.parquet", row_group_size=case.size // 7)
    return (folder, *case.fixed) if case.task == "identification" else (*case.fixed, folder)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("memory", [None, "100kB"])
@pytest.mark.slow
def test_a_killed_run_goes_on_to_the_same_report(case, tmp_path, monkeypatch, memory):
    if case.task == "identification" and memory:
        memory = "600kB"  # its state does not spill
    inputs, saved = stored(case, tmp_path / "rows"), tmp_path / "saved"
    in_small_steps(monkeypatch, case.size // 11)

    def run(**options):
        return TASKS[case.task].run(*inputs, **case.options, memory=memory, **options)

    report, kills = killed_until_done(lambda: run(checkpoint=saved / "place", checkpoint_every=0), saves=3)
    assert kills >= 2
    assert_same(report, run())
    assert not list(saved.iterdir())
