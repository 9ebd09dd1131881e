"""Putting a huge class in order, in memory that grows only with its matched predictions.

Between two of those, plain misses can only be counted. So each stretch of like ones becomes one row with its `copies`.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.core.rows import Rows, joined
from fastmetrics.matching.accumulate_kernels import HAS_STATES, Predictions
from fastmetrics.ranking.order import stable_order
from fastmetrics.ranking.places import places

# What else tells plain misses apart: they may tie with the match before, and lie on either side of the threshold.
_TIED, _ACCEPTED, _REJECTED = range(3)
_KINDS = 3


def collapsed(parts: Callable[[], Iterator[Rows]], states: Array, threshold: float) -> Predictions:
    """`parts` gives the class's rows, of which those with `HAS_STATES` have `states` in turn. It is called twice."""
    matched = joined([_chosen(rows, (rows["code"] & HAS_STATES) != 0) for rows in _numbered(parts())])
    by_turn = stable_order(matched["order"])
    state_row = by_turn[stable_order(matched["cost"][by_turn])]
    matched = {name: column[state_row] for name, column in matched.items()}

    stretches: dict[int, tuple[Ints, Floats]] = {}  # by code: for each slot and kind, the misses and their least cost
    for rows in _numbered(parts()):
        plain = _chosen(rows, (rows["code"] & HAS_STATES) == 0)
        ascending = stable_order(plain["cost"])
        plain = {name: column[ascending] for name, column in plain.items()}
        cells = _cells(plain, matched, threshold)
        for code in np.unique(plain["code"]).tolist():
            if code not in stretches:
                size = _KINDS * (len(state_row) + 1)
                stretches[code] = np.zeros(size, np.int32), np.full(size, np.inf)
            has_code = plain["code"] == code
            _add(cells[has_code], plain["cost"][has_code], *stretches[code])

    # A match comes last in the slot that ends at it.
    slots = np.arange(len(state_row))
    pieces = [
        {
            "slot": 2 * slots + 1,
            "cost": matched["cost"],
            "code": matched["code"],
            "copies": np.ones_like(slots, np.int32),
        }
    ]
    while stretches:
        code, (copies, costs) = stretches.popitem()
        used = np.flatnonzero(copies)
        pieces.append(
            {
                "slot": used // _KINDS * 2,
                "cost": costs[used],
                "code": np.full(len(used), code, np.int32),
                "copies": copies[used],
            }
        )
    every = joined(pieces)
    by_cost = stable_order(every["cost"])
    order = by_cost[stable_order(every["slot"][by_cost])]
    return Predictions(
        order,
        np.array([0, len(order)]),
        every["cost"],
        every["code"],
        state_row.astype(np.int32),
        states,
        every["copies"],
    )


def _numbered(parts: Iterator[Rows]) -> Iterator[Rows]:
    """With the "order" that settles ties, which is by default that in which they come."""
    first = 0
    for rows in parts:
        count = len(rows["cost"])
        yield {"cost": rows["cost"], "code": rows["code"], "order": rows.get("order", np.arange(first, first + count))}
        first += count


def _chosen(rows: Rows, flags: Array) -> Rows:
    return {name: column[flags] for name, column in rows.items()}


def _cells(plain: Rows, matched: Rows, threshold: float) -> Ints:
    """For each plain miss, its slot and kind as one number. Its slot is the number of matches before it."""
    first_tied, past_tied = (places(matched["cost"], plain["cost"], side) for side in ("left", "right"))
    slots = np.empty(len(first_tied), np.int64)
    _settle_ties(matched["order"], plain["order"], first_tied, past_tied, slots)
    kinds = np.select([slots > first_tied, -plain["cost"] >= threshold], [_TIED, _ACCEPTED], _REJECTED)
    return np.asarray(_KINDS * slots + kinds)


@kernel
def _settle_ties(matched: Ints, plain: Ints, starts: Ints, stops: Ints, slots: Ints) -> None:
    """Bisect each stretch of tied matches by their order."""
    for i in range(len(plain)):
        low, high = starts[i], stops[i]
        while low < high:
            middle = (low + high) // 2
            if matched[middle] < plain[i]:
                low = middle + 1
            else:
                high = middle
        slots[i] = low


@kernel
def _add(cells: Ints, costs: Floats, copies: Ints, least_costs: Floats) -> None:
    for i in range(len(cells)):
        copies[cells[i]] += 1
        least_costs[cells[i]] = min(least_costs[cells[i]], costs[i])
