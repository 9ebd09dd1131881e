"""A quick look at what bench/test_intervals.py simulates in full."""

import pytest

from tests.bootstrap import populations

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("population", [populations.classification, populations.temporal])
def test_coverage(population):
    count, selectors = next(own[1:] for own in populations.SIMULATIONS if own[0] is population)
    assert 0.9 <= populations.coverage(population, count, selectors, 150, 100)[selectors[0]] < 1


def test_equal_models_rarely_differ():
    assert populations.false_alarms(60, 100) <= 0.07
