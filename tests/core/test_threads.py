import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

import fastmetrics as fm
from fastmetrics.core.threads import ordered_map
from tests.face import samples


@pytest.mark.parametrize("threads", [1, 3])
def test_keeps_order_and_reads_only_a_little_ahead(threads):
    source = itertools.count()
    assert list(itertools.islice(ordered_map(lambda n: -n, source, threads), 50)) == [-n for n in range(50)]
    assert next(source) <= 50 + 2 * threads


def test_errors_reach_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda n: 1 / n, range(-5, 5), 2))


def test_blas_gets_its_threads_back(monkeypatch):
    def counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    monkeypatch.setenv("FASTMETRICS_SCREEN", "float32")
    inputs = samples.faces(gallery=20_000, probes=300)
    fm.evaluate_identification(*inputs, threads=1)
    before = counts()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: fm.evaluate_identification(*inputs, threads=3), range(9)))
    assert counts() == before
