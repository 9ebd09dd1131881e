"""The rates of identification, from any way of counting probes."""

from collections.abc import Callable, Sequence

from fastmetrics.core.arrays import Array, Bools, Floats
from fastmetrics.face.identification.outcomes import Outcomes
from fastmetrics.report.slices import ratio


class Rates:
    def __init__(self, outcomes: Outcomes, count: Callable[[Bools], Array], ranks: Sequence[int]) -> None:
        """`count` gives the chosen probes of each group. For replicates, `outcomes` are columns, and a cut is a row."""
        self._outcomes = outcomes
        self._count = count
        self._ranks = ranks
        self.mated = count(outcomes.mated)
        self.non_mated = count(~outcomes.mated)

    def closed_set(self) -> dict[str, Floats]:
        return {f"rank@{k}": ratio(self._count(self._outcomes.rank <= k), self.mated) for k in self._ranks}

    def open_set(self, cut: float | Floats) -> tuple[dict[str, Floats], dict[str, Array]]:
        """The rates and the counts at `cut`."""
        count, mated, non_mated = self._count, self.mated, self.non_mated
        is_mated, rank = self._outcomes.mated, self._outcomes.rank
        accepted = self._outcomes.top_score > cut
        mate_accepted = self._outcomes.mate_score > cut
        identified = count(accepted & (rank == 1))
        misidentified = count(accepted & (is_mated & (rank > 1)))
        rejected = mated - identified - misidentified
        false_alarms = count(accepted & ~is_mated)
        rates = {
            "tar": ratio(identified, mated),
            "frr": ratio(rejected, mated),
            "fnir": ratio(rejected + misidentified, mated),
            "reliability": ratio(identified, identified + misidentified),
            **{f"rank@{k}": ratio(count((rank <= k) & mate_accepted), mated) for k in self._ranks},
            "far": ratio(false_alarms, non_mated),
        }
        counts = {
            "ibc": identified,
            "ibe": misidentified,
            "is": rejected,
            "ob": false_alarms,
            "os": non_mated - false_alarms,
        }
        return rates, counts
