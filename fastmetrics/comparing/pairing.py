"""The same figures in two reports, replicate by replicate."""

from collections.abc import Sequence

import numpy as np

from fastmetrics.bootstrap.intervals import Estimate
from fastmetrics.comparing.stored import StoredReport
from fastmetrics.core.arrays import Floats

REORDERED = "Keep the rows in one order, or give them an `id` column."
_LEAST_CORRELATION = 0.2


def other_set(old: StoredReport, new: StoredReport) -> str:
    """How the two show that they were measured on different evaluation sets, if they do."""
    if changes := new.changed_sizes(old):
        return ", ".join(changes)
    are_known = old.evaluation_set and new.evaluation_set
    return "the truth, labels or identities differ" if are_known and old.evaluation_set != new.evaluation_set else ""


def why_unpaired(old: StoredReport, new: StoredReport) -> str:
    """Why their replicates cannot be paired, with the fix; or nothing if they can."""
    if old.replicates is None or new.replicates is None:
        return "it takes replicates on both sides: evaluate both with bootstrap=1000"
    if old.replicates.seed != new.replicates.seed:
        return "the two have different seeds: evaluate both with one `seed`"
    return ""


def are_reordered(old: StoredReport, new: StoredReport) -> bool:
    """Whether their labels show that they were dealt into units in different ways."""
    pairings = {report.replicates.pairing for report in (old, new) if report.replicates}
    return len(pairings - {None, ""}) > 1


def seem_unrelated(old: StoredReport, new: StoredReport, selector: str) -> bool:
    """Whether replicates of rows vary as if on other samples. Rows sorted by label can be reordered unseen."""
    before, after = old.sample(selector), new.sample(selector)
    if not before or not after or not new.replicates or new.replicates.pairing is None:
        return False
    count = min(len(before.numbers), len(after.numbers))
    both = np.stack([before.numbers[:count], after.numbers[:count]])
    both = both[:, np.isfinite(both).all(axis=0)]
    return both.shape[1] > 2 and bool(np.ptp(both, axis=1).all() and np.corrcoef(both)[0, 1] < _LEAST_CORRELATION)


def paired(
    old: StoredReport, new: StoredReport, selectors: Sequence[str], values: Floats, scale: float = 1
) -> Estimate:
    """The estimates `values` of new − `scale` × old. Where either side has no replicates, the error is NaN."""
    rows = {}
    units = np.zeros(len(selectors))
    for place, selector in enumerate(selectors):
        before, after = old.sample(selector), new.sample(selector)
        if before and after and not why_unpaired(old, new):
            count = min(len(before.numbers), len(after.numbers))  # a longer run starts with the same replicates
            rows[place] = after.numbers[:count] - scale * before.numbers[:count]
            units[place] = min(before.units, after.units)
    differences = np.full((len(selectors), max(map(len, rows.values()), default=0)), np.nan)
    for place, row in rows.items():
        differences[place, : len(row)] = row
    return Estimate.of(values, differences, units)
