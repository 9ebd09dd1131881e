"""Lists without a header, as people save them."""

import numpy as np
import pytest

import fastmetrics as fm

BOB = [[f"p{a}", f"p{b}", f"img{b}", f"{(a == b) + a * b / 7:.3f}"] for a in range(3) for b in range(3)]
LFW = [["1", "1"], ["Ann", "1", "2"], ["Ann", "1", "Bob", "1"]]
FACES = {"id": ["Ann_0001", "Ann_0002", "Bob_0001"], "embedding": [[1, 0], [1, 1], [0, 1]]}
STYLES = {
    "commas": lambda rows: [", ".join(row) for row in rows],
    "decimal commas": lambda rows: [";".join(row).replace(".", ",") for row in rows],
    "bars": lambda rows: ["|".join(row) for row in rows],
    "quotes": lambda rows: [",".join(f'"{word}"' for word in row) for row in rows],
    "spaced quotes": lambda rows: [" ".join(f'"{word}"' for word in row) for row in rows],
    "empty cells": lambda rows: [f"{','.join(row)},\n,,," for row in rows],
    "title": lambda rows: ["Results of run 7", "", *map(" ".join, rows)],
    "comment": lambda rows: ["# made today", *map("\t".join, rows)],
}


def evaluated(path, lines, **options):
    path.write_text("\n".join(lines))
    return fm.evaluate_verification(path, **options).to_json()


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("rows", "options"), [(BOB, {}), (LFW, {"embeddings": FACES})])
def test_styles(tmp_path, style, rows, options):
    clean = evaluated(tmp_path / "a.txt", map(" ".join, rows), **options)
    assert evaluated(tmp_path / "a.txt", STYLES[style](rows), **options) == clean


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([f"{i} {' '.join(row)}" for i, row in enumerate(BOB)], "first column counts the rows"),
        (["My list", *map(" ".join, BOB)], "no header.*no title"),
        ([" ".join(BOB[0][1:]), "", *map(" ".join, BOB)], "no header"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, lines, message):
    with pytest.raises(fm.InputError, match=message):
        evaluated(tmp_path / "a.txt", lines)


def test_labels_from_savetxt(tmp_path):
    np.savetxt(tmp_path / "a.txt", [[0.9, 1], [0.4, 1], [0.5, 0], [0.1, 0]])
    assert fm.evaluate_verification(tmp_path / "a.txt")["auc"] == 0.75


def test_an_empty_class_file(tmp_path):
    (tmp_path / "Ambiguous_test.txt").touch()
    (tmp_path / "Dive_test.txt").write_text("v 0 1")
    assert fm.TemporalEvaluator(tmp_path).compute()["objects"] == 1
    (tmp_path / "Jump_test.txt").touch()
    with pytest.raises(fm.InputError, match="Jump_test.txt is empty"):
        fm.TemporalEvaluator(tmp_path)


def test_slices_that_look_alike():
    report = fm.evaluate_classification({"label": [0, 1], "score": [0, 1], "site": ["eu", "EU"]}, by="site")
    assert "The slices 'EU' and 'eu' count as two" in report.notes[-1]
