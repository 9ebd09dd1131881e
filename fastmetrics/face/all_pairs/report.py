"""From the kept scores to a report. docs/verification.md has the definitions."""

import numpy as np
import pyarrow as pa

from fastmetrics.bootstrap.resampling import with_intervals
from fastmetrics.face import thresholds
from fastmetrics.face.all_pairs.figures import figures as declared_figures
from fastmetrics.face.all_pairs.options import AllPairsOptions
from fastmetrics.face.all_pairs.pair_scores import PairScores
from fastmetrics.face.all_pairs.population import Population, pair_counts
from fastmetrics.face.all_pairs.replicates import all_pairs_plan
from fastmetrics.face.rates import rates_at, roc_columns
from fastmetrics.io.arrow import make_table, take
from fastmetrics.ranking.points import count_above, highest
from fastmetrics.ranking.runs import Ranking
from fastmetrics.report.evaluation_set import digest_of
from fastmetrics.report.report import Report
from fastmetrics.report.slices import ratio, slice_role, slice_table
from fastmetrics.search.exact import Pairs

_CURVE_POINTS = 1000


def all_pairs_report(population: Population, scores: PairScores, options: AllPairsOptions) -> Report:
    ranking = scores.ranking(options.thread_count)
    impostors = population.impostors
    points = thresholds.points_at_fars(ranking, population.fars, impostors, "at_most")
    rates = rates_at(ranking, points, impostors=np.array([impostors]))
    metrics, pair_totals = thresholds.overall(rates, points, options.sign)
    counts = {"embeddings": len(population.person), "identities": population.people} | pair_totals
    if options.missing == "drop":
        counts["dropped"] = population.dropped

    tables = {
        "roc": _curve(ranking, population, options.sign),
        "worst_genuine": _pair_table(scores.lowest_genuine, population, options.sign),
        "worst_impostors": _pair_table(scores.highest_impostors, population, options.sign),
    }
    for column, (values, codes) in population.slicings.items():
        _, within = pair_counts(population.person, codes)
        # One more group holds the pairs that span two slices, and is left out.
        figures = rates_at(ranking, points, slice_role(column), len(values) + 1, np.append(within, 0))
        tables[f"by_{column}"] = slice_table(column, values, {name: row[:-1] for name, row in figures.items()})

    notes = [
        f"Each pair counts once. It is accepted at a score {'>' if options.sign > 0 else '<'} the threshold.",
        *thresholds.far_notes(population.fars, impostors, "impostor pairs"),
    ]
    if options.by:
        notes.append("A slice has the pairs that lie wholly within it, at the overall thresholds.")
    digest = None if population.dropped else digest_of([("embeddings", [population.identity])])
    report = Report("all-pairs", options.defining(), metrics, counts, tables, notes, evaluation_set=digest)
    if not options.bootstrap:
        return report
    return with_intervals(
        report, all_pairs_plan(population, ranking, points, options), declared_figures(options), options
    )


def _pair_table(pairs: Pairs, population: Population, sign: int) -> pa.Table:
    left, right = pairs.probe, pairs.row
    return make_table(
        {
            "score": sign * pairs.score,
            "left_row": population.row[left],
            "right_row": population.row[right],
            "left_identity": take(population.identity, left),
            "right_identity": take(population.identity, right),
            "left_id": take(population.id, left),
            "right_id": take(population.id, right),
        }
    )


def _curve(ranking: Ranking, population: Population, sign: int) -> pa.Table:
    """The ROC up to the highest FAR asked for, at points that are spread for a logarithmic axis."""
    depths = np.unique(np.geomspace(1, population.impostors_needed, _CURVE_POINTS).round().astype(np.int64) - 1)
    cuts = np.unique(highest(ranking.negatives, depths))[::-1]
    [true_accepts] = count_above(ranking.positives, cuts)
    [false_accepts] = count_above(ranking.negatives, cuts)
    tar = ratio(true_accepts[:-1], true_accepts[-1])
    return make_table(roc_columns(tar, false_accepts[:-1] / population.impostors, cuts, sign))
