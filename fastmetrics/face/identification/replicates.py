"""Replicates resample the probes' identities. The gallery stays as it is."""

from collections.abc import Sequence

import numpy as np

from fastmetrics.bootstrap.draws import UNIT, Weights
from fastmetrics.bootstrap.resampling import ALL_ROWS, Plan, Replicated, Views
from fastmetrics.bootstrap.sums import weighted_sums
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.face.held import HeldFaces
from fastmetrics.face.identification.options import IdentificationOptions
from fastmetrics.face.identification.outcomes import Outcomes
from fastmetrics.face.identification.rates import Rates
from fastmetrics.face.replicates import people, probe_shares, replicated_cuts
from fastmetrics.face.thresholds import OperatingPoint
from fastmetrics.ranking.order import stable_order

_FLAGS_PER_PROBE = 4  # that are held at once, in each replicate


def identification_plan(
    outcomes: Outcomes, probes: HeldFaces, points: Sequence[OperatingPoint], options: IdentificationOptions
) -> Plan:
    faces = probes.faces
    units, person = people(faces.identity, faces.id, faces.row)
    mated, rank, mate_score, wrong_score, overtakings = outcomes
    columns = Outcomes(mated[:, None], rank[:, None], mate_score[:, None], wrong_score[:, None], overtakings)
    strangers = np.flatnonzero(~outcomes.mated)
    strangers = strangers[stable_order(outcomes.top_score[strangers])]
    impostors = {"score": outcomes.top_score[strangers], UNIT: person[strangers]}

    def of_slices(codes: Ints | None, count: int, cuts: Floats, weights: Weights) -> Replicated:
        rates = Rates(columns, lambda chosen: weighted_sums(weights, person, chosen, codes, count), options.rank)
        figures = rates.closed_set()
        for point, cut in zip(points, cuts, strict=True):
            at_cut, _ = rates.open_set(cut)
            figures |= {f"{name}@{point.name}": np.where(np.isnan(cut), np.nan, rate) for name, rate in at_cut.items()}
        return Replicated(rates.mated + rates.non_mated, figures)

    def weigh(weights: Weights) -> Views:
        [trials] = weighted_sums(weights, person[strangers])
        cuts = replicated_cuts([impostors], trials, points, weights)
        views = {
            column: of_slices(codes, len(values), cuts, weights) for column, (values, codes) in probes.slicings.items()
        }
        return {ALL_ROWS: of_slices(None, 1, cuts, weights), **views}

    k = options.rank[0]
    shares = probe_shares(f"rank@{k}", (outcomes.rank <= k) / outcomes.mated.sum(), faces.identity, faces.id, faces.row)
    return Plan(units, weigh, _FLAGS_PER_PROBE * len(probes), shares=shares)
