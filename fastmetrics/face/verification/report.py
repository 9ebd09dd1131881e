"""From ranked pairs to a report. docs/verification.md has the definitions."""

import numpy as np
import pyarrow as pa

from fastmetrics.bootstrap.draws import Units
from fastmetrics.bootstrap.resampling import with_intervals
from fastmetrics.face import thresholds
from fastmetrics.face.fairness import MOST_GROUPS, fairness, group_curves, spread_cuts
from fastmetrics.face.rates import equal_error, rates_at, roc_columns
from fastmetrics.face.verification.figures import figures
from fastmetrics.face.verification.folds import Folds
from fastmetrics.face.verification.listed import ListedPairs, hardest
from fastmetrics.face.verification.options import VerificationOptions
from fastmetrics.face.verification.replicates import verification_plan
from fastmetrics.face.verification.separation import d_prime, discard_table, min_dcf
from fastmetrics.face.verification.shards import AllShards
from fastmetrics.io.arrow import TEXT, make_table, to_arrow
from fastmetrics.ranking.curve import Curve, CurveBuilder
from fastmetrics.ranking.points import count_above
from fastmetrics.ranking.runs import Ranking, stripes
from fastmetrics.ranking.sweep import Sweep
from fastmetrics.report.evaluation_set import digest_of
from fastmetrics.report.report import Report
from fastmetrics.report.slices import ratio, slice_role, slice_table


def verification_report(pairs: AllShards, people: Units | None, options: VerificationOptions) -> Report:
    """`people` are the bootstrap's units, unless those are rows."""
    ranking, names, sign = pairs.ranking, pairs.names, options.sign
    genuine, impostors = ranking.sizes()
    fars = thresholds.resolvable(impostors) if options.far is None else options.far
    points = thresholds.points_at_fars(ranking, fars, impostors, options.far_rule)
    points += thresholds.points_at_thresholds(options.threshold, sign)
    at_points, counts = thresholds.overall(rates_at(ranking, points), points, sign)

    auc, curve = _area_and_curve(ranking, options)
    equal = equal_error(stripes(ranking, options.thread_count), genuine, impostors)
    metrics = {"eer": equal.rate, "auc": auc, "eer_threshold": sign * equal.cut, "d_prime": d_prime(ranking)}
    metrics |= min_dcf(ranking, options.prior, options.thread_count)
    cuts = np.append(curve.threshold.astype(float), -np.inf)
    tar = ratio(count_above(ranking.positives, cuts)[0, :-1], genuine)
    far = ratio(count_above(ranking.negatives, cuts)[0, :-1], impostors)
    tables = {"roc": make_table(roc_columns(tar, far, cuts, sign))}

    if "fold" in names:
        folds = Folds(ranking, names["fold"], options)
        accuracy, tables["folds"] = folds.accuracy()
        fold_tars, tables["fold_roc"] = folds.mean_roc(fars, cuts)
        metrics = accuracy | metrics
        at_points |= fold_tars
    for column in options.by:
        role = slice_role(column)
        rates = rates_at(ranking, points, role, len(names[role]))
        tables[f"by_{column}"] = slice_table(column, names[role], rates)
        if len(names[role]) <= MOST_GROUPS:
            shared_cuts = spread_cuts(ranking, impostors)
            tables[f"roc_{column}"] = group_curves(ranking, shared_cuts, column, names[role], rates["impostors"], sign)
    if options.by:
        unequal, tables["fairness"] = fairness(tables, options.by, points)
        at_points |= unequal
    if options.quality:
        tables["discard"] = discard_table(ranking, points)
    if pairs.listed is not None:
        tables |= _pair_tables(pairs.listed, options)
    if options.missing == "miss":
        counts["failed"] = pairs.failed
        metrics["fta"] = pairs.failed / (genuine + impostors)
    if options.missing == "drop":
        counts["dropped"] = pairs.dropped
        counts["genuine_dropped"] = pairs.genuine_dropped
        counts["impostors_dropped"] = pairs.impostors_dropped
        unscored = pairs.genuine_dropped + pairs.impostors_dropped
        metrics["fta"] = unscored / (unscored + genuine + impostors)

    notes = _notes(pairs, auc, thresholds.far_notes(fars, impostors, "impostor pairs"), curve, options)
    kinds = np.array([genuine + pairs.genuine_dropped, impostors + pairs.impostors_dropped])
    digest = digest_of([("pairs", [to_arrow(kinds).cast(TEXT), np.arange(2)])])
    report = Report(
        "verification", options.defining(), metrics | at_points, counts, tables, notes, evaluation_set=digest
    )
    if not options.bootstrap:
        return report
    return with_intervals(report, verification_plan(pairs, people, points, options), figures(options), options)


def _pair_tables(listed: ListedPairs, options: VerificationOptions) -> dict[str, pa.Table]:
    worst = hardest(listed.genuine, listed.score, options.hardest)
    tables = {
        name: listed.take(places).table(options.sign).drop_columns("genuine")
        for name, places in zip(("worst_genuine", "worst_impostors"), worst, strict=True)
    }
    return tables | {"pairs": listed.table(options.sign)} if options.list_pairs else tables


def _area_and_curve(ranking: Ranking, options: VerificationOptions) -> tuple[float, Curve]:
    sweep = Sweep()
    builder = CurveBuilder(ranking, options.curve_points)
    for stripe in stripes(ranking, options.thread_count):
        sweep.add(stripe)
        builder.add(stripe)
    return sweep.finish().auc.item(), builder.curve()


def _notes(pairs: AllShards, auc: float, far_notes: list[str], curve: Curve, options: VerificationOptions) -> list[str]:
    notes = [f"A pair is accepted when its score {'>' if options.sign > 0 else '<'} the threshold."]
    if auc < 0.5 and options.embeddings is None:
        notes.append("AUC is under a half. Check the labels, and `lower_is_better`, which is for distances.")
    if options.far_rule == "nearest":
        notes.append("Each threshold is that of the nearest ROC point, whose FAR can exceed the target.")
    if "fold" in pairs.names:
        folds = len(pairs.names["fold"])
        chosen = "the other folds" if options.fit_on == "rest" else "one fold, and scored on the others"
        notes.append(f"Accuracy is the mean over {folds} folds, each threshold being chosen on {chosen}.")
    notes += far_notes
    if options.by:
        notes.append("Slices share the overall thresholds.")
    if 0 in pairs.ranking.sizes():
        notes.append("Only one kind of pair occurs, so every figure that needs both is undefined.")
    if curve.thinned:
        notes.append("The curve is thinned for output, each point being exact.")
    if options.missing == "drop":
        notes.append(
            f"{pairs.dropped:,} pairs without a score or label are left out. `fta` is the share that has no score."
        )
    return notes
