import numpy as np
import pytest

import fastmetrics as fm

ROWS = {"label": [0, 1], "score": [0.1, 0.9]}


def test_a_shard_keeps_its_total():
    with pytest.raises(fm.OptionError, match="one of 8, and is now one of 1"):
        fm.ClassificationEvaluator().update(ROWS, shard="0/8").update(ROWS, shard="0/1")


def test_a_state_remembers_that_it_may_be_partial():
    merged = fm.ClassificationEvaluator().merge(fm.ClassificationEvaluator(shard="0/8").update(ROWS), partial=True)
    assert fm.load_state(merged.to_bytes()).compute()["rows"] == 2


def test_a_failed_evaluate_has_no_effect():
    evaluator = fm.ClassificationEvaluator().update(ROWS)
    with pytest.raises(fm.InputError, match="row 1"):
        evaluator.evaluate(ROWS, ROWS | {"score": [0.1, np.nan]})
    assert evaluator.compute()["rows"] == 2
