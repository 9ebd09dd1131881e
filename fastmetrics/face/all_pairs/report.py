"""From the kept scores to a report. docs/verification.md has the definitions."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fastmetrics.bootstrap.resampling import with_intervals
from fastmetrics.face import thresholds
from fastmetrics.face.all_pairs.figures import figures as declared_figures
from fastmetrics.face.all_pairs.options import AllPairsOptions
from fastmetrics.face.all_pairs.pair_scores import PairScores
from fastmetrics.face.all_pairs.population import Population
from fastmetrics.face.all_pairs.replicates import all_pairs_plan
from fastmetrics.face.fairness import fairness, group_curves, spread_cuts
from fastmetrics.face.rates import rates_at, roc_columns
from fastmetrics.face.thresholds import OperatingPoint
from fastmetrics.io.arrow import make_table, take
from fastmetrics.ranking.points import count_above
from fastmetrics.ranking.runs import Ranking
from fastmetrics.report.evaluation_set import digest_of
from fastmetrics.report.report import Report
from fastmetrics.report.slices import ratio, slice_role, slice_table
from fastmetrics.search.exact import Pairs

_CURVE_POINTS = 1000
_OF_IMPOSTORS = "impostors", "far@", "false_accepts@"


def all_pairs_report(population: Population, scores: PairScores, options: AllPairsOptions) -> Report:
    ranking = scores.ranking(options.thread_count)
    impostors = population.impostors
    points = thresholds.points_at_fars(ranking, population.fars, impostors, "at_most")
    points += thresholds.points_at_thresholds(options.threshold, options.sign)
    rates = rates_at(ranking, points, impostors=np.array([impostors]))
    metrics, pair_totals = thresholds.overall(rates, points, options.sign)
    counts = {"embeddings": len(population.person), "identities": population.people} | pair_totals
    if options.missing == "drop":
        counts["dropped"] = population.dropped
    if options.missing == "miss":
        counts["failed"] = int(population.failed.sum())

    tables = {
        "roc": _curve(ranking, population, options.sign),
        "worst_genuine": _pair_table(scores.lowest_genuine, population, options.sign),
        "worst_impostors": _pair_table(scores.highest_impostors, population, options.sign),
    }
    for column in options.by:
        tables |= _group_tables(column, ranking, population, points, options.sign)
    if options.by:
        unequal, tables["fairness"] = fairness(tables, options.by, points)
        metrics |= unequal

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


def _group_tables(
    column: str, ranking: Ranking, population: Population, points: Sequence[OperatingPoint], sign: int
) -> dict[str, pa.Table]:
    values, groups = population.slicings[column].values, population.groups[column]
    impostors = groups.plain_impostors()
    figures = rates_at(ranking, points, slice_role(column), groups.count, impostors)
    tables = {f"by_{column}": slice_table(column, values, {key: row[: len(values)] for key, row in figures.items()})}
    if groups.tells_across:
        left, right = groups.sides
        order = np.lexsort([right, left])
        of_impostors = {key: row[order] for key, row in figures.items() if key.startswith(_OF_IMPOSTORS)}
        sides = {"left": take(values, left[order]), "right": take(values, right[order])}
        tables[f"across_{column}"] = make_table(sides | of_impostors)
        cuts = spread_cuts(ranking, population.impostors_needed)
        tables[f"roc_{column}"] = group_curves(ranking, cuts, column, values, impostors, sign)
    return tables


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
    cuts = spread_cuts(ranking, population.impostors_needed, _CURVE_POINTS)
    [true_accepts] = count_above(ranking.positives, cuts)
    [false_accepts] = count_above(ranking.negatives, cuts)
    tar = ratio(true_accepts[:-1], true_accepts[-1])
    return make_table(roc_columns(tar, false_accepts[:-1] / population.impostors, cuts, sign))
