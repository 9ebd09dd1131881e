import itertools

import pytest
from threadpoolctl import threadpool_info

from fastmetrics.core.threads import ordered_map, serial_blas


@pytest.mark.parametrize("threads", [1, 3])
def test_keeps_order_and_reads_only_a_little_ahead(threads):
    source = itertools.count()
    assert list(itertools.islice(ordered_map(lambda n: -n, source, threads), 50)) == [-n for n in range(50)]
    assert next(source) <= 50 + 2 * threads


def test_errors_reach_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda n: 1 / n, range(-5, 5), 2))


def test_blas_gets_its_threads_back():
    def counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before = counts()
    with serial_blas:
        with serial_blas:
            pass
        assert 1 in counts() or not before
    assert counts() == before
