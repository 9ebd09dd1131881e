"""From ranked pairs to a report. docs/verification.md has the definitions."""

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Ints
from fastmetrics.face.far import OperatingPoint, far_notes, overall, resolvable
from fastmetrics.face.folds import Folds
from fastmetrics.face.options import VerificationOptions
from fastmetrics.face.rates import equal_error_rate, points_at, rates_at, roc_columns
from fastmetrics.io.arrow import make_table
from fastmetrics.ranking.curve import Tracer
from fastmetrics.ranking.points import count_above
from fastmetrics.ranking.runs import Ranking, stripes
from fastmetrics.ranking.sweep import Sweep
from fastmetrics.report.report import Report, spell
from fastmetrics.report.slices import ratio, slice_table


def verification_report(
    ranking: Ranking, names: dict[str, pa.Array], failed: Ints, options: VerificationOptions
) -> Report:
    """`names` gives the values of the payload's "fold" and slices; `failed` the pairs dropped of each kind."""
    (genuine, impostors), sign, threads = ranking.sizes(), options.sign, options.thread_count
    fars = resolvable(impostors) if options.far is None else options.far
    points = points_at(ranking, fars, impostors, options.far_rule)
    points += [OperatingPoint(f"threshold={spell(value)}", sign * value) for value in options.threshold]
    at_points, counts = overall(rates_at(ranking, points), points, sign)

    sweep, tracer = Sweep(), Tracer(ranking, options.curve_points)
    for stripe in stripes(ranking, threads):
        sweep.add(stripe)
        tracer.add(stripe)
    metrics = {"eer": equal_error_rate(stripes(ranking, threads), genuine, impostors), "auc": sweep.finish().auc.item()}
    curve = tracer.curve()
    cuts = np.append(curve.threshold.astype(float), -np.inf)
    true, false = (ratio(above[0, :-1], above[0, -1]) for above in (count_above(runs, cuts) for runs in ranking))
    tables = {"roc": make_table(roc_columns(true, false, cuts, sign))}

    notes = [f"A pair is accepted when its score {'>' if sign > 0 else '<'} the threshold."]
    if metrics["auc"] < 0.5 and options.embeddings is None:
        notes.append("AUC is under a half. Check the labels, and `lower_is_better`, which is for distances.")
    if options.far_rule == "nearest":
        notes.append("Each threshold is that of the nearest ROC point, whose FAR can exceed the target.")
    if "fold" in names:
        folds = Folds(ranking, names["fold"], options)
        accuracy, tables["folds"] = folds.accuracy()
        tars, tables["fold_roc"] = folds.mean_roc(fars, cuts)
        metrics, at_points = accuracy | metrics, at_points | tars
        chosen = "the other folds" if options.fit_on == "rest" else "one fold, and scored on the others"
        notes.append(f"Accuracy is the mean over {len(names['fold'])} folds, each threshold being chosen on {chosen}.")
    for column in options.by:
        view = f"by:{column}"
        tables[f"by_{column}"] = slice_table(column, names[view], rates_at(ranking, points, view, len(names[view])))

    notes += far_notes(fars, impostors, "impostor pairs")
    notes += ["Slices share the overall thresholds."] * bool(options.by)
    notes += ["Only one kind of pair occurs, so every figure that needs both is undefined."] * (
        not genuine or not impostors
    )
    notes += ["The curve is thinned for output, each point being exact."] * curve.thinned
    if options.missing == "drop":
        counts |= {"dropped": int(failed.sum()), "genuine_dropped": int(failed[0]), "impostors_dropped": int(failed[1])}
        metrics["fta"] = float(failed[:2].sum() / (failed[:2].sum() + genuine + impostors))
        notes.append(
            f"{failed.sum():,} pairs without a score or label are left out. `fta` is the share that has no score."
        )
    return Report("verification", options.defining(), metrics | at_points, counts, tables, notes)
